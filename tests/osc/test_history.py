"""The scheduler's history limits the number of analyses, which are large."""

import asyncio

from unchoir.engine.execution.scheduler import MAX_HISTORY_ANALYSES, Scheduler
from unchoir.engine.jobs.events import Result
from unchoir.engine.jobs.status import Job, Kind


def test_add_to_history_past_analysis_limit_keeps_separate_job_without_analysis():
    async def fill_history():
        scheduler = Scheduler(1, 1, lambda *_: None)
        for index, kind in enumerate([Kind.SEPARATE, *[Kind.PREVIEW] * (MAX_HISTORY_ANALYSES + 1)]):
            job = Job(str(index), kind, "lead", "take.wav")
            scheduler.add_to_history(job.with_result(Result(analysis={"notes": []})))
        await scheduler.close()
        return scheduler.list_jobs()

    separate_job, *previews = asyncio.run(fill_history())
    assert (separate_job.id, separate_job.analysis) == ("0", {})
    assert [job.analysis for job in previews] == [{"notes": []}] * MAX_HISTORY_ANALYSES
