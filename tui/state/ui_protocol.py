"""The interface through which the state calls the application."""

from collections.abc import Awaitable, Callable
from typing import Protocol


class UserInterface(Protocol):
    def request_refresh(self) -> None:
        """Schedule an update of the screen. Repeated calls are coalesced."""

    def show_warning(self, text: str) -> None:
        """Show the single line `text` as a notification."""

    def start_task[*Args](
        self, function: Callable[[*Args], Awaitable[object]], *args: *Args, group: str = ""
    ) -> None:
        """Run `function(*args)`, cancelling any earlier task of `group`. `UnchoirError` becomes a warning."""
