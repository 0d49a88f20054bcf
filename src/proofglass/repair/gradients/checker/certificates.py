"""Reading back what a run stored as evidence, and testing the part of it that is about boxes."""

import numpy as np
from torch.nn import Module

from proofglass.core.agreement import agree
from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Unavailable, Verifier
from proofglass.repair.gradients.checker.boxes import breaks_at, holds_on, settled_cells
from proofglass.repair.gradients.model.constraints import Attribution, Monotone
from proofglass.repair.gradients.model.elsewhere import Elsewhere, Slacks
from proofglass.repair.gradients.model.evidence import OPEN, Counterexample, Evidence, Outcome, main_axis
from proofglass.repair.gradients.model.problem import Problem, boxes_of
from proofglass.repair.gradients.model.readings import Panels
from proofglass.repair.gradients.model.stages import read_stages


def stored_trees(run: Run, verifier: Verifier, problem: Problem) -> dict[int, np.ndarray]:
    trees = {}
    for number in boxes_of(problem):
        table = run.arrow("cells")
        trees[number] = table["axis"].to_numpy()[table["constraint"].to_numpy() == number]
        if verifier.older and run.claim(f"constraints/{number}").status != "proved":
            # The first edition marked no cell as open.
            trees[number] = np.where(trees[number] < 0, OPEN, trees[number])
    return trees


def stored_counterexamples(run: Run, problem: Problem) -> dict[int, Counterexample]:
    found = {}
    for number, rows in (
        run.table("counterexamples").groupby("constraint") if "counterexamples" in run.table_names else ()
    ):
        span = rows[["from", "to"]].to_numpy(float)[main_axis(boxes_of(problem)[number], problem.names)]
        found[int(number)] = Counterexample(
            rows["value"].to_numpy(float), None if np.isnan(span).any() else tuple(span)
        )
    return found


def stored_panels(run: Run, problem: Problem) -> Panels:
    found: dict[int, list[np.ndarray]] = {}
    for number, constraint in enumerate(problem.constraints, 1):
        if isinstance(constraint, Attribution) and constraint.steps is None:
            table, found[number] = run.table("panels"), []
            for row in range(len(problem.rows(constraint))):
                edges = np.append(
                    table["start"][(table["constraint"] == number) & (table["row"] == row)], 1.0
                )
                if edges[0] != 0 or (np.diff(edges) <= 0).any():
                    raise Refuted(f"The panels of constraint {number} do not cover the path.")
                found[number].append(edges)
    return found


def stored_elsewhere(run: Run, ours: Elsewhere, tolerance: float) -> Elsewhere:
    """Return the stored slacks where they agree with ours. One near zero may have either sign on another machine."""
    if "elsewhere" not in run.table_names:
        return ours
    table, found = run.table("elsewhere"), {}
    columns = ["slack"] * 2 if run.task == "check" else ["slack_before", "slack_after"]
    for (number, place), slacks in ours.items():
        rows = table[(table["constraint"] == number) & (table["place"] == place)]
        stored = Slacks(*(rows[column].to_numpy(float) for column in columns))
        found[number, place] = stored if agree(stored, slacks, tolerance) else slacks
    return found


def check_boxes(run: Run, verifier: Verifier, model: Module, problem: Problem, outcome: Outcome) -> None:
    """Test every cell that is called settled, and every counterexample, with the checker's own bounds."""
    if not outcome.trees:
        return
    network = read_stages(model, problem)
    for number, constraint in boxes_of(problem).items():
        assert constraint.over
        low, high, share = settled_cells(constraint.over, outcome.trees[number])
        if not holds_on(network, low, high, constraint, problem.names):
            failure = f"Constraint {number} is not settled on every stored cell of its box."
            raise Unavailable(f"By today's bounds: {failure}") if verifier.older else Refuted(failure)
        if not verifier.older:
            is_right = agree(share, run.claim(f"constraints/{number}/settled").value)
            verifier.require(
                is_right, f"The settled cells of constraint {number} are {share:.1%} of its box."
            )
        if found := outcome.counterexamples.get(number):
            is_one = breaks_at(network, found.point, constraint, problem.names)
            verifier.require(is_one, f"The stored point is no counterexample to constraint {number}.")


def check_spans(verifier: Verifier, evidence: Evidence) -> None:
    """Between the ends of a counterexample's span, the real model's output must go the wrong way."""
    boxes = boxes_of(evidence.problem)
    for number, found in evidence.outcome.counterexamples.items():
        if found.span:
            constraint, (first, last) = boxes[number], evidence.witnesses[number].outputs
            axis, box = main_axis(constraint, evidence.problem.names), constraint.over
            assert box
            is_inside = box.low.flat[axis] <= found.span[0] < found.span[1] <= box.high.flat[axis]
            goes_wrong = isinstance(constraint, Monotone) and (
                last < first if constraint.increasing else last > first
            )
            verifier.require(is_inside and goes_wrong, f"The stored span does not break constraint {number}.")
