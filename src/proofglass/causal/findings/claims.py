"""Every claim, and its wording."""

from collections.abc import Sequence

import numpy as np

from proofglass.causal.model.evidence import Answers, Columns, Verdict
from proofglass.causal.model.stored import Independence
from proofglass.causal.model.uncertainty import Draws, Frequencies
from proofglass.causal.sections import some
from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.intervals import BOUNDED, exact_interval, mean_interval

GIVEN = ("The graph is right: it lacks no causal path.",)
_ORIENT = "Give the undirected edges a direction."


def verdict_claim(id: str, verdict: Verdict, *, detail: bool = False) -> Claim:
    question = f"what it would predict had {some(verdict.query)} been different"
    route = " → ".join(
        verdict.path if len(verdict.path) < 14 else [*verdict.path[:6], "…", *verdict.path[-6:]]
    )
    if verdict.interpretable is None:
        text, reason = (
            f"Whether the model can say {question} is open.",
            f"The path {route} has undirected edges.",
        )
        return Unknown(id=id, text=text, reason=reason, remedy=_ORIENT, detail=detail)
    if verdict.interpretable:
        text, certificate = (
            f"The model can say {question}: it reads nothing else that this affects.",
            "the graph",
        )
    else:
        culprit = (
            f"{verdict.path[-1]}, which is affected through {route}" if verdict.path[1:] else "the raw input"
        )
        text, certificate = f"No data can say {question}: it reads {culprit}.", "witness.json"
    return Proved(
        id=id,
        text=text,
        value=verdict.interpretable,
        certificate=certificate,
        assumptions=GIVEN,
        detail=detail,
    )


def interpretable(verdicts: Sequence[Verdict]) -> list[Claim]:
    if len(verdicts) == 1:
        return [verdict_claim("interpretable", verdicts[0])]
    worst = min(verdicts, key=lambda verdict: [False, None, True].index(verdict.interpretable))
    text = f"The model can answer all {len(verdicts)} queries."
    passed = Proved(id="interpretable", text=text, value=True, certificate="the graph", assumptions=GIVEN)
    each = [
        verdict_claim(f"interpretable/{','.join(v.query)}", v, detail=len(verdicts) > 6) for v in verdicts
    ]
    return [passed if worst.interpretable else verdict_claim("interpretable", worst), *each]


def maximal_features(sure: list[str], possible: list[str]) -> Claim:
    if sure != possible:
        reason = f"Undirected edges leave {some([node for node in possible if node not in set(sure)])} open."
        return Unknown(
            id="maximal_features",
            text=f"A model may surely read {some(sure)}.",
            value=sorted(sure),
            reason=reason,
            remedy=_ORIENT,
        )
    text = f"To answer every query a model may read {some(sure)}, and nothing else."
    return Proved(
        id="maximal_features", text=text, value=sorted(sure), certificate="the graph", assumptions=GIVEN
    )


def supported_queries(count: int, complete: bool) -> Claim:
    text = f"These features support {'exactly' if complete else 'at least'} {count} queries, which the report lists."
    return Proved(
        id="supported_queries",
        text=text,
        value=count,
        certificate="tables/supported.parquet",
        assumptions=GIVEN,
    )


def _disagreement(test: Independence) -> str:
    return (
        f"The graph says that {test.first} and {test.second} are independent given {some(test.given)}, but the"
        f" data disagrees (p = {test.p:.1g})."
    )


def independences(tests: Sequence[Independence]) -> tuple[Claim, list[str]]:
    """Return the claim, and a warning for each of the worst failures."""
    failed = sorted((test for test in tests if test.rejected), key=lambda test: test.p)
    text = f"The training data rejects {len(failed)} of {len(tests)} tested independences that the graph implies."
    warnings = [f"{_disagreement(test)} An edge may be missing." for test in failed[:3]]
    caveat = "This counts tests. A dependence can go unfound, so it does not show that the graph is right."
    certificate = "tables/independences.parquet"
    return Proved(
        id="independences", text=text, value=len(failed), certificate=certificate, assumptions=(caveat,)
    ), warnings


def _rate(id: str, text: str, hits: np.ndarray, *, detail: bool = False) -> Claim:
    count, n = int(np.sum(hits)), len(hits)
    return Measured(
        id=id,
        text=text.replace("{}", f"{count / n:.1%}", 1),
        value=count / n,
        interval=exact_interval(count, n),
        n=n,
        unit="held-out rows",
        how="Clopper-Pearson",
        detail=detail,
    )


