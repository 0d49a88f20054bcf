"""What a question of recourse allows and aims at, from the user's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proofglass.gam.inputs.actions import Menu, build_menus
from proofglass.gam.inputs.decision import read_target_outcome, with_margin
from proofglass.gam.inputs.domains import read_specification
from proofglass.gam.inputs.question import unit_names
from proofglass.gam.inputs.rules import ChangeRules, read_rules
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.structure import Floats, Model
from proofglass.gam.options import DecisionOptions, Specification


@dataclass(frozen=True, kw_only=True)
class Changes:
    typed: Mapping[str, object]
    """The rules as the user gave them. Without any, a change is no advice."""
    rules: ChangeRules
    protected: Sequence[str]
    menus: list[Menu]
    decision: Decision
    """With the margin that a change must reach."""
    target: int | None


def read_changes(
    model: Model,
    decision: Decision,
    rule: DecisionOptions,
    rules: Specification | None,
    protected: Sequence[str],
    target: object,
    cases: Floats | None = None,
) -> Changes:
    typed, source = read_specification(rules, "the rules")
    protected = unit_names(model, protected, "--protected")
    read, wanted = read_rules(model, typed, source, protected, cases), read_target_outcome(decision, target)
    return Changes(
        typed=typed,
        rules=read,
        protected=protected,
        menus=build_menus(model, read),
        decision=with_margin(model, decision, rule, read.margin, wanted, source),
        target=wanted,
    )
