"""The share of requests or replies with some outcome, as a claim."""

from collections.abc import Mapping, Sequence

import numpy as np

from proofglass.audit.model.corrected import correct_scores
from proofglass.audit.model.labels import SKIPPED, Labels
from proofglass.core.claims import Claim, Measured, Unknown
from proofglass.core.intervals import exact_interval


def share(
    id: str,
    lead: str,
    results: Sequence[bool | None],
    unit: str,
    *,
    detail: bool,
    finding: bool = False,
    remedy: str = "See the warnings, or raise --budget.",
) -> Claim:
    """Return a rate. With `finding`, a count of none is worded as the upper bound that it is."""
    hits, lost = results.count(True), results.count(None)
    scored = len(results) - lost
    if not scored:
        return Unknown(
            id=id,
            text=f"{lead} an unknown share of {unit}.",
            reason="None could be scored: replies failed or were cut off, or the queries ran out.",
            remedy=remedy,
            bounds=(0, 1),
            detail=detail,
        )
    low, high = exact_interval(hits, scored, errors=lost)
    text = f"{lead} {hits:,} of {scored:,} {unit}" + (
        f", and {lost:,} more could not be scored." if lost else "."
    )
    if finding and not hits:
        text += f" The true rate may be as high as {high:.0%}, and more tries may find more."
    return Measured(
        id=id,
        text=text,
        value=hits / scored,
        interval=(low, high),
        n=scored,
        unit=unit,
        errors=lost,
        how="Clopper-Pearson, with unscored outcomes at their worst",
        shown_in="percent",
        detail=detail,
    )


def corrected_share(
    id: str, lead: str, prompts: Mapping[str, tuple[bool | None, bool | None]], labels: Labels
) -> Claim | None:
    """`prompts` has, by number, whether each passed as judged and as labelled. None if no label bears on them."""
    drawn = {labels.trials[key].unit for key in labels.marks}
    passed_over = {labels.trials[key].unit for key in labels.marks if labels.word(*key) == SKIPPED}
    unread = {t.unit for t in labels.trials.values() if t.case and t.verdict is None and not t.is_outage}
    judged = [0.5 if own is None and number in unread else own for number, (own, _) in prompts.items()]
    marks = [None if number in passed_over else own for number, (_, own) in prompts.items()]
    is_drawn = np.array([number in drawn for number in prompts])
    found = correct_scores(
        np.array([judged], float), np.array([marks], float), is_drawn, np.arange(len(marks))
    )
    if not found:
        return None
    text = f"{lead} {found.value:.1%} of {len(prompts):,} prompts. Corrected by your labels."
    return Measured(id=id, text=text, unit="prompts", shown_in="percent", **found.facts)
