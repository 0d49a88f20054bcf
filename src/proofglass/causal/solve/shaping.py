"""Choosing a classifier's shape by its loss on held-out rows, and the wider shape that its intervals come from.

An interval around the chosen shape alone would be too narrow wherever the choice missed a term.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from proofglass.causal.model.concepts import MOST_CATEGORIES, Floats
from proofglass.causal.model.counts import ROWS_TO_A_CELL, RowCounts, summed
from proofglass.causal.model.logistic import Logistic, against_the_first
from proofglass.causal.model.stored import Classifier
from proofglass.causal.solve.codes import differences
from proofglass.causal.solve.regression import Regression
from proofglass.causal.solve.steps import best_step
from proofglass.causal.solve.terms import FEW_CODES, FREE, Term, Terms
from proofglass.core.errors import InputError, listed, shown

_CONSTANT = 10.0
_SCALES = np.array([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
_WORTHWHILE = 1.0
"""By how much a term must lower the held-out loss, summed over the rows."""
_MOST_WEIGHTS = 300
"""That optional terms may have together. One number's offsets count as a third of that at most."""
_SEARCH = 2.0
"""What a step's evidence owes to the search for its cut."""
_CUT = 6.0
"""What its held-out loss owes, which does not see that search either."""
_MOST_ROUNDS = 6
_MANY_LEVELS, _MOST_OFFSETS = 100, 1000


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
        rooted = columns * np.sqrt(self.fit.information.clip(0))[:, None]
        information, owed = rooted.T @ rooted, 0.0
        if term.kind == "step":  # Most of a step is a line or a curve, which the shape may have already.
            information, owed = information - ((columns.T @ self.fit.explained) ** 2).sum(), _SEARCH
        sizes, directions = np.linalg.eigh(information)
        signal = ((directions.T @ (columns.T @ self.fit.residuals)) ** 2).sum(axis=1)
        spread = 1 + _SCALES[:, None] ** 2 * sizes.clip(0)
        gains = (_SCALES[:, None] ** 2 * signal / spread - self._contrasts * np.log(spread)).sum(axis=1) / 2
        return gains.max() - owed, _SCALES[gains.argmax()]

    def grown(self, candidates: Iterable[Term]) -> "Shape":
        """Try the terms, the most promising first, and keep each that helps on held-out rows."""
        shape, tallies = self, self.fit.tallies
        promises = {term: self.promise(term) for term in candidates if self.has_room([term])}
        for term in sorted(promises, key=lambda term: -promises[term][0]):
            if promises[term][0] < 0:
                break
            gain, scale = promises[term] if shape is self else shape.promise(term)
            # Among many terms, some look promising by chance.
            if gain > np.log(1 + len(promises)) and shape.has_room([*shape.terms, term]):
                wider = Shape.of([*shape.terms, term.scaled(scale)], tallies, shape.fit.weights)
                if wider.fit.held_out_loss < shape.fit.held_out_loss - _WORTHWHILE:
                    shape = wider
        return shape

    def bent(self, terms: Terms, candidates: list[Term]) -> "Shape":
        """Let the candidates compete with each number's best step, until no further step or wave helps."""
        shape = self
        for round in range(_MOST_ROUNDS):
            steps = (best_step(shape.fit, name, column) for name, column in terms.numbers.items())
            taken = [term.parts for term in shape.terms]
            # Waves can mimic any other term, so they wait for the second round.
            offered = [
                term for term in (terms.waves if round else []) + candidates if term.parts not in taken
            ]
            wider = shape.grown([*offered, *filter(None, steps)])
            if wider is shape and round:
                break
            shape = wider
        return shape

    def pruned(self) -> "Shape":
        """Drop the steps and curves that only stood in for terms which came later."""
        shape = self
        for kind, charge in (("step", _CUT), ("curve", _WORTHWHILE)):
            for term in (term for term in self.terms[::-1] if term.kind == kind):
                kept = [other for other in shape.terms if other is not term]
                is_kept = np.repeat(
                    [True, *(t is not term for t in shape.terms)], [1, *(t.width for t in shape.terms)]
                )
                narrower = Shape.of(kept, self.fit.tallies, shape.fit.weights[is_kept])
                if narrower.fit.held_out_loss < shape.fit.held_out_loss + charge:
                    shape = narrower
        return shape

    def completed(self) -> "Shape":
        """Add the pairs within each product of three. One that is missing would bias the product's weight."""
        terms = list(self.terms)
        for triple in (term for term in self.terms if len(term.parts) == 3):
            for pair in map(list, itertools.combinations(triple.parts, 2)):
                if pair not in (term.parts for term in terms):
                    terms.append(Term("product", pair, triple.scale))
        return self if terms == self.terms else Shape.of(terms, self.fit.tallies, self.fit.weights)

    def has_room(self, terms: Iterable[Term]) -> bool:
        widths = (
            min(term.width, _MOST_WEIGHTS // 3) if term.kind == "values" else term.width
            for term in terms
            if term.kind != "plain"
        )
        return sum(widths) * self._contrasts <= _MOST_WEIGHTS

    @property
    def _contrasts(self) -> int:
        return self.fit.weights.shape[1]


def fit_better_as_categories(training: RowCounts) -> list[str]:
    """Return the whole numbers that predict held-out rows better as codes than along any curve."""
    _refuse_too_many_offsets(training)
    terms, found = Terms(training), list[str]()
    crowded = terms.crowded()
    if not terms.values and not crowded:
        return []
    shape = Shape.of(terms.plain, training.tallies).bent(terms, terms.curves)
    for codes in terms.values:
        others = [term for term in shape.terms if term.names != codes.names]
        # Waves and steps can take up what codes do, and the held-out loss does not see the search for a cut.
        kinds = [term.kind for term in shape.terms if term.names == codes.names]
        if codes.width <= FEW_CODES or "waves" in kinds or shape.promise(codes)[0] > 0:
            coded = Shape.of([*others, codes.scaled(FREE)], training.tallies)
            if coded.fit.held_out_loss < shape.fit.held_out_loss + _CUT * kinds.count("step") - _WORTHWHILE:
                shape, found = coded, found + codes.names
    return found + [name for name in crowded if _acts_as_codes(shape.fit, name, terms.numbers[name])]


def _acts_as_codes(fit: Regression, name: str, column: Floats) -> bool:
    """Whether rows that share a value share their residuals too, beyond doubt."""
    row, label = np.nonzero(fit.tallies)
    residuals = np.eye(fit.tallies.shape[1])[label] - fit.chances[row]
    # The level is strict because the F test is too eager with a rare class.
    if differences(column[row], fit.tallies[row, label], residuals, np.zeros((len(row), 1)))[0] > 1e-9:
        return False
    if (count := len(np.unique(column))) > MOST_CATEGORIES:
        problem = f"its {count:,} values act as codes, each with a risk of its own, and {MOST_CATEGORIES} can be fitted"
        raise InputError(
            "the data", f"column {shown(name)}", problem, "Group them, or leave it out with --drop"
        )
    return True


def choose(
    training: RowCounts, kind: str, asked: Collection[str], *, with_widest: bool = False
) -> tuple[Classifier, Logistic | None]:
    """Return the best classifier for queries on the `asked` concepts, and for a logistic one the widest shape."""
    names = training.names
    if kind == "table" and not all(concept.levels for concept in training.concepts):
        raise InputError(
            "--classifier", "", "a table needs discrete concepts", "Use auto, or bin the numbers"
        )
    if kind != "table":
        _refuse_too_many_offsets(training)
        terms = Terms(training, asked)
        shape = Shape.of(terms.plain + terms.shields(), training.tallies)
        shape = shape.bent(terms, terms.curves + terms.values)
        stepped = (terms.products_with(term) for term in shape.terms if term.kind == "step")
        shape = shape.grown(itertools.chain(terms.products, *stepped)).completed().pruned()
        is_full = kind == "auto" and ROWS_TO_A_CELL * training.cells <= training.tallies.sum()
        if not is_full or shape.fit.held_out_loss < _loss_of_a_table(training) - _WORTHWHILE:
            widest = _widest(shape, terms, asked).stored(with_errors=True) if with_widest else None
            return Classifier(features=names, logistic=shape.stored()), widest
    return Classifier(features=names, table=training.counts(names, by_class=True)), None


def _refuse_too_many_offsets(training: RowCounts) -> None:
    """The covariance of the weights is stored, and grows with the square of their number."""
    many = {c.name: len(c.levels) for c in training.concepts if c.levels and len(c.levels) > _MANY_LEVELS}
    if (count := sum(many.values()) * (training.tallies.shape[1] - 1)) > _MOST_OFFSETS:
        problem = f"the values of {listed(many)} need {count:,} offsets, and {_MOST_OFFSETS:,} can be fitted"
        raise InputError("the data", "", problem, "Group the values, or the target's classes")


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
        if term.kind == "values" and term.width <= FEW_CODES:
            return 1.0
        # The statistic for a term of q functions strays by about the root of q.
        information = shape.fit.information @ (term.columns() ** 2).sum(axis=1)
        return min(np.sqrt(4 * np.sqrt(term.width) / max(information, 1e-9)), 1.0)

    def urgency(term: Term) -> tuple[bool, bool, float]:
        is_remote = set(term.names).isdisjoint(asked) or len(term.parts) > 2
        return term.kind == "product", is_remote, -shape.promise(term)[0]

    widest = [
        term if term.kind == "plain" else term.scaled(max(2 * term.scale, unnoticed(term)))
        for term in shape.terms
    ]
    widest += [term.doubt for term in shape.terms if term.doubt and term.names[0] in asked]
    others = [term for term in terms.others(shape.terms) if shape.has_room([term])]
    for term in others if shape.has_room(widest + others) else sorted(others, key=urgency):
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
