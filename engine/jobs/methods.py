"""The table of separation methods. A new method is one module in `engine/methods` and one row here."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    summary: str
    """One line for help texts and menus."""
    module: str
    """The module that defines the method's entry point (see `methods.base`). Imported only to run a job."""
    option_keys: tuple[str, ...]
    """The options of `Request` that it accepts, besides the common ones, which no row lists."""
    uses_guides: bool = False
    """Reads lyrics and melodies, from sidecar files if the request names none."""
    uses_bundled_model: bool = False
    uses_imported_model: bool = False
    """Requires the `model` option. Its jobs are memory-intensive, and run one at a time."""


DEFAULT_METHOD = "lead"

METHODS: Mapping[str, Method] = {
    "lead": Method(
        "lift the lead voice out of an ensemble",
        "unchoir.engine.methods.lead.method",
        (
            *("lyrics", "melody", "language", "part", "offset", "encoding", "marker", "note", "follow"),
            *("instrumental", "karaoke", "practice", "practice-mix", "practice-speed"),
            *("export-melody", "export-lyrics", "after", "model"),
        ),
        uses_guides=True,
        uses_bundled_model=True,
    ),
    "dasss": Method(
        "split stereo into its sources, by direction",
        "unchoir.engine.methods.dasss.method",
        ("sources", "mode", "source", "threshold", "cancelled", "window", "plot"),
    ),
    "stems": Method(
        "split a song with an imported RoFormer model",
        "unchoir.engine.methods.stems",
        ("model", "overlap"),
        uses_imported_model=True,
    ),
}
