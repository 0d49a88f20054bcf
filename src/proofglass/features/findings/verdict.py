"""The table of wins, ties and losses, and whether the paper's finding holds."""

from collections.abc import Sequence

from proofglass.core.blocks import Block, Paragraph, Section, Table
from proofglass.core.claims import Claim, Measured
from proofglass.features.findings.claims import Match
from proofglass.features.model.outcomes import METRICS, figure
from proofglass.features.model.settings import Settings
from proofglass.features.model.sites import memories_before
from proofglass.features.options import BASELINE, FEED_FORWARD, SiteName

_OF_INTERPRETABILITY = (
    "absorption",
    "sparse_probing",
    "auto_interp",
    "scr",
    "tpp",
    "ravel_isolation",
    "ravel_causality",
)
"""The other measures describe the reconstruction, of which the paper claims nothing."""
_FEWEST_KNOWN = 3
_WORDS = {"better": "win", "level": "tie", "worse": "loss", "unknown": "unknown"}
_FINDING = "that a trained dictionary is hardly more interpretable than the memories"


def answer(played: Sequence[Match], claims: Sequence[Claim], site: SiteName) -> str:
    """Return the first verdict, and what the dictionaries together make of the paper's finding."""
    if site != FEED_FORWARD:
        return f"{claims[0].text} This goes beyond the paper, which compares feed-forward layers alone."
    if played[0].name == "random":
        return claims[0].text
    best = max(played, key=_merit)
    wins, known = _count(best, "better"), _known(best)
    if known < _FEWEST_KNOWN:
        finding = f"is not tested: that takes {_FEWEST_KNOWN} measures of interpretability, and this run has {known}"
    else:
        outcome = "holds" if 2 * wins < known else "does not hold"
        finding = f"{outcome} here: {best.name} wins {wins} of {known} measures of interpretability"
    return f"{claims[0].text} The paper's finding, {_FINDING}, {finding}."


def _merit(match: Match) -> tuple[bool, float, int]:
    """Dictionaries may differ in what is known of them, so the share of wins decides, and not their number."""
    known = _known(match)
    return known >= _FEWEST_KNOWN, _count(match, "better") / max(1, known), known


def _known(match: Match) -> int:
    return len(_OF_INTERPRETABILITY) - _count(match, "unknown")


def _count(match: Match, outcome: str) -> int:
    return len(set(match.result[outcome]) & set(_OF_INTERPRETABILITY))


def verdict_section(played: Sequence[Match], claims: Sequence[Claim], settings: Settings) -> Section:
    scores = {claim.id: figure(claim.value) for claim in claims if isinstance(claim, Measured)}
    blocks: list[Block] = []
    for name, rival, result, matched in played:
        rows = [
            [
                METRICS[key].title,
                *(scores.get(f"{coder}/{key}", "?") for coder in (name, rival)),
                word + (f", but another form of {rival} is as good" if key in matched else ""),
            ]
            for outcome, word in _WORDS.items()
            for key in result[outcome]
        ]
        caption = "A tie is a difference that this much data cannot show, after Holm's correction."
        columns = ["Measure", name, rival, "Result"]
        blocks.append(Table(title=f"{name} against {rival}", columns=columns, rows=rows, caption=caption))
    if settings.site != FEED_FORWARD:
        before = memories_before(settings.site, settings.layer)
        text = (
            f"{BASELINE} is the memories of layer {before}, the last to write before this site. "
            "They are scored on that layer's output, and the other coders on the site."
        )
        blocks.append(Paragraph(text=text if before >= 0 else "No memories precede this site.", tone="note"))
    return Section(title="Wins, ties and losses", blocks=blocks)
