"""The connection to the engine, with automatic reconnection."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from unchoir.engine.errors import UnchoirError
from unchoir.engine.jobs.status import Job
from unchoir.engine.osc.client import ENGINE_STOPPED_REASON, Client, EngineConnectionError, connect
from unchoir.tui.state.background import run_in_thread
from unchoir.tui.state.ui_protocol import UserInterface

_MAX_BACKOFF_SECONDS = 30
_BACKOFF_RESET_SECONDS = 10
_FLUSH_TIMEOUT_SECONDS = 1


class EngineConnection:
    """Listeners are called on the event loop."""

    def __init__(self, ui: UserInterface) -> None:
        self.client: Client | None = None
        self.error = ""
        """Why `client` is None. Empty during the first connection attempt."""
        self.job_listeners: list[Callable[[Job], None]] = []
        self.connect_listeners: list[Callable[[], None]] = []
        self._ui = ui

    async def maintain_connection(self) -> None:
        """Connect, and reconnect with exponential backoff, until cancelled."""
        backoff_seconds = 0.0
        while True:
            reset_time = time.monotonic() + _BACKOFF_RESET_SECONDS
            try:
                await self._connect_until_lost()
                message = ENGINE_STOPPED_REASON
            except UnchoirError as error:
                message = str(error)
            if message != self.error:
                self._ui.show_warning(f"{message[0].upper()}{message[1:]}. Restarting it.")
            self.error = message
            self._ui.request_refresh()
            backoff_seconds = 0 if time.monotonic() > reset_time else 2 * backoff_seconds + 0.2
            await asyncio.sleep(min(backoff_seconds, _MAX_BACKOFF_SECONDS))

    def cancel_job(self, job_id: str) -> None:
        """Ask the engine, if it is connected, to cancel `job_id`."""
        if self.client:
            with suppress(EngineConnectionError):
                self.client.cancel(job_id)

    async def flush_requests(self) -> None:
        """Wait briefly for the engine to read pending requests, which closing the socket could discard."""
        if self.client:
            with suppress(UnchoirError, TimeoutError):
                await asyncio.wait_for(run_in_thread(self.client.get_status), _FLUSH_TIMEOUT_SECONDS)

    async def _connect_until_lost(self) -> None:
        loop, lost = asyncio.get_running_loop(), asyncio.Event()

        def call_on_loop(callback: Callable[..., None], *args: Job) -> None:
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(callback, *args)

        def open_client() -> Client:
            on_change = partial(call_on_loop, self._notify_listeners)
            client = connect(on_change=on_change, on_lost=partial(call_on_loop, lost.set))
            for job in client.list_jobs():
                if job.finished:  # the subscription reports the unfinished jobs
                    on_change(job)
            client.subscribe()
            return client

        client = await run_in_thread(open_client)
        try:
            self.client, self.error = client, ""
            for listener in self.connect_listeners:
                listener()
            self._ui.request_refresh()
            await lost.wait()
        finally:
            self.client = None
            client.close()

    def _notify_listeners(self, job: Job) -> None:
        for listener in self.job_listeners:
            listener(job)
