"""Allocator tuning for the processes that unchoir owns. Importing the library changes nothing."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def tune_allocator() -> None:
    """Make glibc reuse freed blocks in every thread, which saves page faults and peak memory."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        return
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the maximum
    libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
    libc.mallopt(_M_ARENA_MAX, 1)
    os.environ["MALLOC_ARENA_MAX"] = "1"  # the same setting, which `open_model` can read
    # Huge pages take longer to fault in than they save once blocks are reused.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
