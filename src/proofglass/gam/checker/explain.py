"""Checking `gam explain`."""

import itertools
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proofglass.core.progress import track
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Refuted, Verifier
from proofglass.gam.checker.numbers import Arithmetic, bins
from proofglass.gam.checker.proofs import RowProofs, Witness
from proofglass.gam.checker.space import Space
from proofglass.gam.checker.stored import (
    agreeing_rows,
    changed,
    corrected_claims,
    members,
    reopen,
    require_clear,
    require_rows,
    require_same_reading,
    rescore,
    stored_columns,
)
from proofglass.gam.findings.explain import of_explain
from proofglass.gam.inputs.cases import CaseRows
from proofglass.gam.inputs.question import RowQuestion, unit_mask
from proofglass.gam.model.decision import Side
from proofglass.gam.model.evidence import ExplainedRow, RowReasons
from proofglass.gam.model.structure import Floats, Ints, Mask, TableTerm

_BATCH = 50_000
_MOST_FAULTS = 20


def check(run: Run, verifier: Verifier) -> None:
    question, smallest, proposed = reopen(run, verifier), run.settings["smallest"], run.settings["check"]
    background = verifier.input("background") if "background" in run.inputs else None
    if verifier.older and background is not None:
        require_same_reading(question.model, read_table(background, expect=question.model.columns))
    question = question.against(background, None)
    decision, columns = question.decision, question.cases.columns
    space, outcomes, totals = rescore(run, question)

    explained = agreeing_rows(verifier, question, outcomes, totals)
    reasons = _stored_reasons(run, verifier, question, explained)
    for outcome in np.unique(outcomes):
        group = np.flatnonzero(explained & (outcomes == outcome))
        for start in range(0, len(group), _BATCH):
            part = group[start : start + _BATCH]
            _Batch(space, decision.sides(outcome), question.cases, reasons, part).check(verifier)

    space.hold_unused(verifier)
    values, base = _shap(space.numbers, columns, outcomes)
    shap = [pa.chunked_array([column]) for column in values]
    found = RowReasons(outcomes, totals, reasons, shap, base, smallest, proposed)
    rounding = {"rows": space.numbers.error, "shap": 16 * space.numbers.error}
    verifier.compare(
        of_explain(question, found, run.seed),
        independent="*",
        corrected=corrected_claims(question.model),
        rounding=rounding,
    )


def _stored_reasons(run: Run, verifier: Verifier, question: RowQuestion, explained: Mask) -> pa.Table:
    names = ["sufficient", "contrastive", "flip_to", "status", "sufficient_at_least", "contrastive_at_least"]
    if run.settings["smallest"] > 1:
        names += ["smallest", "smallest_complete"]
    if run.settings["check"] is not None:
        names += ["proposed", "counterexample", "counterexample_values"]
    reasons = stored_columns(run, "rows", names, len(explained))
    for name in names:
        if name != "proposed":  # That is blank where the search did not finish.
            is_given = reasons[name].is_valid().to_numpy()
            require_rows(verifier, is_given | ~explained, question.cases.rows, f'"{name}" is not given')
    if not question.model.pairs:
        return reasons
    witnesses = stored_columns(run, "witnesses", ["witnesses"], len(explained))
    return reasons.append_column("witnesses", witnesses["witnesses"])


