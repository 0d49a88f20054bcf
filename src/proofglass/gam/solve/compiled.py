"""What the compiled searches share: how they are compiled, their clock, and threads for their rows.

Numba's cache notices a change only in the file of the function that was called. After editing a kernel that another
file calls, delete the `.nbi` files in `__pycache__`.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

import numpy as np
from numba import config, njit, objmode

from proofglass.core.executor import allowed_threads

Row = TypeVar("Row")
Result = TypeVar("Result")

ZERO = cast(int, np.int64(0))
"""A counter that starts from a plain 0 has the functions that it is passed to compiled again, for that very number."""
kernel = njit(cache=True, nogil=True)
inner = njit(cache=True, nogil=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For a function that only kernels call, and that makes no array. It does not count references to those it is given."""


inlined = njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
"""The same for a short one. A call would pass every field of every array in its tuples."""


@njit(cache=True)
def now() -> float:
    """This takes Python's lock, so a kernel asks every few milliseconds only."""
    with objmode(seconds="float64"):
        seconds = time.monotonic()
    return seconds  # noqa: RET504  Numba cannot return from inside the block.


def on_cores(solve: Callable[[Row], Result], rows: Sequence[Row]) -> list[Result]:
    """Solve rows in as many threads as `OMP_NUM_THREADS` allows, or else as there are cores."""
    threads = min(allowed_threads(config.NUMBA_NUM_THREADS), len(rows))
    if threads <= 1:
        return list(map(solve, rows))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(solve, rows))
    finally:
        pool.shutdown(cancel_futures=True)
