"""Running independent shards of work here or in worker processes, with the same results either way."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from proofglass.core.errors import InputError
from proofglass.core.progress import track

Shard = TypeVar("Shard")
Result = TypeVar("Result")

_RESTARTS = 3
_workers: ContextVar[int] = ContextVar("workers", default=1)
_function: Callable[[Any], Any]


@contextmanager
def parallel(*, workers: int = 1) -> Iterator[None]:
    """Spread the work of the methods called inside the block over local processes."""
    if workers < 1:
        raise InputError("--workers", "", f"{workers} is too few", "Use 1 or more")
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def map_shards(function: Callable[[Shard], Result], shards: Sequence[Shard], label: str) -> Iterator[Result]:
    """Yield `function(shard)` for each shard, in order.

    The function is sent to each worker once, so it may be an object that carries a model or loads one on
    first use. It must be picklable, and its result must depend on the shard alone: seed each shard.
    """
    workers = min(_workers.get(), len(shards))
    results = _in_processes(function, shards, workers) if workers > 1 else map(function, shards)
    return track(results, label, len(shards))


def _in_processes(
    function: Callable[[Shard], Result], shards: Sequence[Shard], workers: int
) -> Iterator[Result]:
    done = 0
    for restart in range(_RESTARTS + 1):
        # Forking a process that has started numerical threads can deadlock.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(workers, context, initializer=_install, initargs=(function,))
        try:
            running: deque[Future[Result]] = deque()
            while done < len(shards):
                # A bounded window keeps finished results from piling up behind a slow shard.
                while len(running) < 4 * workers and done + len(running) < len(shards):
                    running.append(pool.submit(_call, shards[done + len(running)]))
                yield running.popleft().result()
                done += 1
            return
        except BrokenProcessPool:
            if restart == _RESTARTS:
                raise
        finally:
            pool.shutdown(cancel_futures=True)


def _install(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function


def _call(shard: Any) -> Any:
    return _function(shard)
