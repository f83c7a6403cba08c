"""The entry point of a background engine that a client starts."""

import os
import sys

from unchoir.engine.errors import UnchoirError
from unchoir.engine.osc.auth import LOOPBACK, AccessPolicy
from unchoir.engine.osc.lifecycle import serve
from unchoir.engine.osc.transport import Sockets


def main(idle_seconds: float) -> None:
    """Serve on the loopback address with a random token, until idle for `idle_seconds`."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # methods have their own threads
    port = os.environ.get("UNCHOIR_PORT") or "0"  # the default port stays free for `unchoir serve`
    if not (port.isdecimal() and int(port) <= 65535):
        raise UnchoirError(f"UNCHOIR_PORT must be from 0 to 65535, not {port!r}")
    try:
        sockets = Sockets(LOOPBACK, int(port))
    except UnchoirError:
        sockets = Sockets(LOOPBACK, 0)  # clients read the port from the engine's registration
    serve(sockets, AccessPolicy.generate(), idle_seconds=idle_seconds)


if __name__ == "__main__":
    try:
        main(float(sys.argv[1]))
    except UnchoirError as error:
        sys.exit(str(error))
