"""The generated tables of docs/osc.md. Update them with `python -m unchoir.engine.osc.reference PATH`."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from unchoir.engine.execution import scheduler
from unchoir.engine.jobs import status
from unchoir.engine.osc import codec, messages, request_parser, subscriptions, transport


def update_tables(page: str) -> str:
    """Return `page` with the table between each `<!-- NAME -->` and `<!-- end -->` regenerated."""
    tables = {
        "requests": _format_table("Request", "Meaning", _build_message_rows(messages.REQUESTS.values())),
        "replies": _format_table("Reply", "Meaning", _build_message_rows(messages.REPLIES.values())),
        "limits": _format_table("Limit", "When it is exceeded", _build_limit_rows()),
    }
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{tables[match[1]]}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def _format_table(left_header: str, right_header: str, rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(
        [
            f"| {left_header} | {right_header} |",
            "|---|---|",
            *(f"| {left} | {right} |" for left, right in rows),
        ]
    )


def _build_message_rows(specs: Iterable[messages.MessageSpec]) -> list[tuple[str, str]]:
    return [(f"`{spec.usage}`", spec.help) for spec in specs]


def _build_limit_rows() -> list[tuple[str, str]]:
    return [
        (
            f"A TCP packet: {codec.MAX_PACKET_BYTES >> 20} MiB (UDP carries 64 KB; macOS sends 9 KB)",
            "`error`, and the connection is closed",
        ),
        (f"Bundle nesting depth: {codec.MAX_BUNDLE_DEPTH}", "The packet is dropped"),
        (
            f"A job id: {messages.MAX_ID_LENGTH} characters; an input path or a marker's text: "
            f"{messages.MAX_TEXT_LENGTH:,}",
            "`fail` or `error`",
        ),
        (f"Unfinished jobs: {status.MAX_UNFINISHED_JOBS:,}", "`fail`"),
        (
            f"Finished jobs retained: {scheduler.MAX_HISTORY_JOBS:,}, of which "
            f"{scheduler.MAX_HISTORY_ANALYSES} with an analysis",
            "The oldest is discarded; a `separate` job loses only its analysis",
        ),
        (
            f"Pending markers, notes and other values of one job: {request_parser.MAX_DRAFT_VALUES:,}",
            "`error`, and the job fails",
        ),
        (
            f"Memory for the pending values of all jobs: {request_parser.MAX_DRAFT_BYTES >> 20} MiB",
            "The oldest job's values are discarded, and that job fails",
        ),
        (f"Memory for the options of unfinished jobs: {request_parser.MAX_QUEUED_BYTES >> 20} MiB", "`fail`"),
        (f"Jobs with pending values: {request_parser.MAX_DRAFTS:,}", "The oldest job's values are discarded"),
        (f"TCP connections: {transport.MAX_CONNECTIONS}", "The new connection is closed"),
        (
            f"Unread replies to one TCP client: {transport.MAX_UNREAD_BYTES >> 20} MiB",
            "The connection is closed",
        ),
        (
            f"Subscribers, and clients that follow one job: {subscriptions.MAX_SUBSCRIBERS}",
            "The oldest is dropped",
        ),
    ]


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(update_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
