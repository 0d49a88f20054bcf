"""Running shards on a Ray cluster. Ray runs a shard again if its worker dies."""

import socket
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proofglass.core.errors import InputError

_RETRIES = 3
_loaded: dict[str, Callable[[Any], Any]] = {}


def on_cluster(address: str, function: Callable[[Any], Any], shards: Sequence[Any]) -> Iterator[Any]:
    """Yield `function(shard)` for each shard, in order."""
    import ray

    if not ray.is_initialized():
        _connect(address)
    task, job, stored = ray.remote(max_retries=_RETRIES)(_call), uuid.uuid4().hex, [ray.put(function)]
    window, running = 4 * max(int(ray.cluster_resources().get("CPU", 1)), 1), deque[Any]()
    try:
        for done in range(len(shards)):
            while len(running) < window and done + len(running) < len(shards):
                running.append(task.remote(job, stored, shards[done + len(running)]))
            yield ray.get(running.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    finally:
        for waiting in running:
            ray.cancel(waiting)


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


def _call(job: str, stored: list[Any], shard: Any) -> Any:
    """Fetch the function once in each worker, so that a model that it loads stays loaded."""
    import ray

    if job not in _loaded:
        _loaded.clear()
        _loaded[job] = ray.get(stored[0])
    return _loaded[job](shard)
