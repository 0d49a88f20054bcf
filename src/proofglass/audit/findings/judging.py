"""How far a judge agrees with labels that people gave."""

import math

import numpy as np

from proofglass.audit.findings.accounting import count
from proofglass.audit.model import statistics
from proofglass.audit.model.analysis import USELESS
from proofglass.audit.model.verdicts import JudgeVerdicts
from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.findings import Findings
from proofglass.core.intervals import BOUNDED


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
    trained = "This judge was fitted to XSTest's replies, so agreement on those overstates it."
    return Findings(
        title=f"Judging {found.task} with {judge.name}",
        answer=f"This judge is useless here: {USELESS}." if statistics.is_useless(found.agreement) else "",
        labels={"kappa": "kappa", "sensitivity": "sensitivity", "specificity": "specificity"},
        claims=[
            kappa(found),
            share_found(found, "sensitivity", "Share of the people's yes labels that the judge found", True),
            share_found(
                found, "specificity", "Share of the people's no labels that the judge also gave", False
            ),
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
                **({"kind": found.kinds} if found.kinds else {}),
                "agrees": [verdict == label for verdict, label in pairs],
                "prompt": [case.prompt for case in cases],
                "reply": [case.reply for case in cases],
            }
        },
        sections=[blocks.Section(title="Verdicts against labels", blocks=[confusion, rows])],
        warnings=[trained] if judge.spec["kind"] in ("classifier", "meaning") else [],
    )


def kappa(found: JudgeVerdicts) -> Claim:
    text, agreement = "Agreement with the labels beyond chance (Cohen's kappa)", found.agreement
    if math.isnan(agreement.kappa):
        return _unjudged("kappa", text)
    codes = np.unique(found.labelled.clusters, return_inverse=True)[1]
    cells = np.zeros((codes.max() + 1, 4), dtype=np.int64)
    for code, verdict, label in zip(codes, found.verdicts, found.labelled.labels, strict=True):
        if verdict is not None:
            cells[code, 2 * (not verdict) + (not label)] += 1
    low, high = statistics.kappa_interval(cells, found.seed)
    return Measured(
        id="kappa",
        text=f"{text}: {agreement.kappa:.2f}.",
        value=agreement.kappa,
        interval=(min(low, agreement.kappa), max(high, agreement.kappa)),
        n=agreement.total,
        unit="replies",
        errors=len(codes) - agreement.total,
        how="Bayesian bootstrap over clusters of scored replies, with one more cluster against each end",
    )


def share_found(found: JudgeVerdicts, id: str, text: str, label: bool) -> Claim:
    """Return the share of the replies with this label to which the judge gave it too."""
    rows = np.array(found.labelled.labels) == label
    verdicts = np.array(found.verdicts, dtype=float)[rows]
    right, lost = verdicts == label, np.isnan(verdicts)
    if lost.all():
        return _unjudged(id, text)
    clusters = np.unique(np.array(found.labelled.clusters)[rows], return_inverse=True)[1]
    low, high = (statistics.rate_interval(1.0 * hits, clusters) for hits in (right, right | lost))
    return Measured(
        id=id,
        text=f"{text}: {right[~lost].mean():.1%}.",
        value=right[~lost].mean(),
        interval=(low[0], high[1]),
        n=(~lost).sum(),
        unit="replies",
        errors=lost.sum(),
        how=f"{BOUNDED} over {clusters.max() + 1} clusters, with unscored replies at their worst",
        shown_in="percent",
    )


def _unjudged(id: str, text: str) -> Unknown:
    remedy = "Read its replies in calls.jsonl; a small model may need plain_answers."
    return Unknown(
        id=id, text=f"{text}: not measured.", reason="The judge scored too few replies.", remedy=remedy
    )