def _mean(id: str, text: str, values: np.ndarray, least: float = 0) -> Claim:
    estimate = mean_interval(np.round(values, 4), within=(least, 1))
    text = text.replace("{}", f"{round(estimate.value, 3) + 0.0:.3f}", 1)
    return Measured(
        id=id,
        text=text,
        value=estimate.value,
        interval=estimate.interval,
        n=len(values),
        unit="held-out rows",
        how=BOUNDED,
    )


def fitted(sets: Sequence[list[str]], everything: list[str], holdout: Columns) -> list[Claim]:
    """`holdout` has the columns of that table. The first feature set is the model's."""
    right = [np.asarray(holdout[f"correct {k}"], dtype=float) for k in range(len(sets))]
    cost = right[list(sets).index(everything)] - right[0]
    claims = [
        _rate("accuracy", f"The model is right on {{}} of held-out rows, reading {some(sets[0])}.", right[0]),
        _mean(
            "accuracy_cost", "Reading every concept instead would change its accuracy by {}.", cost, least=-1
        ),
    ]
    if "extracted" in holdout:
        claims.append(
            _rate(
                "extractor/error",
                "The extractor misreads a concept in {} of held-out images.",
                ~np.asarray(holdout["extracted"]),
            )
        )
        claims.append(
            _mean(
                "extractor/shift",
                "Its doubt and errors move an answer by at most {} on average.",
                holdout["doubt"],
            )
        )
    for k, features in enumerate(sets):
        name = ",".join(features)
        claims.append(
            _rate(f"accuracy/{name}", f"{{}} are right when reading {some(features)}.", right[k], detail=True)
        )
        if f"error {k}" in holdout:
            text = f"The mean error against the true counterfactuals is {{}} when reading {some(features)}."
            claims.append(_mean(f"counterfactual_error/{name}", text, holdout[f"error {k}"]))
    return claims


def _subject(answers: Answers) -> str:
    change = ", ".join(f"{name} been {value}" for name, value in answers.setting.items())
    mean = "mean " if len(answers.rows["row"]) > 1 else ""
    return f'Had {change}, the {mean}probability of "{answers.label}"'


def withheld(answers: Answers, test: Independence) -> Claim:
    """Return the claim where the data rejects a part of the graph that the answer rests on."""
    subject, factual = _subject(answers), np.mean(answers.rows["factual"])
    return Unknown(
        id="counterfactual",
        text=f"{subject} cannot be told under this graph. As things are, it is {factual:.3f}.",
        reason=f"{_disagreement(test)} An edge between them could change a feature that the answer holds fixed.",
        remedy=f"Add what links {test.first} and {test.second} to the graph, as a -> b or a <-> b, and fit again.",
        bounds=(0, 1),
    )


def answered(answers: Answers) -> list[Claim]:
    rows, subject = answers.rows, _subject(answers)
    status, count = rows["status"], len(rows["status"])
    low, high = (float(np.mean(rows[end])) for end in ("low", "high"))
    if set(status) & {"sharp bounds", "outer bounds"}:
        kind = "sharp" if set(status) == {"sharp bounds"} else "outer"
        text = f"{subject} would lie between {low:.3f} and {high:.3f}"
        text += f" ({kind} bounds, taking the data's frequencies as exact)."
        remedy = "More data will not settle it. Fit a model for this query."
        return [
            Unknown(
                id="counterfactual",
                text=text,
                reason="The query is not identified.",
                remedy=remedy,
                bounds=(low, high),
            )
        ]
    known, claims = status == "measured", list[Claim]()
    if answers.interval is not None:
        value, factual = (
            float(np.asarray(rows[name], dtype=float)[known].mean()) for name in ("counterfactual", "factual")
        )
        text = f"{subject} would be {value:.3f}, against {factual:.3f} as things are."
        how = Draws.how if answers.model.classifiers[0].weights else Frequencies.how
        claims.append(
            Measured(
                id="counterfactual",
                text=text,
                value=value,
                interval=answers.interval,
                n=answers.model.training_rows,
                unit="training rows",
                errors=count - known.sum(),
                how=how,
            )
        )
    if not known.all():
        claims.append(
            Unknown(
                id="unsupported" if known.any() else "counterfactual",
                text=f"{count - known.sum():,} of {count:,} rows have no answer.",
                reason=f"Fewer than {answers.min_support} training rows have their changed combination.",
                remedy="Collect such rows, or fit on fewer features.",
                bounds=(0, 1),
            )
        )
    return claims
