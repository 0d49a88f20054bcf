"""Choosing a classifier's shape by its loss on held-out rows, and the wider shape that its intervals come from.

An interval around the chosen shape alone would be too narrow wherever the choice missed a term.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.causal.model.concepts import Floats
from proofglass.causal.model.counts import ROWS_TO_A_CELL, RowCounts, summed
from proofglass.causal.model.logistic import Logistic, against_the_first
from proofglass.causal.model.stored import Classifier
from proofglass.causal.solve.regression import Regression
from proofglass.causal.solve.terms import FREE, Term, Terms
from proofglass.core.errors import InputError

_CONSTANT = 10.0
_SCALES = np.array([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
_WORTHWHILE = 1.0
"""By how much a term must lower the held-out loss, summed over the rows."""
_MOST_WEIGHTS = 300
"""That optional terms may have together."""
_FEW_CODES = 30


@dataclass(frozen=True)
class Shape:
    terms: list[Term]
    fit: Regression

    @classmethod
    def of(cls, terms: Sequence[Term], tallies: Floats, start: Floats | None = None) -> "Shape":
        columns = [np.full((len(tallies), 1), _CONSTANT), *(term.scale * term.columns() for term in terms)]
        return cls(list(terms), Regression.fit(np.hstack(columns), tallies, start))

    def stored(self, *, with_errors: bool = False) -> Logistic:
        scales = np.array([_CONSTANT, *(term.scale for term in self.terms for _ in range(term.width))])
        return Logistic(
            terms=[[part.factor for part in term.parts] for term in self.terms],
            weights=(self.fit.by_class() * scales[:, None]).tolist(),
            errors=against_the_first(self.fit.errors() * scales[:, None]) if with_errors else [],
        )

    def promise(self, term: Term) -> tuple[float, float]:
        """Return roughly how much a term would add to the log evidence, and the scale at which it adds most."""
        columns = term.columns()
        sizes, directions = np.linalg.eigh(columns.T @ (columns * self.fit.information[:, None]))
        signal = ((directions.T @ columns.T @ self.fit.residuals) ** 2).sum(axis=1)
        spread = 1 + _SCALES[:, None] ** 2 * sizes.clip(0)
        gains = (_SCALES[:, None] ** 2 * signal / spread - self._contrasts * np.log(spread)).sum(axis=1) / 2
        return gains.max(), _SCALES[gains.argmax()]

    def grown(self, candidates: Iterable[Term]) -> "Shape":
        """Try the terms, the most promising first, and keep each that helps on held-out rows."""
        shape, tallies = self, self.fit.tallies
        promises = {term: self.promise(term) for term in candidates}
        for term in sorted(promises, key=lambda term: -promises[term][0]):
            gain, scale = promises[term] if shape is self else shape.promise(term)
            # Among many terms, some look promising by chance.
            if gain > np.log(1 + len(promises)) and shape.has_room([*shape.terms, term]):
                wider = Shape.of([*shape.terms, term.scaled(scale)], tallies, shape.fit.weights)
                if wider.fit.held_out_loss < shape.fit.held_out_loss - _WORTHWHILE:
                    shape = wider
        return shape

    def has_room(self, terms: Iterable[Term]) -> bool:
        return sum(term.width for term in terms if term.kind != "plain") * self._contrasts <= _MOST_WEIGHTS

    @property
    def _contrasts(self) -> int:
        return self.fit.weights.shape[1]


def fit_better_as_categories(training: RowCounts) -> list[str]:
    """Return the whole numbers that predict held-out rows better as codes than along any curve."""
    terms, found = Terms(training), list[str]()
    if not terms.values:
        return []
    shape = Shape.of(terms.plain, training.tallies).grown(terms.curves)
    for codes in terms.values:
        others = [term for term in shape.terms if term.names != codes.names]
        coded = Shape.of([*others, codes.scaled(FREE)], training.tallies)
        if coded.fit.held_out_loss < shape.fit.held_out_loss - _WORTHWHILE:
            shape, found = coded, found + codes.names
    return found


def choose(
    training: RowCounts, kind: str, asked: Collection[str] | None = None
) -> tuple[Classifier, Logistic | None]:
    """Return the best classifier. If it is logistic and concepts will be `asked` about, give the widest shape too."""
    names = training.names
    if kind == "table" and not all(concept.levels for concept in training.concepts):
        raise InputError(
            "--classifier", "", "a table needs discrete concepts", "Use auto, or bin the numbers"
        )
    if kind != "table":
        terms = Terms(training)
        shape = Shape.of(terms.plain, training.tallies).grown([*terms.curves, *terms.values])
        shape = shape.grown(terms.products)
        is_full = kind == "auto" and ROWS_TO_A_CELL * training.cells <= training.tallies.sum()
        if not is_full or shape.fit.held_out_loss < _loss_of_a_table(training) - _WORTHWHILE:
            widest = None if asked is None else _widest(shape, terms, asked).stored(with_errors=True)
            return Classifier(features=names, logistic=shape.stored()), widest
    return Classifier(features=names, table=training.counts(names, by_class=True)), None


def _loss_of_a_table(training: RowCounts) -> float:
    """Hold out each row in turn. One average row in each cell keeps the loss finite."""
    counts = summed(training.rows, training.tallies)[1]
    row, label = np.nonzero(counts)
    usual = counts.sum(axis=0) / counts.sum()
    return float(
        -counts[row, label] @ np.log((counts[row, label] - 1 + usual[label]) / counts.sum(axis=1)[row])
    )


def _widest(shape: Shape, terms: Terms, asked: Collection[str]) -> Shape:
    """Loosen the chosen terms, and add the others at the largest scale that could have gone unnoticed."""

    def unnoticed(term: Term) -> float:
        # Codes that go with what is set confound it however faint each is, so a few are left free.
        if term.kind == "values" and term.width <= _FEW_CODES:
            return 1.0
        # The statistic for a term of q functions strays by about the root of q.
        information = shape.fit.information @ (term.columns() ** 2).sum(axis=1)
        return min(np.sqrt(4 * np.sqrt(term.width) / max(information, 1e-9)), 1.0)

    def urgency(term: Term) -> tuple[bool, bool, float]:
        return term.kind == "product", set(term.names).isdisjoint(asked), -shape.promise(term)[0]

    widest = [
        term if term.kind == "plain" else term.scaled(max(2 * term.scale, unnoticed(term)))
        for term in shape.terms
    ]
    for term in sorted(terms.others(shape.terms), key=urgency):
        if shape.has_room([*widest, term]):
            widest.append(term.scaled(unnoticed(term)))
    shrunk = [
        1,
        *(
            old.scale / new.scale
            for old, new in zip(shape.terms, widest, strict=False)
            for _ in range(old.width)
        ),
    ]
    return Shape.of(widest, shape.fit.tallies, shape.fit.weights * np.c_[shrunk])
