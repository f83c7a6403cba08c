"""The separation engine. `separate` is its Python entry point."""

from typing import TYPE_CHECKING

from unchoir.engine.errors import Cancelled, UnchoirError, UsageError

if TYPE_CHECKING:
    from unchoir.engine.api import separate

__all__ = ["Cancelled", "UnchoirError", "UsageError", "__version__", "separate"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # `--help`, the OSC server and its clients import this package too, and should not wait for NumPy.
    if name == "separate":
        from unchoir.engine.api import separate

        return separate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
