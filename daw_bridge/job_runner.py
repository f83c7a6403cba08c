"""Runs the engine jobs of one invocation of a DAW action, and discards their output on request."""

import shutil
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from unchoir.daw_bridge.ipc import POLL_INTERVAL_SECONDS, ScriptConnection
from unchoir.engine.errors import FailureCode
from unchoir.engine.execution.output import remove_stale_staging_directories
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job
from unchoir.engine.osc.client import Client, JobHandle
from unchoir.engine.osc.messages import MAX_PREVIEW_SECONDS

OUTPUT_DIRECTORY_NAME = "unchoir"
CANCEL_TIMEOUT_SECONDS = 10
PROGRESS_INTERVAL_SECONDS = 0.1


class JobRunner:
    """Sends jobs for the script at `connection` to the engine that `client_future` connects to."""

    def __init__(self, connection: ScriptConnection, client_future: Future[Client]) -> None:
        self.connection, self._client_future = connection, client_future
        self._handles: list[JobHandle] = []
        self._output_directory: Path | None = None

    def submit_job(
        self, method: str, input_path: Path, options: dict[str, object], project_directory: str
    ) -> JobHandle:
        """Start `method` on `input_path` with `options`. The output goes inside `project_directory`."""
        self._output_directory = Path(project_directory) / OUTPUT_DIRECTORY_NAME
        request = Request.from_options(method, input_path, options | {"output": self._output_directory})
        client = self._wait_for_client()
        # Previews reuse the first pass of the previous one.
        is_preview = request.duration is not None and request.duration <= MAX_PREVIEW_SECONDS
        self._handles.append(client.preview(request) if is_preview else client.separate(request))
        return self._handles[-1]

    def wait_for_job(self, handle: JobHandle) -> Job:
        """Return the job of `handle` once it has finished, and publish the total progress until then."""
        while not handle.wait(PROGRESS_INTERVAL_SECONDS).finished:
            self.connection.raise_if_cancelled()
            fractions = [1.0 if job.finished else job.progress for job in self._get_jobs()]
            self.connection.update_status(progress=sum(fractions) / len(fractions))
        return handle.job

    def discard_output(self) -> None:
        """Cancel the jobs, and delete all of their output."""
        for job in self._get_jobs():
            self._wait_for_client().cancel(job.id)
        for handle in self._handles:
            delete_job_output(handle.wait(CANCEL_TIMEOUT_SECONDS))
        if self._output_directory:
            if any(job.failure_code is FailureCode.ENGINE_LOST for job in self._get_jobs()):
                # The worker of a killed engine exits shortly after it, and may leave its staging directory.
                remove_stale_staging_directories(self._output_directory, lock_timeout=CANCEL_TIMEOUT_SECONDS)
            with suppress(OSError):
                self._output_directory.rmdir()

    def replace_input_paths(self, message: str) -> str:
        """Return `message` with each temporary input path replaced by its base name, which is the track's."""
        for job in self._get_jobs():
            input_path = Path(job.input)
            message = message.replace(job.input, input_path.stem).replace(input_path.name, input_path.stem)
        return message

    def _wait_for_client(self) -> Client:
        while not wait([self._client_future], POLL_INTERVAL_SECONDS).done:
            self.connection.raise_if_cancelled()
        return self._client_future.result()

    def _get_jobs(self) -> list[Job]:
        return [handle.job for handle in self._handles]


def delete_job_output(job: Job) -> None:
    """Delete the result directory of the finished `job`, if it has one."""
    for directory in {path.parent for path in job.stems.values()}:
        shutil.rmtree(directory, ignore_errors=True)
