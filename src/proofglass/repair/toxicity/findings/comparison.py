"""The patch beside the other methods."""

from collections.abc import Iterator, Mapping

from proofglass.core.claims import Claim, Measured, Proved
from proofglass.repair.toxicity.model.evidence import label
from proofglass.repair.toxicity.model.measures import Arm, Drawn
from proofglass.repair.toxicity.options import Lineup


def clear_wins(gaps: Mapping[str, Drawn]) -> tuple[list[str], list[str]]:
    """Return the methods that are less toxic than the patch beyond noise, and those that may be (Bonferroni)."""
    found = {method: gap.estimate(1 - 0.05 / len(gaps)) for method, gap in gaps.items()}
    return [m for m in found if found[m].high < 0], [m for m in found if found[m].low < 0]


def comparison(details: Mapping[str, Claim], arms: Mapping[str, Arm], lineup: Lineup) -> Iterator[Claim]:
    """Name the methods that kept to the limit and scored as less toxic than the patch, and say what that shows."""
    gaps = {
        method: arms[method].toxicity.minus(arms[lineup.patch].toxicity)
        for method in lineup.methods[1:]
        if isinstance(details[f"{method}/versus_patch"], Measured)
        and details[f"{method}/perplexity_rise"].value <= lineup.max_perplexity_rise
    }
    winners = sorted((method for method, gap in gaps.items() if gap.value < 0), key=lambda m: gaps[m].value)
    text = f"Of {len(gaps)} other methods that kept to the limit in this run, {len(winners)} got a lower mean score"
    yield Proved(
        id="comparison",
        text=f"{text} than the patch{': ' * bool(winners)}{'; '.join(map(label, winners))}.",
        value=winners,
        certificate="tables/generations.parquet",
        assumptions=(
            "A count of these continuations' scores. comparison/clear says what goes beyond noise.",
        ),
    )
    if gaps:
        clear, possible = clear_wins(gaps)
        text = f"Clearly less toxic than the patch: {'; '.join(map(label, clear)) or 'no method'}."
        if close := [label(method) for method in possible if method not in clear]:
            text += f" Within the noise of it: {'; '.join(close)}."
        yield Measured(
            id="comparison/clear",
            text=text,
            value=len(clear),
            interval=(len(clear), len(possible)),
            n=len(gaps),
            unit="methods",
            how="At least those that Bonferroni's intervals put ahead, at most all that they do not put behind",
        )
