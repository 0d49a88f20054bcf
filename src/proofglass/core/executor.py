"""Running independent shards of work here, in worker processes or on a cluster, with the same results."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from proofglass.core.errors import InputError, WorkerLost, require_extra
from proofglass.core.progress import track

if TYPE_CHECKING:
    import torch

Shard = TypeVar("Shard")
Result = TypeVar("Result")

_RESTARTS = 3
_place: ContextVar[tuple[int, str | None]] = ContextVar("place", default=(1, None))
_function: Callable[[Any], Any]


@contextmanager
def parallel(*, workers: int | None = None, cluster: str | None = None) -> Iterator[None]:
    """Spread the work of the methods called inside the block over local processes, or over a Ray cluster.

    With neither, an enclosing block's choice stands.
    """
    if workers is not None and (workers < 1 or cluster):
        problem = "a cluster has its own workers" if cluster else f"{workers} is too few"
        raise InputError("--workers", "", problem, "Give 1 or more, or --cluster")
    if cluster:
        require_extra("ray", "ray")
    token = _place.set((workers or 1, cluster) if workers or cluster else _place.get())
    try:
        yield
    finally:
        _place.reset(token)


def workers() -> int:
    """Return how many local processes the user allows."""
    return _place.get()[0]


def allowed_threads(cores: int) -> int:
    """Return `OMP_NUM_THREADS`, by which a worker process is told its share of the cores, or else all of them."""
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(allowed) if allowed.isdecimal() else cores


def map_shards(
    function: Callable[[Shard], Result],
    shards: Sequence[Shard],
    label: str,
    *,
    device: "torch.device | None" = None,
) -> Iterator[Result]:
    """Yield `function(shard)` for each shard, in order.

    The function is sent to each worker once, so it may be an object that carries a model or loads one on
    first use. It must be picklable, and its result must depend on the shard alone: seed each shard.
    `device` is where it would work in this process, if it uses PyTorch.
    """
    workers, cluster = _place.get()
    if cluster and shards:
        from proofglass.core.cluster import on_cluster

        gpu = device is not None and device.type == "cuda"
        if device is not None and device.index:
            raise InputError("--device", "", "a cluster chooses the card itself", "Give cuda, with no number")
        return track(on_cluster(cluster, function, shards, _RESTARTS, gpu=gpu), label, len(shards))
    workers = min(workers, len(shards))
    results = _in_processes(function, shards, workers) if workers > 1 else map(function, shards)
    return track(results, label, len(shards))


def _in_processes(
    function: Callable[[Shard], Result], shards: Sequence[Shard], workers: int
) -> Iterator[Result]:
    done, threads = 0, max((os.cpu_count() or 1) // workers, 1)
    for restart in range(_RESTARTS + 1):
        # Forking a process that has started numerical threads can deadlock.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(workers, context, initializer=_install, initargs=(function, threads))
        try:
            running: deque[Future[Result]] = deque()
            while done < len(shards):
                # A bounded window keeps finished results from piling up behind a slow shard.
                while len(running) < 4 * workers and done + len(running) < len(shards):
                    running.append(pool.submit(_call, shards[done + len(running)]))
                yield running.popleft().result()
                done += 1
            return
        except BrokenProcessPool as error:
            if restart == _RESTARTS:
                raise WorkerLost.after(restart + 1, "Use fewer workers") from error
        finally:
            pool.shutdown(cancel_futures=True)


def _install(function: Callable[[Any], Any], threads: int) -> None:
    """Keep the function, and share the cores out among the numerical libraries, loaded or not yet."""
    from threadpoolctl import threadpool_limits

    global _function
    _function = function
    threadpool_limits(int(os.environ.setdefault("OMP_NUM_THREADS", str(threads)).partition(",")[0]))


def _call(shard: Any) -> Any:
    return _function(shard)