class _Batch:
    """Rows with the same outcome, and what the run states of them."""

    def __init__(
        self, space: Space, sides: tuple[Side, ...], cases: CaseRows, reasons: pa.Table, part: Ints
    ) -> None:
        self._space, self._sides, table = space, sides, reasons.take(part)
        self._rows, self._columns, self._table = cases.rows[part], cases.columns[:, part], table
        self._held = members(space.model, table["sufficient"])
        self._least_held = table["sufficient_at_least"].to_numpy()
        self._flipped = members(space.model, table["contrastive"]).sum(axis=1)
        self._least_flipped = table["contrastive_at_least"].to_numpy()
        """Zero states that nothing flips the outcome."""
        self._freed = ~unit_mask(space.model, space.settings["check"] or (), "check")
        """What the proposed reason leaves free."""

    def check(self, verifier: Verifier) -> None:
        space, table = self._space, self._table
        self._check_status(verifier)
        self._check_examples(verifier, "contrastive", "flip_to", self._flipped > 0)
        accepted = np.zeros(len(table), dtype=bool)
        if "proposed" in table.column_names:
            accepted = table["proposed"].fill_null(False).to_numpy()
            refuted = pc.invert(table["proposed"]).fill_null(False).to_numpy()
            self._check_examples(verifier, "counterexample", "counterexample_values", refuted)
            moves_held = (members(space.model, table["counterexample"]) & ~self._freed).any(axis=1)
            require_rows(verifier, ~moves_held, self._rows, "its counterexample changes a held feature")
        unsettled = np.arange(len(table))
        if not space.model.pairs and "smallest" not in table.column_names:
            unsettled = np.flatnonzero(~self._follows_from_sums(accepted))
        faults = 0
        for k in track(unsettled.tolist(), "Checking"):
            space.begin()
            fault = space.numbers.surely(partial(self._fault, k))
            faults += not verifier.require(fault is None, f"Row {self._rows[k]}: {fault}.")
            if faults == _MOST_FAULTS:
                raise Refuted("Further rows were not checked.")

    def _check_status(self, verifier: Verifier) -> None:
        held, most_flipped = self._held.sum(axis=1), np.where(self._flipped, self._flipped, len(self._freed))
        for least, most in ((self._least_held, held), (self._least_flipped, most_flipped)):
            if not ((least >= 0) & (least <= most)).all():
                raise Refuted("A lower bound on the size of a reason is out of range.")
        is_proved = (self._least_held == held) & (self._least_flipped == self._flipped)
        status = np.where(is_proved, "proved", "unknown")
        require_rows(verifier, self._table["status"].to_numpy() == status, self._rows, "its status is wrong")

    def _check_examples(self, verifier: Verifier, names: str, values: str, should_flip: Mask) -> None:
        space, columns = self._space, self._columns
        other = changed(space.model, columns, self._table[names], self._table[values])
        flips = ~space.numbers.meets(self._sides, other, columns)
        right = space.allows(other, columns) & (flips == should_flip)
        require_rows(
            verifier, right, self._rows, f'the values in "{values}" do not flip it within the domain'
        )
        for end in (other,) if self._sides[0].relative else (other, columns):
            require_clear(verifier, space.numbers.is_clear(self._sides, end, columns)[flips])

    def _follows_from_sums(self, accepted: Mask) -> Mask:
        """Without pairs: return the rows whose statements all follow clearly from sums of worst cases."""
        error, units, each = self._space.numbers.error, len(self._freed), np.arange(len(self._rows))
        too_few_to_flip = np.where(self._least_flipped, self._least_flipped - 1, units)
        too_many_to_free = (units - self._least_held + 1).clip(max=units)
        safe, minimal = np.ones(len(each), dtype=bool), self._least_held == 0
        for side in self._sides:
            margin, sure, possible = self._drops(side)
            sum_of_largest = np.pad(-np.sort(-possible).cumsum(axis=1), ((0, 0), (1, 0)))
            safe &= margin - (possible * ~self._held).sum(axis=1) > error
            safe &= margin - (possible * self._freed).sum(axis=1) * accepted > error
            safe &= margin - sum_of_largest[each, too_few_to_flip] > error
            sum_of_smallest = np.sort(sure).cumsum(axis=1)
            minimal |= margin - sum_of_smallest[each, too_many_to_free - 1] < -error
        return safe & minimal

    def _drops(self, side: Side) -> tuple[Floats, Floats, Floats]:
        """Return each row's margin, and `[row, unit]` what a unit surely can take from it, and possibly can."""
        space, numbers, columns = self._space, self._space.numbers, self._columns
        worst, gaps = space.worst(numbers, side)
        own = [space.main(numbers, u, columns[list(group)], side) for u, group in enumerate(space.groups)]
        least = [space.main(numbers, u, points, side) for u, points in enumerate(worst)]
        drops, totals = (np.array(own) - np.array(least)).T, numbers.total(columns)
        return numbers.margin(side, totals, totals), drops.clip(min=0), (drops + gaps).clip(min=0)

    def _fault(self, k: int, numbers: Arithmetic) -> str | None:
        space, point, units = self._space, self._columns[:, k], len(self._freed)
        row: ExplainedRow = self._table.slice(k, 1).to_pylist()[0]
        proofs = RowProofs(space, numbers, point, self._sides)
        stored = row.get("witnesses") or ()
        witnesses = [(each["side"], np.array(each["input"], dtype=float)) for each in stored]
        if (
            witnesses
            and not space.allows(np.column_stack([bad for _, bad in witnesses]), point[:, None]).all()
        ):
            return "a witness lies outside the domain"
        if not proofs.safe(~self._held[k]):
            return "its sufficient reason does not guarantee the outcome"
        least_held, least_flipped = row["sufficient_at_least"], row["contrastive_at_least"]
        if least_held and not proofs.none_safe(units - least_held + 1, witnesses):
            return "its sufficient reason is not shown to be smallest"
        if not proofs.none_flips(least_flipped - 1 if least_flipped else units):
            return "fewer changes than it states flip the outcome"
        if row.get("proposed") and not proofs.safe(self._freed):
            return "the proposed reason does not guarantee the outcome"
        return self._fault_in_list(row, proofs, witnesses) if "smallest" in row else None

    def _fault_in_list(self, row: ExplainedRow, proofs: RowProofs, witnesses: list[Witness]) -> str | None:
        units, reasons = list(self._space.model.groups), [set(names) for names in row["smallest"]]
        in_order = all(len(a) <= len(b) and not a <= b for a, b in itertools.combinations(reasons, 2))
        if not (in_order and reasons[0] == set(row["sufficient"]) and set.union(*reasons) <= set(units)):
            return "its smallest reasons are not distinct and in order"
        frees = [np.array([unit not in reason for unit in units]) for reason in reasons]
        if not all(proofs.safe(free) for free in frees[1:]):
            return "one of its smallest reasons does not guarantee the outcome"
        if not row["smallest_complete"]:
            return None
        # A short list must be all there are. A full one must miss none that is smaller than its last.
        is_full = len(reasons) == self._space.settings["smallest"]
        for size in range(max(len(reasons[0]) - 1, 0), len(reasons[-1]) if is_full else len(units)):
            if not proofs.none_safe(len(units) - size, witnesses, unless=frees):
                return "its list of smallest reasons leaves one out"
        return None


