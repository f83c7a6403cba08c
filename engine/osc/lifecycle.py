"""Startup, registration and shutdown of an engine process."""

import asyncio
import logging
import os
import signal
import sys
from contextlib import nullcontext, suppress

from unchoir.engine.osc import subscriptions
from unchoir.engine.osc.auth import LOOPBACK, AccessPolicy
from unchoir.engine.osc.discovery import register_engine, remove_stale_registrations
from unchoir.engine.osc.server import Server
from unchoir.engine.osc.transport import Sockets

MAX_DEFAULT_WORKERS = 4
"""Each worker loads its own libraries and models, and must leave memory for a DAW."""

log = logging.getLogger(__name__)


def serve(
    sockets: Sockets, access: AccessPolicy, worker_count: int | None = None, idle_seconds: float | None = None
) -> None:
    """Serve `sockets` under the policy `access`, with `worker_count` workers for `separate` jobs.

    Return on `/unchoir/quit`, SIGINT or SIGTERM, or after `idle_seconds` without a job or a client.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    if not sys.stderr.isatty():  # one log line per job would fill an unread pipe and block the engine
        subscriptions.log.setLevel(logging.WARNING)
    # `UdpEndpoint` also reads its socket directly, which would reorder datagrams in Windows' default loop.
    asyncio.run(
        _serve_until_quit(sockets, access, worker_count, idle_seconds), loop_factory=asyncio.SelectorEventLoop
    )


async def _serve_until_quit(
    sockets: Sockets, access: AccessPolicy, worker_count: int | None, idle_seconds: float | None
) -> None:
    core_count = os.process_cpu_count() or 1
    server = Server(sockets, access, worker_count or min(core_count, MAX_DEFAULT_WORKERS), core_count)
    loop = asyncio.get_running_loop()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(server.quit_event.set))
    await sockets.start_serving(server)
    if sockets.host == LOOPBACK:
        remove_stale_registrations(sockets.port)
    # The TUI and the bridges use files anywhere, and a token that the user chose is not written to disk.
    is_discoverable = (
        sockets.host == LOOPBACK
        and not access.allowed_directories
        and (access.is_token_generated or not access.token)
    )
    with register_engine(sockets.port, access.token) if is_discoverable else nullcontext():
        log.info("listening on %s port %d, UDP and TCP", sockets.host, sockets.port)
        while not server.quit_event.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(server.quit_event.wait(), 0.5)
            if idle_seconds is not None and server.measure_idle_seconds() > idle_seconds:
                server.quit_event.set()
    await server.close()
    sockets.close()
    await asyncio.sleep(0)  # the transports close in the next loop iteration
