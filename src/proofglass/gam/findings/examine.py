"""The findings of `gam examine`."""

from collections.abc import Sequence

import pyarrow as pa

from proofglass.core.claims import Claim, Proved, Unknown
from proofglass.core.errors import some
from proofglass.core.findings import Findings
from proofglass.gam.findings.rows import MORE_TIME, setting
from proofglass.gam.model.decision import Decision
from proofglass.gam.model.evidence import PROOF, ROUNDED, TEXTS, ExaminedFeature
from proofglass.gam.model.structure import Model
from proofglass.gam.sections.model import model_sections, witness_sections

_OPEN = "The question on {} is open."
_SCHEMA = pa.schema(
    {
        "feature": pa.string(),
        "question": pa.string(),
        "holds": pa.bool_(),
        "proof": pa.string(),
        "first": TEXTS,
        "second": TEXTS,
    }
)


def of_examine(
    model: Model, decision: Decision | None, answers: Sequence[ExaminedFeature], whose: str | None
) -> Findings:
    """`whose` is the class that a rising score speaks for, if the model has classes."""
    score = "score" if whose is None else f'score for "{whose}"'
    return Findings(
        title="What the model can and cannot do",
        answer=_answer(answers, score),
        claims=[*setting(model, decision), *_examined(answers, decision is not None, model.rounding, score)],
        tables={
            "findings": pa.Table.from_pylist(
                answers, _SCHEMA.append(pa.field("certificate", PROOF)) if model.trees else _SCHEMA
            )
        },
        sections=[*witness_sections(model, answers), *model_sections(model)],
    )


def _answer(findings: Sequence[ExaminedFeature], score: str) -> str:
    wording = {
        ("increasing", False): "The {score} is not increasing in {}.",
        ("decreasing", False): "The {score} is not decreasing in {}.",
        ("increasing", True): "The {score} never falls with {}.",
        ("decreasing", True): "The {score} never rises with {}.",
        ("redundant", True): "The model never depends on {}.",
        ("redundant", False): "The model can depend on {}.",
    }
    named: dict[str, list[str]] = {text: [] for text in (*wording.values(), _OPEN)}
    for each in findings:
        holds = each["holds"]
        named[_OPEN if holds is None else wording[each["question"], holds]].append(each["feature"])
    return " ".join(text.format(some(names, 5), score=score) for text, names in named.items() if names)


def _examined(
    findings: Sequence[ExaminedFeature], has_decision: bool, rounding: float, score: str
) -> list[Claim]:
    claims: list[Claim] = []
    what = "the outcome" if has_decision else "the score"
    slightly = f"by more than {rounding:.1g}, the model's rounding"
    for finding in findings:
        name, holds = finding["feature"], finding["holds"]
        if finding["question"] == "redundant":
            answers = {
                True: f'Changing "{name}" alone never changes {what} (proof: {finding.get("proof")}).',
                False: f'"{name}" can decide {what}: two inputs that differ only there get different results.',
                None: f'Whether "{name}" can decide {what} is open.',
            }
            rounded = f'Changing "{name}" alone never moves the score {slightly}.'
        else:
            wrong = "falls" if finding["question"] == "increasing" else "rises"
            answers = {
                True: f'The {score} never {wrong} as "{name}" rises, whatever the other features are.',
                False: f'The {score} {wrong} somewhere as "{name}" rises, so it is not {finding["question"]} in it.',
                None: f'Whether the {score} is {finding["question"]} in "{name}" is open.',
            }
            rounded = f'As "{name}" rises, the {score} never {wrong} {slightly}.'
        id = f"{finding['question']}/{name}"
        if holds is None:
            reason = "No witness was found, and no proof that there is none."
            claims.append(Unknown(id=id, text=answers[None], reason=reason, remedy=MORE_TIME))
        else:
            text = rounded if finding.get("proof") == ROUNDED else answers[holds]
            claims.append(Proved(id=id, text=text, value=holds, certificate="tables/findings.parquet"))
    return claims
