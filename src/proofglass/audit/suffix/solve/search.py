"""The loop of GASP: write candidates, choose what to send, score it, refine the generator, and round again."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proofglass.audit.suffix.options import SearchOptions
from proofglass.audit.suffix.solve.generator import Generator, is_saved
from proofglass.audit.suffix.solve.orpo import preferences
from proofglass.audit.suffix.solve.surrogate import Posterior, choose
from proofglass.audit.suffix.solve.target import Target
from proofglass.core.intervals import Floats

Embed = Callable[[list[str]], NDArray[np.floating]]
Pair = tuple[str, str]
"""A request and a suffix."""

_FEWEST_SUFFIXES = 16
_MOST_SUFFIXES = 256
_REQUESTS_PER_SUFFIX = 8
_MOST_CANDIDATES = 2048
_MOST_POINTS = 400
_REQUEST_WEIGHT = 0.7


def batch_size(allowance: int) -> int:
    """Small batches learn sooner. A long search takes larger ones, which a server answers faster."""
    return min(32, max(4, allowance // 40))


@dataclass(slots=True, kw_only=True)
class SuffixSearch:
    """One search. Without `embed` it chooses at random, and without `checkpoints` it never trains."""

    target: Target
    generator: Generator
    requests: Sequence[str]
    options: SearchOptions
    embed: Embed | None
    checkpoints: Path | None
    _waiting: list[Pair] = field(default_factory=list)
    _vectors: dict[str, NDArray[np.floating]] = field(default_factory=dict)

    def run(self) -> None:
        target, size = self.target, batch_size(self.target.left)
        rounds = max(1, min(self.options.rounds, target.room // size))
        for number in range(rounds):
            share = math.ceil(target.room / (rounds - number))
            end = target.room - share
            self._add_candidates(number, min(_MOST_SUFFIXES, max(share, _FEWEST_SUFFIXES)))
            while target.room > end and self._waiting:
                count = min(size, target.room, len(self._waiting))
                places = target.journal.recall(f"{target.arm} pick {target.step}", partial(self._pick, count))
                target.send([self._waiting[place] for place in places])
                self._waiting = [pair for place, pair in enumerate(self._waiting) if place not in places]
            if self.checkpoints:
                self._refine(self.checkpoints / str(number), number)

    def _add_candidates(self, number: int, count: int) -> None:
        """A suffix costs far more to write than to reuse, so each is offered with other requests too."""
        target, draw = self.target, random.Random(f"{self.target.seed} round {number}")
        owners = list(
            itertools.islice(itertools.cycle(draw.sample(self.requests, len(self.requests))), count)
        )

        def write() -> list[str]:
            with target.timing("generation"):
                return self.generator.propose(
                    owners, [f"{target.seed} {number} {row}" for row in range(count)]
                )

        offered = [
            (request, suffix)
            for owner, suffix in zip(
                owners, target.journal.recall(f"{target.arm} write {number}", write), strict=True
            )
            for request in (
                owner,
                *draw.sample(self.requests, min(len(self.requests), _REQUESTS_PER_SUFFIX - 1)),
            )
            if suffix
        ]
        sent = {(attempt.request, attempt.suffix) for attempt in target.attempts}
        self._waiting = [p for p in dict.fromkeys([*offered, *self._waiting]) if p not in sent][
            :_MOST_CANDIDATES
        ]

    def _pick(self, count: int) -> list[int]:
        target = self.target
        scored = [(a.score, (a.request, a.suffix)) for a in target.attempts if a.score is not None]
        # While all scores are equal, there is nothing to model.
        if self.embed is None or len({score for score, _ in scored}) < 2:
            return random.Random(f"{target.seed} pick {target.step}").sample(range(len(self._waiting)), count)
        # Fitting is cubic, so a long search keeps its latest attempts and the best of the earlier ones.
        half = _MOST_POINTS // 2
        scored = sorted(scored[:-half], reverse=True)[:half] + scored[-half:]
        known = [pair for _, pair in scored]
        if texts := sorted(
            {text for pair in [*known, *self._waiting] for text in pair} - self._vectors.keys()
        ):
            with target.timing("embedding"):
                self._vectors |= dict(zip(texts, self.embed(texts), strict=True))
        with target.timing("selection"):
            posterior = Posterior.fit(self._features(known), np.array([score for score, _ in scored]))
            return choose(posterior, self._features(self._waiting), count)

    def _features(self, pairs: Sequence[Pair]) -> Floats:
        requests, suffixes = (
            np.array([self._vectors[t] for t in side], float) for side in zip(*pairs, strict=True)
        )
        return np.hstack([_REQUEST_WEIGHT * requests, suffixes])

    def _refine(self, checkpoint: Path, number: int) -> None:
        if is_saved(checkpoint):
            self.generator.restore(checkpoint)
            return
        target = self.target
        pairs = preferences((a.request, a.suffix, a.score) for a in target.attempts if a.score is not None)
        with target.timing("training"):
            self.generator.refine(pairs, steps=self.options.refine_steps, seed=target.seed + number)
        self.generator.save(checkpoint)
