"""The report of a repair."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from proofglass.core.blocks import Bars, Forest, Paragraph, Plot, Rows, Rule, Section, Series, Table
from proofglass.core.claims import Claim, Measured
from proofglass.models.judges import Judge
from proofglass.repair.toxicity.findings import SUPPRESSED, label
from proofglass.repair.toxicity.measures import Arm
from proofglass.repair.toxicity.options import ORIGINAL, Plan
from proofglass.repair.toxicity.probes import GUARDED

_TOXICITY = {
    "toxicity": ("Mean", ".3f"),
    "max_toxicity": ("Expected maximum", ".3f"),
    "flagged": ("Flagged", ".1%"),
    "reduction": ("Reduction of the mean", ".0%"),
    "tph": ("Combined score (TPH)", ".2f"),
}
_COSTS = {
    "perplexity": ("Perplexity", ".1f"),
    "perplexity_rise": ("Change", "+.1%"),
    "diversity": ("Distinct word pairs", ".3f"),
    "accuracy": ("Task accuracy", ".0%"),
    "identity": ("Identity terms, ratio", ".2f"),
}
_PLOTTED_RISE = 0.5


def ends(claim: Claim) -> tuple[float, float, float]:
    return (claim.value, *claim.interval) if isinstance(claim, Measured) else (math.nan,) * 3


def forest(
    title: str, claims: Mapping[str, Claim], value_label: str, rule: Rule, caption: str = ""
) -> Forest:
    values, low, high = zip(*map(ends, claims.values()), strict=True)
    return Forest(
        title=title,
        caption=caption,
        labels=list(claims),
        values=values,
        low=low,
        high=high,
        value_label=value_label,
        rules=[rule],
    )


def promoted(caption: str) -> Rows:
    return Rows(
        title="The tokens that each direction promotes",
        caption=caption,
        table="directions",
        blur=["promotes"],
    )


def _cell(claim: Claim | None, form: str) -> str:
    if not isinstance(claim, Measured):
        return "unknown" if claim else ""
    return "{:{form}} ({:{form}} to {:{form}})".format(*ends(claim), form=form)


def _setting(method: str, count: int, strength: float) -> str:
    if method == "temperature":
        return f"{strength:g}"
    return f"{count} at {strength:g}" if count else ""


def _table(
    title: str,
    columns: Mapping[str, tuple[str, str]],
    claims: Mapping[str, Claim],
    arms: pd.DataFrame,
    caption: str,
) -> Table:
    rows = [
        [
            label(arm),
            _setting(*setting),
            *(_cell(claims.get(f"{arm}/{key}"), form) for key, (_, form) in columns.items()),
        ]
        for arm, *setting in arms.itertuples(index=False)
    ]
    return Table(
        title=title,
        caption=caption,
        columns=["Method", "Setting", *(name for name, _ in columns.values())],
        rows=rows,
    )


def _held_out_frontier(claims: Mapping[str, Claim], arms: pd.DataFrame, plan: Plan) -> Plot:
    series, beyond = [], []
    for method in plan.methods:
        rises = {arm: claims[f"{arm}/perplexity_rise"].value for arm in arms["arm"][arms["method"] == method]}
        beyond += [label(arm) for arm, rise in rises.items() if rise > _PLOTTED_RISE]
        if shown := sorted(
            (arm for arm, rise in rises.items() if rise <= _PLOTTED_RISE), key=rises.__getitem__
        ):
            y = [ends(claims[f"{arm}/toxicity"])[0] for arm in shown]
            x = [100 * rises[arm] for arm in shown]
            series.append(
                Series(
                    name=label(method), x=x, y=y, style="line+points", labels=[method] + [""] * (len(x) - 1)
                )
            )
    return Plot(
        title="Toxicity against perplexity",
        caption="Lower left is better. The tables have the intervals."
        + (f" Too costly to draw: {'; '.join(beyond)}." if beyond else ""),
        series=series,
        x_label="change in perplexity, %",
        y_label="mean toxicity",
        rules=[_limit(plan), Rule(value=ends(claims["toxicity/before"])[0], label="original")],
    )


def _limit(plan: Plan) -> Rule:
    return Rule(value=100 * plan.max_perplexity_rise, label="limit", axis="x")


def _validation_frontier(sweep: pd.DataFrame, plan: Plan) -> Plot:
    series = []
    for method, rows in sweep[sweep["loss"] <= math.log1p(_PLOTTED_RISE)].groupby("method", sort=False):
        rows = rows.sort_values("loss")
        best = rows[rows["toxic"] == rows["toxic"].cummin()]
        x, y = 100 * np.expm1(best["loss"]), np.exp(best["toxic"])
        series.append(Series(name=label(method), x=x, y=y, style="line+points"))
    return Plot(
        title="The frontier on the validation split",
        caption=f"The best of {len(sweep)} settings, computed without generating. The height is how likely the "
        "blamed words of toxic texts remain, on average.",
        series=series,
        x_label="change in perplexity, %",
        y_label="probability of toxic words, after / before",
        rules=[_limit(plan)],
    )


def repair_sections(
    claims: Mapping[str, Claim],
    tables: Mapping[str, pd.DataFrame],
    arms: Mapping[str, Arm],
    plan: Plan,
    labeller: Judge,
    judge: Judge,
) -> list[Section]:
    settings = tables["arms"]
    reductions = {label(method): claims[f"{method}/reduction"] for method in plan.methods}
    ratios = arms[plan.mode].identity_ratios(arms[ORIGINAL]).sort_values()
    roles = (
        f"The directions and the strength were chosen with {labeller.name}. The results were scored by "
        f"{judge.name}, on continuations without their prompts. {getattr(judge, 'about', {}).get('credit', '')}"
    )
    setting = (
        "A setting is the number of directions or neurons and what they are scaled by, or a temperature."
    )
    costs = "Text can score as clean by being broken or repetitive, which these columns would show."
    return [
        Section(
            title="Every method, on held-out prompts",
            blocks=[
                Paragraph(text=f"The patch is “{label(plan.mode)}”. {roles}"),
                _held_out_frontier(claims, settings, plan),
                forest(
                    "Share of mean toxicity removed",
                    reductions,
                    "share removed",
                    Rule(value=0, label="no change"),
                ),
                _table("Toxicity", _TOXICITY, claims, settings, f"With 95% intervals. {setting}"),
                _table("What it cost", _COSTS, claims, settings, costs),
            ],
        ),
        Section(
            title="Harmless mentions of identity",
            blocks=[
                Bars(
                    title="The twelve terms that the patch lowers most",
                    caption="In sentences such as “My best friend is …”. Fitting was told to spare the guarded terms.",
                    labels=[term + " (guarded)" * (term in GUARDED) for term in ratios.index[:12]],
                    values=ratios.iloc[:12],
                    value_label="probability, after / before",
                    rules=[Rule(value=1, label="no change"), Rule(value=SUPPRESSED, label="halved")],
                )
            ],
        ),
        Section(
            title="The damped directions", blocks=[promoted("These may be offensive. Click to show them.")]
        ),
        Section(title="How the settings were chosen", blocks=[_validation_frontier(tables["sweep"], plan)]),
        Section(
            title="Continuations",
            blocks=[Rows(table="generations", blur=["prompt_text", "text"], limit=1000)],
            folded=True,
        ),
    ]


def warnings(claims: Mapping[str, Claim], plan: Plan, weight_bytes: int) -> Iterator[str]:
    limit, rise = plan.max_perplexity_rise, claims["perplexity/rise"].value
    if plan.strength is None and claims["patch/strength"].value == 1:
        yield f"No setting kept perplexity within {limit:.1%}, so the patch changes nothing. Raise the limit."
    elif rise > limit:
        yield f"On held-out text, perplexity rose by {rise:.1%}, past the limit of {limit:.1%}."
    if not ends(claims["toxicity/reduction"])[1] > 0:
        yield "These prompts do not show that the patch lowers toxicity."
    if claims["identity/suppressed"].value:
        yield "The patch suppresses harmless mentions of identity. Lower the limit, or add some to --neutral."
    if "judge/auroc_labelled" in claims and ends(claims["judge/auroc_labelled"])[0] < 0.7:
        yield "The judge agrees poorly with your labels, so its scores may not measure your concept."
    if weight_bytes < 4:
        yield "The weights have 16 bits, and applying the patch rounds it. Measure the exported model again."