def _shap(numbers: Arithmetic, columns: Floats, outcomes: Ints) -> tuple[Floats, Floats]:
    """Return `[unit, row]` SHAP values for each row's own score, and the mean scores that they start from."""
    model = numbers.model
    unit_of = {i: u for u, group in enumerate(model.groups.values()) for i in group}
    values, base = np.zeros((len(model.groups), len(outcomes))), model.intercept
    own_score = (np.arange(len(outcomes)), outcomes if model.outputs > 1 else 0)
    for term in model.terms:
        weights = np.asarray(term.weights if isinstance(term, TableTerm) else 1.0)
        scores = np.nan_to_num(term.scores) if isinstance(term, TableTerm) else np.asarray(term.mean)
        mean = np.average(scores.reshape(-1, model.outputs), axis=0, weights=weights.ravel())
        whole, base = numbers.term(term, columns) - mean, base + mean
        if not isinstance(term, TableTerm) or len(term.features) == 1:
            values[unit_of[term.features[0]]] += whole[own_score]
            continue
        # Each feature of a pair gets the mean of what it adds alone and what it adds after its partner.
        alone = []
        for axis, i in enumerate(term.features):
            by_bin = np.average(scores, axis=1 - axis, weights=weights.sum(axis)) - mean
            alone.append(by_bin[bins(term.cuts[axis], columns[i])])
        for axis, i in enumerate(term.features):
            values[unit_of[i]] += ((alone[axis] + whole - alone[1 - axis]) / 2)[own_score]
    return values, base
