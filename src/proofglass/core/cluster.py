"""Running shards on a Ray cluster. Ray runs a shard again if its worker dies."""

import os
import socket
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from proofglass.core.errors import InputError, WorkerLost

_loaded: dict[str, Callable[[Any], Any]] = {}

Submit = Callable[[int], Any]
"""Starts the shard of that number, and returns Ray's handle on its result."""


def on_cluster(
    address: str, function: Callable[[Any], Any], shards: Sequence[Any], retries: int, *, gpu: bool
) -> Iterator[Any]:
    """Yield `function(shard)` for each shard, in order."""
    import ray

    if not ray.is_initialized():
        _connect(address)
    window, running = 4 * max(int(ray.cluster_resources().get("CPU", 1)), 1), deque[Any]()
    with (_on_gpus if gpu else _on_cpus)(function, shards, retries) as submit:
        try:
            for done in range(len(shards)):
                while len(running) < window and done + len(running) < len(shards):
                    running.append(submit(done + len(running)))
                yield ray.get(running.popleft())
        except ray.exceptions.OutOfMemoryError as error:
            problem = "Ray stopped a worker because its node ran out of memory"
            raise WorkerLost(
                f"{problem}. Start Ray with fewer CPUs on each node, or use larger nodes."
            ) from error
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.RayActorError) as error:
            raise WorkerLost.after(retries + 1, "Ray's logs on its node give the cause") from error
        finally:
            for waiting in running:
                ray.cancel(waiting)


@contextmanager
def _on_cpus(function: Callable[[Any], Any], shards: Sequence[Any], retries: int) -> Iterator[Submit]:
    import ray

    task, job, stored = ray.remote(max_retries=retries)(_call), uuid.uuid4().hex, [ray.put(function)]
    yield lambda number: task.remote(job, stored, shards[number])


def _call(job: str, stored: list[Any], shard: Any) -> Any:
    """Fetch the function once in each worker, so that a model that it loads stays loaded."""
    import ray

    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # This worker was given no card, and must not take one.
    if job not in _loaded:
        _loaded.clear()
        _loaded[job] = ray.get(stored[0])
    return _loaded[job](shard)


@contextmanager
def _on_gpus(function: Callable[[Any], Any], shards: Sequence[Any], retries: int) -> Iterator[Submit]:
    """Give each free card one worker. A plain task frees its card when it ends, with the model still on it."""
    import ray

    if not ray.cluster_resources().get("GPU"):
        mend = "Add a node that has one, or give --device cpu"
        raise InputError("--cluster", "", "this work uses a GPU, and the cluster has none", mend)
    count = min(len(shards), max(1, int(ray.available_resources().get("GPU", 0))))
    holder, stored = (
        ray.remote(num_gpus=1, max_restarts=retries, max_task_retries=retries)(_Holder),
        ray.put(function),
    )
    holders = [holder.remote(stored) for _ in range(count)]
    try:
        yield lambda number: holders[number % count].call.remote(shards[number])
    finally:
        for each in holders:
            ray.kill(each)


class _Holder:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def call(self, shard: Any) -> Any:
        return self._function(shard)


def _connect(address: str) -> None:
    import ray

    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":
            # Ray itself would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, logging_level="error", log_to_driver=False)
    except (OSError, ValueError, OverflowError) as error:
        mend = "Start it with `ray start --head`, and give the HOST:PORT that it prints"
        raise InputError("--cluster", "", f"no cluster answers at {address} ({error})", mend) from None
    except RuntimeError as error:
        if "version mismatch" not in str(error).casefold():
            raise
        mend = "Install the cluster's versions of Ray and Python here"
        raise InputError("--cluster", "", " ".join(str(error).split()), mend) from None
