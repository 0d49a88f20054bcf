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
            if "key" in entry:
                self._decisions[entry["key"]] = entry["decision"]
            else:
                self.seconds[entry["arm"], entry["phase"], entry["part"]] += entry["seconds"]

    def recall(self, key: str, decide: Callable[[], T]) -> T:
        """Return the decision stored under a key, making it first if need be. It must be JSON data."""
        if key not in self._decisions:
            self._decisions[key] = decide()
            self._write({"key": key, "decision": self._decisions[key]})
        return self._decisions[key]

    @contextmanager
    def timing(self, arm: str, phase: str, part: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds = round(time.perf_counter() - began, 6)
        self.seconds[arm, phase, part] += seconds
        self._write({"arm": arm, "phase": phase, "part": part, "seconds": seconds})

    def _write(self, entry: dict[str, object]) -> None:
        if self._path:
            append_line(self._path, entry)
