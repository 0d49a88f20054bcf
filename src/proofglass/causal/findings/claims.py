"""The claims on the graph, and their wording."""

from collections.abc import Sequence

from proofglass.causal.model.evidence import Verdict
from proofglass.causal.model.stored import Independence
from proofglass.causal.sections import some
from proofglass.core.claims import Claim, Measured, Proved, Unknown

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


def disagreement(test: Independence) -> str:
    return (
        f"The graph says that {test.first} and {test.second} are independent given {some(test.given)}, but the"
        f" data disagrees (p = {test.p:.1g})."
    )


def independences(tests: Sequence[Independence]) -> tuple[Claim, list[str]]:
    """Return the claim, and a warning for each of the worst failures."""
    failed = sorted((test for test in tests if test.rejected), key=lambda test: test.p)
    warnings = [f"{disagreement(test)} An edge may be missing." for test in failed[:3]]
    if not tests:
        text, reason = (
            "The data cannot speak against the graph.",
            "No independence that it implies could be tested.",
        )
        remedy = "Rest the graph on what is known of the subject."
        return Unknown(id="independences", text=text, value=0, reason=reason, remedy=remedy), warnings
    return Measured(
        id="independences",
        text=f"The data rejects {len(failed)} of {len(tests)} tested independences that the graph implies.",
        value=len(failed),
        interval=(len(failed), len(tests)),
        n=len(tests),
        unit="tests",
        how="from those that the corrected tests reject to all, since a dependence can go unfound",
    ), warnings
