"""Signs of life on standard error: a bar on a terminal, and a line now and then anywhere else."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LINES = 30.0


@dataclass(eq=False)
class _Stage:
    label: str
    total: int | None
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    def advance(self, steps: int) -> None:
        self.done += steps

    def __str__(self) -> str:
        if not self.total or not self.done:
            return self.label + (f": {self.done:,} done" if self.done else "")
        left = (time.monotonic() - self.began) * (self.total - self.done) / self.done
        return f"{self.label}: {self.done:,} of {self.total:,}, about {duration(left)} left"


_stages: list[_Stage] = []
_showing, _beating = Lock(), Lock()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


@contextmanager
def heartbeat() -> Iterator[None]:
    """Where no bar can show, as in CI, print how far the work has come every so often."""
    if sys.stderr.isatty() or not _beating.acquire(blocking=False):
        yield
        return
    began, ended = time.monotonic(), Event()

    def beat() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            doing = ". ".join(map(str, _stages)) or "Working"
            print(f"[{duration(time.monotonic() - began)}] {doing}.", file=sys.stderr, flush=True)

    try:
        Thread(target=beat, daemon=True).start()
        yield
    finally:
        ended.set()
        _beating.release()


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a stage by so many steps. Only the outermost stage gets a bar."""
    stage = _Stage(label, total)
    _stages.append(stage)
    try:
        if sys.stderr.isatty() and _showing.acquire(blocking=False):
            with _bar(label, total) as advance:
                yield advance
        else:
            yield stage.advance
    finally:
        _stages.remove(stage)


@contextmanager
def _bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(label), total=total)
            yield lambda steps: bar.advance(task, steps)
    finally:
        _showing.release()


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, and count them as a stage."""
    with progress(label, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
