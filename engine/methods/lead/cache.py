"""Caches the first pass between previews of one input, which would otherwise analyze all of it again."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from unchoir.engine.audio.source import Source
from unchoir.engine.filesystem import get_file_signature
from unchoir.engine.guides.conditioning import Posteriors
from unchoir.engine.inference.registry import find_model
from unchoir.engine.jobs.events import ProgressReporter
from unchoir.engine.jobs.request import Request
from unchoir.engine.methods.lead.analyzer import BUNDLED_MODEL
from unchoir.engine.methods.lead.tracking_cache import TrackingCache

_MAX_CACHED_SECONDS = 60 * 60
"""Longer inputs are not cached, since the posteriors take 2 MB a minute."""
_MAX_CACHED_WINDOWS = 4
"""Enough for a preview of 20 s, at about 6 MB for each channel of each stem in a window."""

_preview_caches: dict[object, PreviewCache] = {}
"""At most one entry, for the input of the latest preview."""


class StageReporter:
    """Maps one stage's progress to the range `start` to `end` of `reporter`, and records its notices."""

    def __init__(self, reporter: ProgressReporter, start: float, end: float) -> None:
        self._reporter, self._start, self._end = reporter, start, end
        self.thread_count = reporter.thread_count
        self.notices: list[tuple[str, bool]] = []

    def report_progress(self, fraction: float) -> None:
        """Report that `fraction` of this stage is complete."""
        self._reporter.report_progress(self._start + fraction * (self._end - self._start))

    def report_notice(self, text: str, warning: bool = False) -> None:
        """Record the notice `text`, and forward it."""
        self.notices.append((text, warning))
        self._reporter.report_notice(text, warning)


class WindowCache:
    """The results of the most recently used windows. Thread-safe."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result for `key`, from `compute` if it is not cached. Do not modify it."""
        with self._lock:
            cached = self._entries.pop(key, None)
        result: Result = compute() if cached is None else cached
        with self._lock:
            self._entries[key] = result
            if len(self._entries) > _MAX_CACHED_WINDOWS:
                del self._entries[next(iter(self._entries))]
        return result


class PreviewCache:
    """The latest result of each stage, for one input file and its models."""

    def __init__(self, is_retained: bool = False) -> None:
        """Windows are cached only if this object `is_retained` after its job."""
        self.unguided_posteriors: Posteriors | None = None
        self.tracking = TrackingCache() if is_retained else None
        self.uncorrected_windows = WindowCache() if is_retained else None
        self._entries: dict[str, tuple[object, Any, list[tuple[str, bool]]]] = {}

    def contains_result(self, stage_name: str, key: object) -> bool:
        """Return whether the result of `stage_name` for `key` is cached."""
        return stage_name in self._entries and self._entries[stage_name][0] == key

    def get_or_compute[Result](
        self, stage_name: str, key: object, reporter: StageReporter, compute: Callable[[], Result]
    ) -> Result:
        """Return the result of `stage_name` for `key`. A hit replays what `compute` sent to `reporter`."""
        result: Result
        if self.contains_result(stage_name, key):
            _, result, notices = self._entries[stage_name]
            for notice in notices:
                reporter.report_notice(*notice)
        else:
            result = compute()
            self._entries[stage_name] = key, result, list(reporter.notices)
        return result


def get_preview_cache(source: Source, request: Request) -> PreviewCache:
    """Return the last preview's cache if it is of `source`, or else a new one, which a preview retains."""
    if source.path is None or source.duration_seconds > _MAX_CACHED_SECONDS:
        return PreviewCache()
    model_paths = (find_model(name) for name in (BUNDLED_MODEL, request.model, request.after) if name)
    key = (*map(get_file_signature, (source.path, *model_paths)), request.after)
    if cache := _preview_caches.get(key):
        return cache
    if request.duration is None:
        return PreviewCache()
    _preview_caches.clear()
    return _preview_caches.setdefault(key, PreviewCache(is_retained=True))
