"""Running slow work without blocking key input or the exit."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future

_TIME_SLICE_SECONDS = 0.008


async def run_in_thread[*Args, Result](function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Run `function(*args)` in a daemon thread. Python would join those of `asyncio.to_thread` at exit."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return await asyncio.wrap_future(future)


async def iterate_cooperatively[Item](items: Iterable[Item]) -> AsyncIterator[Item]:
    """Yield `items`, and let the event loop run after each time slice."""
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > deadline:
            await asyncio.sleep(0.001)
            deadline = time.monotonic() + _TIME_SLICE_SECONDS
