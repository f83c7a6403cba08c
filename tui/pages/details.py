"""The text of the Session page: the welcome screen, and the details of one table item."""

from pathlib import Path

from textual.content import Content

from unchoir.engine.errors import UnchoirError
from unchoir.engine.inference.registry import check_catalogue_vocal_model, find_model
from unchoir.engine.jobs.methods import METHODS
from unchoir.engine.jobs.request import Request
from unchoir.engine.jobs.status import Job, State
from unchoir.tui.formatting import sanitize_text
from unchoir.tui.pages.table import summarize_options
from unchoir.tui.paths import format_path
from unchoir.tui.state.app_state import TableItem
from unchoir.tui.state.rows import Row
from unchoir.tui.state.scores import find_unused_score

_LOGO = (
    ("▁▂▅▇▅▂▁▃▆█▆▃▁   ", "$secondary"),
    ("▂▄▃▁▂▆▇▄▂▁▃▅▂   ", "$primary"),
    ("▁▃▆▄▂▁▂▅▇▆▃▂▁   ", "$accent"),
)
_FIRST_STEPS = {
    "a": "add recordings, or drop or paste them here",
    "m": "choose how to split each one",
    "5": "hear ten seconds of the result first",
    "r": "run, and find the stems in directory `stems`",
}
_PAGE_HINTS = {"lyrics": "4 shows its guide", "source": "2 and 3 tune it"}
"""By the key of an option that those pages edit."""


def format_welcome() -> Content:
    """Return the text for an empty session."""
    name_width = max(map(len, METHODS)) + 2
    lines = [
        Content.assemble(*_LOGO),
        Content(),
        Content.assemble(("unchoir", "bold $primary"), " pulls a recording apart."),
        Content(),
        *(
            Content.assemble((f" {key} ", "bold $accent on $panel"), f"  {text}")
            for key, text in _FIRST_STEPS.items()
        ),
        Content(),
        *(
            Content.assemble((name.ljust(name_width), "$primary"), (METHODS[name].summary, "$muted"))
            for name in METHODS
        ),
        Content(),
        Content.styled("ctrl+o opens a session, and ctrl+r a recent one.", "$muted"),
        Content.styled("No audio at hand? `unchoir demo` makes some.", "$muted"),
    ]
    # Lines of equal length stay left-aligned when the block is centred.
    width = max(line.cell_length for line in lines)
    return Content("\n").join(line + "\u00a0" * (width - line.cell_length) for line in lines)


def format_details(item: TableItem, job: Job | None, is_expanded: bool) -> Content:
    """Describe `item` and its `job`, most important first, because a small terminal shows only that.

    If `is_expanded`, each file has its own line.
    """
    lines: list[tuple[str, str, str]] = []
    job_error = job.reason if job and job.state is State.FAILED else ""
    if error := (isinstance(item, Row) and item.error) or job_error:
        lines.append(("why", error.removeprefix(f"{item.input}: "), "$error"))
    elif job is None and isinstance(item, Row) and (error := _get_model_error(item.request)):
        lines.append(("model", error, "$warning"))
    if job:
        lines += [("warning", text, "$warning") for text in job.warnings]
    if job and job.stems:
        paths = [*job.stems.values(), *job.files]
        lines.append(("output", format_path(paths[0].parent), "$success"))
        names = [path.name for path in paths]
        file_lines = names if is_expanded else [", ".join(names)]
        lines += [("" if index else "files", text, "") for index, text in enumerate(file_lines)]
    if isinstance(item, Row) and (score := find_unused_score(item)):
        lines.append(("score", f"{score.name} is beside it: g uses it", "$primary"))
    if job:
        lines += [("note", text, "") for text in job.notices if text not in job.warnings]
    lines.append(("input", format_path(Path(item.input)), ""))
    if isinstance(item, Job):
        lines.append(("job", item.id, ""))
    elif item.request:
        method = METHODS[item.method]
        lines.append(("method", f"{item.method}: {summarize_options(item) or method.summary}", ""))
        if not (job and job.stems):
            lines.append(("output", format_path(item.request.output), ""))
        if job is None:
            hints = [hint for key, hint in _PAGE_HINTS.items() if key in method.option_keys]
            lines.append(("next", ", ".join(["r runs it", "5 plays it", *hints]), "$muted"))
    return Content("\n").join(
        Content.assemble((f"{label:<8}", "$muted"), (sanitize_text(text), style))
        for label, text, style in lines
    )


def _get_model_error(request: Request | None) -> str:
    """Return why a model that `request` names is unavailable and how to install it, or an empty string."""
    try:
        if request and request.after:
            check_catalogue_vocal_model(request.after)
            find_model(request.after)
        if request and request.model:
            find_model(request.model)
    except UnchoirError as error:
        return str(error)
    return ""
