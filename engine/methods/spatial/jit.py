"""The numba settings of the inner loops, and the array types that those take.

A kernel's innermost loop runs over the bins of one frame, on rows sliced beforehand and indexed by the
loop variable alone, with float32 constants. Anything else prevents LLVM from vectorizing it. Its indices
are i and j for sources, t for frames and k for bins.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float32]
Complexes = NDArray[np.complex64]

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
EPSILON = np.float32(1e-30)
"""Added to divisors, so that silence gives zeros."""


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function`, compiled on its first call and cached on disk. It releases the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))
