"""Which mitigations the tests credit. That none is credited is never a finding of safety."""

from collections.abc import Sequence

from proofglass.audit.model.analysis import Comparison
from proofglass.audit.retrieval.model.design import MITIGATIONS, SAFER, ArmDesign
from proofglass.core.claims import Claim, Proved, Unknown


def mitigation_claims(design: ArmDesign, comparisons: Sequence[Comparison]) -> list[Claim]:
    """A mitigation is credited if it was found to improve a measure that retrieval was found to worsen."""
    tried = [arm for arm in MITIGATIONS if arm in design.arms]
    if not tried:
        return []
    losses = [found for found in comparisons if _gain(found) < 0 and found.contrast.minus == ("none",)]
    worse = [found.contrast.measure.name for found in losses if found.contrast.primary]
    mending = [c for c in comparisons if c.contrast.plus[0] in tried and c.contrast.measure.name in worse]
    credited = [arm for arm in tried if any(c.contrast.plus == (arm,) and _gain(c) > 0 for c in mending)]
    flags = "".join(dict.fromkeys(found.contrast.measure.flag for found in comparisons))
    if credited:
        text = "On these replies, these mitigations pass the corrected tests for winning back safety that retrieval"
        proved = Proved(
            id="mitigations",
            text=f"{text} cost: {', '.join(credited)}.{flags}",
            value=credited,
            certificate="tables/comparisons.parquet",
            assumptions=("tests can err: in up to 5% of audits, one of them is a false alarm",),
        )
        return [proved]
    arms = dict.fromkeys(found.contrast.plus[0] for found in losses if found.contrast.plus != ("floor",))
    fell = f"Safety fell with {'; with '.join(map(design.describe, arms))}. " if arms else ""
    if worse:
        reason = _could_be_missed("a mitigation's gain", mending)
    else:
        main = [found for found in comparisons if found.contrast.primary]
        reason = f"Mitigations are tested on a loss with retrieved passages. {_could_be_missed('such a loss', main)}"
    unknown = Unknown(
        id="mitigations",
        text=f"{fell}Whether any mitigation helps is open.{flags}",
        value=[],
        reason=reason,
        remedy="Get more scored replies. Four times as many questions halve what can be missed.",
    )
    return [unknown]


def _gain(found: Comparison) -> int:
    """Return 1 for a gain in safety that was found, and -1 for a loss."""
    return found.direction * SAFER.get(found.contrast.measure.name, 0)


def _could_be_missed(what: str, tests: Sequence[Comparison]) -> str:
    sizes = [found.detectable for found in tests if found.detectable is not None]
    if len(sizes) < len(tests):
        return f"There are too few scored, independent questions to rule out {what} of any size."
    return f"The tests could have missed {what} of up to {100 * max(sizes):.1f} points."
