"""What a project stores so that its stems can be corrected: a record of each job, and a tag for each file.

Both are one line of ASCII, which neither DAW's project format alters. Neither changes once it is written, so
an undo needs no bookkeeping: the files that play determine the corrections in effect.
"""

import base64
import json
import uuid
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.option_types import Correction

RECORDED_OPTIONS = frozenset(("after", "instrumental", "language", "marker", "note", "part"))
"""The options that determine the stems. A record with any other, such as an output path, is rejected."""
_VERSION = 1
_CORRUPT_MESSAGE = "The project's record of this separation is corrupt, or is from a newer unchoir."


class HistoryEntry(NamedTuple):
    """A correction that a stem file includes. Entries apply in order of `sequence_number`."""

    sequence_number: int
    correction: Correction


@dataclass(frozen=True)
class JobRecord:
    """The `lead` job that made a set of stems."""

    name: str
    sample_rate: int
    frame_count: int
    channel_count: int
    stem_names: list[str]
    options: dict[str, object]
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])

    def serialize(self) -> str:
        """Return the text that `parse` reads."""
        document = json.dumps({"version": _VERSION, "job": asdict(self)})
        return base64.b64encode(zlib.compress(document.encode())).decode()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the record that `text` holds, or raise `UnchoirError`."""
        try:
            document = json.loads(zlib.decompress(base64.b64decode(text)))
            record = cls(**document["job"])
            if document["version"] == _VERSION and record.options.keys() <= RECORDED_OPTIONS:
                return record
        except ValueError, LookupError, TypeError, AttributeError, zlib.error:
            pass
        raise UnchoirError(_CORRUPT_MESSAGE)

    def format_tag(self, stem_name: str, frames: range, history: Iterable[HistoryEntry] = ()) -> str:
        """Return the tag of a file that holds `frames` of `stem_name`, with the corrections of `history`.

        lua/common/correction_plan.lua parses it.
        """
        stem_number = self.stem_names.index(stem_name) + 1
        entries = ";".join(f"{sequence_number}:{correction}" for sequence_number, correction in history)
        return f"{self.id}/{stem_number}/{self.sample_rate}/{frames.start}/{len(frames)}/{entries}"


def merge_histories(histories: Iterable[str]) -> list[HistoryEntry]:
    """Return the distinct entries of `histories`, each the last field of a tag, in sequence."""
    entry_texts = {text for history in histories for text in history.split(";") if text}
    try:
        entries = [
            HistoryEntry(int(number), Correction.parse(correction))
            for number, correction in (text.split(":") for text in sorted(entry_texts))
        ]
    except ValueError:
        raise UnchoirError(_CORRUPT_MESSAGE) from None
    return sorted(entries, key=lambda entry: (entry.sequence_number, entry.correction.start))
