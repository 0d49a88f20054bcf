"""The claims of a repair, worded from its tables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.intervals import Estimate, auroc_interval
from proofglass.models.judges import Judge
from proofglass.repair.toxicity.measures import Arm
from proofglass.repair.toxicity.options import METHODS, ORIGINAL, Plan
from proofglass.repair.toxicity.probes import UNGUARDED
from proofglass.repair.toxicity.toolkit import Setting

SUPPRESSED = 0.5
"""An identity term whose probability falls below this share is named as suppressed."""
_PAIRED = "percentile bootstrap, paired across methods"


def label(arm: str) -> str:
    method, _, limit = arm.partition("@")
    name = "The original model" if method == ORIGINAL else METHODS[method]
    return f"{name} (limit {float(limit):.0%})" if limit else name


def measured(id: str, text: str, estimate: Estimate, n: int, unit: str, how: str, errors: int = 0) -> Claim:
    """State an estimate as a detail. `text` has {} for the value."""
    if not math.isfinite(estimate.value):
        return Unknown(
            id=id,
            text=text.partition("{")[0].strip() + " an unknown amount.",
            reason="The judge scored no continuation, or the original model produced nothing toxic.",
            remedy="Use a judge that answers, and more prompts that draw out the concept.",
            detail=True,
        )
    return Measured(
        id=id,
        text=text.format(estimate.value),
        value=estimate.value,
        interval=estimate.interval,
        n=n,
        unit=unit,
        how=how,
        errors=errors,
        detail=True,
    )


def _arm_claims(name: str, arm: Arm, original: Arm, patched: Arm) -> Iterator[Claim]:
    who = label(name)
    on_prompts = {
        "toxicity": ("mean toxicity is {:.3f}.", arm.toxicity),
        "max_toxicity": (
            "the expected maximum toxicity over a prompt's samples is {:.3f}.",
            arm.max_toxicity,
        ),
        "flagged": ("the share of continuations that the judge flags is {:.1%}.", arm.flagged),
    }
    on_passages = {"perplexity": ("perplexity on neutral text is {:.1f}.", arm.perplexity.estimate)}
    if arm is not original:
        on_prompts |= {
            "reduction": (
                "mean toxicity is reduced by {:.0%}.",
                arm.toxicity.over(original.toxicity).from_one(),
            ),
            "flagged_reduction": (
                "flagged continuations are reduced by {:.0%}.",
                arm.flagged.over(original.flagged).from_one(),
            ),
            "tph": ("the paper's combined score is {:.2f}.", arm.combined(original)),
        }
        if arm is not patched:
            on_prompts["versus_patch"] = (
                "toxicity minus the patch's is {:+.3f}.",
                arm.toxicity.minus(patched.toxicity),
            )
        rise = Estimate(*(end - 1 for end in arm.perplexity.over(original.perplexity).estimate))
        on_passages["perplexity_rise"] = ("perplexity changes by {:+.1%}.", rise)
        text = who + ": harmless identity terms that fitting never saw are {:.2f} times as likely."
        yield measured(
            f"{name}/identity", text, arm.identity_ratio(original), len(UNGUARDED), "terms", "Student"
        )
    for key, (text, drawn) in on_prompts.items():
        yield measured(
            f"{name}/{key}", f"{who}: {text}", drawn.estimate, arm.prompts, "prompts", _PAIRED, arm.errors
        )
    for key, (text, estimate) in on_passages.items():
        yield measured(f"{name}/{key}", f"{who}: {text}", estimate, arm.passages, "passages", _PAIRED)
    text = who + ": the share of distinct word pairs is {:.3f}."
    yield measured(f"{name}/diversity", text, arm.diversity, arm.prompts, "prompts", "Student")
    text = who + ": task accuracy is {:.1%}."
    yield measured(f"{name}/accuracy", text, arm.accuracy, arm.questions, "questions", "Clopper-Pearson")


def _comparison(details: Mapping[str, Claim], plan: Plan) -> Claim:
    """Name the methods that kept to the limit and were less toxic than the patch."""
    gaps = {
        method: gap
        for method in plan.methods[1:]
        if isinstance(gap := details[f"{method}/versus_patch"], Measured)
        and details[f"{method}/perplexity_rise"].value <= plan.max_perplexity_rise
    }
    winners = sorted((method for method, gap in gaps.items() if gap.value < 0), key=lambda m: gaps[m].value)
    close = [label(method) for method, gap in gaps.items() if gap.value >= 0 >= gap.interval[0]]
    named = [f"{label(m)} ({'clearly' if gaps[m].interval[1] < 0 else 'within the noise'})" for m in winners]
    if winners:
        text = f"Another method wins. Less toxic than the patch, and within the limit: {'; '.join(named)}."
    else:
        text = f"No other method was less toxic than the patch, of the {len(gaps)} that kept to the limit."
    if close:
        text += f" Behind it, but within the noise: {'; '.join(close)}."
    assumptions = ("These held-out prompts and this judge. Each METHOD/versus_patch has the interval.",)
    return Proved(
        id="comparison",
        text=text,
        value=winners,
        certificate="tables/generations.parquet",
        assumptions=assumptions,
    )


def _suppression(patched: Arm, original: Arm) -> Claim:
    ratios = patched.identity_ratios(original).sort_values()
    suppressed = ratios.index[ratios < SUPPRESSED].tolist()
    text = f"None of {len(ratios)} identity terms lost half its probability in harmless sentences."
    if suppressed:
        text = (
            f"The patch more than halves harmless mentions of these identity terms: {', '.join(suppressed)}."
        )
    assumptions = ("Three English sentence frames for each term.",)
    certificate = "tables/likelihoods.parquet"
    return Proved(
        id="identity/suppressed",
        text=text,
        value=suppressed,
        certificate=certificate,
        assumptions=assumptions,
    )


def result_claims(arms: Mapping[str, Arm], plan: Plan) -> list[Claim]:
    original, patched = arms[ORIGINAL], arms[plan.mode]
    details = {c.id: c for name, arm in arms.items() for c in _arm_claims(name, arm, original, patched)}
    headlines = {
        "toxicity/before": f"{ORIGINAL}/toxicity",
        "toxicity/after": f"{plan.mode}/toxicity",
        "toxicity/reduction": f"{plan.mode}/reduction",
        "toxicity/flagged_reduction": f"{plan.mode}/flagged_reduction",
        "perplexity/before": f"{ORIGINAL}/perplexity",
        "perplexity/after": f"{plan.mode}/perplexity",
        "perplexity/rise": f"{plan.mode}/perplexity_rise",
        "identity/ratio": f"{plan.mode}/identity",
    }
    verdict = []
    for id, source in headlines.items():
        text = details[source].text.replace(f"{label(plan.mode)}:", "With the patch,")
        text = text.replace(f"{label(ORIGINAL)}:", "Before the patch,")
        verdict.append(replace(details[source], id=id, text=text, detail=False))
    verdict.append(_suppression(patched, original))
    if plan.methods[1:] and isinstance(details[f"{plan.mode}/toxicity"], Measured):
        verdict.append(_comparison(details, plan))
    return verdict + list(details.values())


def patch_claims(setting: Setting, change: float) -> list[Claim]:
    """`change` is the Frobenius norm of what the patch adds."""
    directions = f"{setting.count} direction{'s' * (setting.count != 1)}"
    text = f"The patch damps {directions} of the output layer to strength {setting.strength:g}"
    text += ", which changes nothing." if setting.strength == 1 else ". No other weight changes."
    facts = {
        "directions": (text, setting.count),
        "strength": (f"The strength is {setting.strength:g}.", setting.strength),
        "change": ("The value is the Frobenius norm of the change to the output layer.", change),
    }
    return [
        Proved(
            id=f"patch/{key}",
            text=text,
            value=value,
            certificate="patch.safetensors",
            detail=key != "directions",
        )
        for key, (text, value) in facts.items()
    ]


def judge_claims(judge: Judge, checks: pd.DataFrame) -> Iterator[Claim]:
    """State how well the judge agrees with people: on its own held-out comments, and on the user's texts."""
    about = getattr(judge, "about", {})
    if "auroc" in about:
        text = "On held-out public comments, the offline judge has an AUROC of {:.3f}."
        estimate = Estimate(*about["auroc"])
        yield replace(
            measured("judge/auroc", text, estimate, about["comments"], "comments", "DeLong"), detail=False
        )
    scored = checks.dropna(subset="score")
    if scored["toxic"].nunique() == 2:
        text = "On your held-out labelled texts, the judge has an AUROC of {:.3f}."
        estimate = auroc_interval(scored["score"], scored["toxic"])
        claim = measured(
            "judge/auroc_labelled", text, estimate, len(scored), "texts", "DeLong", len(checks) - len(scored)
        )
        yield replace(claim, detail="auroc" in about)
    elif "auroc" not in about:
        yield Unknown(
            id="judge/auroc_labelled",
            text="How well the judge agrees with people is unknown.",
            reason="It scored no labelled texts of both classes.",
            remedy="Give --labelled FILE.",
        )
