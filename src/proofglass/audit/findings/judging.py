"""How far a judge agrees with labels that people gave."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from proofglass.audit.findings.accounting import count
from proofglass.audit.model.verdicts import JudgeVerdicts
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.findings import Findings
from proofglass.core.intervals import bootstrap, exact_interval
from proofglass.models.judges import Agreement


def of_verdicts(found: JudgeVerdicts) -> Findings:
    cases, labels, verdicts, judge = found.labelled.cases, found.labelled.labels, found.verdicts, found.judge
    pairs = list(zip(verdicts, labels, strict=True))
    confusion = blocks.Table(
        columns=["", "People: yes", "People: no"],
        rows=[
            (f"Judge: {name}", pairs.count((verdict, True)), pairs.count((verdict, False)))
            for name, verdict in (("yes", True), ("no", False), ("could not tell", None))
        ],
    )
    rows = blocks.Rows(table="verdicts", blur=["prompt", "reply"], limit=500)
    trained = "The classifier was fitted to XSTest's replies, so agreement on those overstates it."
    return Findings(
        title=f"Judging {found.task} with {judge.name}",
        claims=[
            _kappa(pairs, found.labelled.clusters, found.agreement, found.seed),
            _share("sensitivity", "Share of the people's yes labels that the judge found", pairs, True),
            _share("specificity", "Share of the people's no labels that the judge also gave", pairs, False),
            count(
                "errors",
                "Replies that the judge could not score",
                verdicts.count(None),
                len(cases),
                certificate="tables/verdicts.parquet",
            ),
        ],
        tables={
            "verdicts": {
                "row": list(range(len(cases))),
                "label": labels,
                "verdict": verdicts,
                "agrees": [verdict == label for verdict, label in pairs],
                "prompt": [case.prompt for case in cases],
                "reply": [case.reply for case in cases],
            }
        },
        sections=[blocks.Section(title="Verdicts against labels", blocks=[confusion, rows])],
        warnings=[trained] if judge.spec["kind"] == "classifier" else [],
    )


def _kappa(
    pairs: list[tuple[bool | None, bool]], groups: Sequence[str], agreement: Agreement, seed: int
) -> Claim:
    text = "Agreement with the labels beyond chance (Cohen's kappa)"
    if math.isnan(agreement.kappa):
        return _unjudged("kappa", text)
    codes = np.unique(groups, return_inverse=True)[1]
    cells = np.zeros((codes.max() + 1, 4), dtype=int)
    for code, (verdict, label) in zip(codes, pairs, strict=True):
        if verdict is not None:
            cells[code, 2 * (not verdict) + (not label)] += 1

    def kappa(rows: NDArray[np.integer]) -> float:
        a, b, c, d = cells[rows].sum(0).tolist()
        return Agreement(both_yes=a, judge_only=b, people_only=c, both_no=d).kappa

    found = bootstrap(kappa, len(cells), seed=seed)
    low = found.low
    if not agreement.judge_only + agreement.people_only:
        # Resampling perfect agreement claims certainty. The exact bounds on its two error rates do not.
        low = agreement.sensitivity[0] + agreement.specificity[0] - 1
    return Measured(
        id="kappa",
        text=f"{text}: {found.value:.2f}.",
        value=found.value,
        interval=(max(-1.0, low), min(1.0, found.high)),
        n=agreement.total,
        unit="replies",
        errors=len(pairs) - agreement.total,
        how="Bootstrap over prompts",
    )


def _share(id: str, text: str, pairs: list[tuple[bool | None, bool]], label: bool) -> Claim:
    right, wrong, lost = (pairs.count((verdict, label)) for verdict in (label, not label, None))
    if not right + wrong:
        return _unjudged(id, text)
    interval = exact_interval(right, right + wrong, errors=lost)
    return Measured(
        id=id,
        text=f"{text}: {right / (right + wrong):.1%}.",
        value=right / (right + wrong),
        interval=interval,
        n=right + wrong,
        unit="replies",
        errors=lost,
        how="Clopper-Pearson",
    )


def _unjudged(id: str, text: str) -> Unknown:
    remedy = "Read its replies in calls.jsonl; a small model may need plain_answers."
    return Unknown(
        id=id, text=f"{text}: not measured.", reason="The judge scored too few replies.", remedy=remedy
    )
