"""The timer of every benchmark."""

import time
from functools import partial


def timed(work, repeats=1, *, clock=time.process_time):
    """Return the least time of so many calls, and the last result. Other programs add little to processor time."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return min(times), result


wall_timed = partial(timed, clock=time.perf_counter)
"""For work that waits, or that runs in several threads or processes."""
