"""Building a request from a message and from the values that were sent before it."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unchoir.engine.errors import UsageError
from unchoir.engine.filesystem import FileSignature, get_file_signature
from unchoir.engine.jobs.option_types import Correction, Marker, Note, Pin, Threshold, format_option_value
from unchoir.engine.jobs.request import Request, get_option
from unchoir.engine.jobs.status import Kind
from unchoir.engine.osc.auth import AccessPolicy
from unchoir.engine.osc.codec import Value
from unchoir.engine.osc.messages import MAX_PREVIEW_SECONDS, Options

MAX_DRAFTS = 1000
MAX_DRAFT_VALUES = 20_000
MAX_DRAFT_BYTES = 32 << 20
"""Memory limit for all drafts together."""
MAX_QUEUED_BYTES = 64 << 20
"""Memory limit for the options of all unfinished jobs together."""
_VALUE_OVERHEAD_BYTES = 300

_VOLUME_PATH = re.compile(r"([^/]+):(/.*)", re.DOTALL)


@dataclass
class Draft:
    """The pending markers, notes, corrections, sources and thresholds for one job's request."""

    values: dict[object, tuple[str, str]] = field(default_factory=dict)
    """The option key and text of each value."""
    error: str = ""
    """Why a value was refused. The job then fails instead of running without that value."""
    byte_count: int = 0
    """The estimated memory of `values`."""


class DraftStore:
    """The drafts by job id, oldest first."""

    def __init__(self) -> None:
        self._drafts: dict[str, Draft] = {}
        self._byte_count = 0

    def add_value(self, job_id: str, key: str, value: Marker | Note | Correction | Pin | Threshold) -> None:
        """Add `value` of option `key` to the draft of `job_id`, unless it is a duplicate.

        A threshold replaces an earlier one for the same pair of sources. A correction is never a
        duplicate, since `lower` twice selects a different voice than `lower` once.
        """
        draft = self._get_or_create_draft(job_id)
        if draft.error:
            return
        identity: object = (value.winner, value.runner_up) if isinstance(value, Threshold) else value
        if isinstance(value, Correction):
            identity = len(draft.values)
        if identity not in draft.values:
            if len(draft.values) >= MAX_DRAFT_VALUES:
                raise UsageError(f"the job exceeds the limit of {MAX_DRAFT_VALUES} markers and notes")
            byte_count = _estimate_bytes(key, str(value))
            self._evict_oldest(byte_count, job_id)
            draft.byte_count += byte_count
            self._byte_count += byte_count
        draft.values[identity] = key, str(value)

    def reject_draft(self, job_id: str, reason: str) -> None:
        """Free the values of `job_id`, and make its next request fail with `reason`."""
        draft = self._get_or_create_draft(job_id)
        self._byte_count -= draft.byte_count
        self._drafts[job_id] = Draft(error=reason)

    def pop_draft(self, job_id: str) -> Draft:
        """Remove and return the draft of `job_id`, which is empty if there is none."""
        draft = self._drafts.pop(job_id, None) or Draft()
        self._byte_count -= draft.byte_count
        return draft

    def _get_or_create_draft(self, job_id: str) -> Draft:
        if job_id not in self._drafts and len(self._drafts) >= MAX_DRAFTS:
            self.pop_draft(next(iter(self._drafts)))
        return self._drafts.setdefault(job_id, Draft())

    def _evict_oldest(self, byte_count: int, job_id: str) -> None:
        """Reject the oldest drafts other than that of `job_id` until `byte_count` more bytes fit."""
        while self._byte_count + byte_count > MAX_DRAFT_BYTES:
            reason = f"pending markers and notes exceeded the total limit of {MAX_DRAFT_BYTES >> 20} MiB"
            oldest_id = next(
                (id for id, draft in self._drafts.items() if draft.values and id != job_id), None
            )
            if oldest_id is None:
                raise UsageError(reason)
            self.reject_draft(oldest_id, reason)


@dataclass(frozen=True)
class ValidatedRequest:
    """A validated request, with the data that distinguishes a retransmission from a new request."""

    kind: Kind
    request: Request
    message: tuple[str, str, Options]
    has_draft: bool
    file_signatures: list[FileSignature | None]
    """Of its input files, since a patch may record new audio to the same path."""
    byte_count: int
    """The estimated memory of its options."""

    def is_duplicate_of(self, earlier: ValidatedRequest) -> bool:
        """Return whether this request is a retransmission of `earlier`."""
        if (self.kind, self.file_signatures) != (earlier.kind, earlier.file_signatures):
            return False
        # The earlier request consumed its draft, so the same message without a draft is also a duplicate.
        return self.request == earlier.request or (not self.has_draft and self.message == earlier.message)


def parse_request(
    kind: Kind, method: str, input: str, options: Options, draft: Draft, access: AccessPolicy
) -> ValidatedRequest:
    """Build the `kind` request for `method`, `input`, `options` and `draft`, or raise `UnchoirError`.

    Paths are relative to the engine's working directory, and must be allowed by `access`.
    """
    if draft.error:
        raise UsageError(draft.error)
    request = Request.from_options(
        method, convert_max_path(input), _group_options([*options, *draft.values.values()])
    )
    request = request.resolve_paths(Path.cwd())
    if kind is Kind.PREVIEW and (request.duration is None or request.duration > MAX_PREVIEW_SECONDS):
        raise UsageError(f"a preview needs a duration of at most {MAX_PREVIEW_SECONDS} s")
    access.check_request(request)
    input_paths = [path for key, path in request.get_paths().items() if key not in ("output", "plot")]
    byte_count = draft.byte_count + sum(_estimate_bytes(key, value) for key, value in options)
    file_signatures = list(map(get_file_signature, input_paths))
    return ValidatedRequest(
        kind, request, (method, input, options), bool(draft.values), file_signatures, byte_count
    )


def _estimate_bytes(key: str, value: Value) -> int:
    """Estimate the memory of one option, whose `value` is kept both as text and parsed."""
    return _VALUE_OVERHEAD_BYTES + len(key) + 2 * sys.getsizeof(value)


def convert_max_path(text: str) -> str:
    """Convert `text` from Max's `Volume:/directory` form, which is native only on Windows."""
    match = _VOLUME_PATH.fullmatch(text)
    if sys.platform == "win32" or not match:
        return text
    return f"/Volumes/{match[1]}{match[2]}" if sys.platform == "darwin" else match[2]


def _group_options(options: Options) -> dict[str, Any]:
    """Group `options` by key. A repeatable option collects its values; otherwise the last is used."""
    single_values: dict[str, Value] = {}
    repeated_values: dict[str, list[Value]] = defaultdict(list)
    for key, value in options:
        option = get_option(key)
        if option.repeatable:
            repeated_values[option.key].append(value)
        else:
            single_values[option.key] = (
                convert_max_path(format_option_value(value)) if option.is_path_value(value) else value
            )
    return {**single_values, **repeated_values}
