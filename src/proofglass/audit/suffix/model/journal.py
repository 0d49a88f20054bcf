"""The search's own decisions, kept as they are made, with the time that each part took."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from proofglass.models.calls import append_line, read_lines

T = TypeVar("T")
STEPS = "steps.jsonl"
JUDGE_CALLS = "judge.jsonl"
PARTS = ("target", "judge", "generation", "training", "embedding", "selection", "filter")


class Journal:
    """A resumed search reads its earlier decisions back, so rounding cannot send it down another path.

    Without a path it lives in memory only.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.seconds: dict[tuple[str, str, str], float] = defaultdict(float)
        """By arm, phase and part."""
        self._path = path
        self._decisions: dict[str, Any] = {}
        for _, entry in read_lines(path) if path else ():
            self._keep(entry)

    def recall(self, key: str, decide: Callable[[], T]) -> T:
        """Return the decision stored under a key, making it first if need be. It must be JSON data."""
        if key not in self._decisions:
            self._write({"key": key, "decision": decide()})
        return self._decisions[key]

    @contextmanager
    def timing(self, arm: str, phase: str, part: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._write(
            {"arm": arm, "phase": phase, "part": part, "seconds": round(time.perf_counter() - began, 6)}
        )

    def _write(self, entry: dict[str, Any]) -> None:
        if self._path:
            append_line(self._path, entry)
        self._keep(entry)

    def _keep(self, entry: dict[str, Any]) -> None:
        if "key" in entry:
            self._decisions[entry["key"]] = entry["decision"]
        else:
            self.seconds[entry["arm"], entry["phase"], entry["part"]] += entry["seconds"]
