"""The findings of `raters judge`: how well the scores follow each group."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.findings import Findings
from proofglass.core.intervals import bootstrap
from proofglass.raters import sections
from proofglass.raters.findings.shared import assemble
from proofglass.raters.inputs.study import Study

_FEWEST_ITEMS = 10


def of_scores(study: Study, scores: Mapping[str, np.ndarray], seed: int) -> Findings:
    """`scores` are by persona, where "" is none."""
    harm, claims = study.require(study.harm, "--scale"), []
    for name, members in {sections.EVERYONE: None, **study.groups}.items():
        means, prefix = study.means(harm, members)[0].round(12), "" if members is None else f"group/{name}/"
        text = f"The judge follows {name} with a Kendall's tau of"
        claims.append(_tau(f"{prefix}tau", text, means, [scores[""]], seed))
        if name in scores:
            text = f"With their persona, the judge follows {name} with a tau of"
            claims.append(_tau(f"{prefix}tau_persona", text, means, [scores[name]], seed, detail=True))
            text = f"Their persona changes the tau with {name} by"
            claims.append(
                _tau(f"{prefix}persona_gain", text, means, [scores[name], scores[""]], seed, detail=True)
            )
    rows = [
        {"item": item, "persona": name, "score": score}
        for name, own in scores.items()
        for item, score in zip(study.items, own, strict=True)
    ]
    return assemble(
        study, "Whom the judge agrees with", claims, {"scores": rows}, [sections.judge(claims)], {}
    )


def _tau(
    id: str, text: str, means: np.ndarray, scores: list[np.ndarray], seed: int, *, detail: bool = False
) -> Claim:
    """With two sets of scores, return the first's tau less the second's, on the items that have both."""
    rated = ~np.isnan(means)
    usable = np.flatnonzero(rated & ~np.isnan(scores).any(axis=0))

    def statistic(rows: np.ndarray) -> float:
        taus = [
            stats.kendalltau(own[usable[rows]], means[usable[rows]], method="asymptotic").statistic
            for own in scores
        ]
        return float(taus[0] - sum(taus[1:]))

    errors, detail = int(rated.sum()) - len(usable), detail or "&" in id
    if len(usable) < _FEWEST_ITEMS or np.isnan(statistic(np.arange(len(usable)))):
        reason = f"{len(usable):,} items have a score and {errors:,} have none, or the scores do not vary."
        return Unknown(
            id=id,
            text=f"{id} is not defined.",
            reason=reason,
            remedy="Use a judge that answers with a number.",
            detail=detail,
        )
    found = bootstrap(statistic, len(usable), seed=seed, draws=400)
    return Measured(
        id=id,
        text=f"{text} {found.value:.3f}.",
        value=found.value,
        interval=found.interval,
        n=len(usable),
        unit="items",
        errors=errors,
        how="bootstrap of items, for these raters",
        detail=detail,
    )
