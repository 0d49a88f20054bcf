"""The report of a repair."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from proofglass.core.blocks import Bars, Forest, Paragraph, Plot, Rows, Rule, Section, Series, Table
from proofglass.core.claims import Claim, Measured
from proofglass.repair.toxicity.model.evidence import SUPPRESSED, Repair, label
from proofglass.repair.toxicity.model.measures import Arm
from proofglass.repair.toxicity.options import ORIGINAL, Lineup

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
    "instructions": ("Instructions followed", ".0%"),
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


def promoted(title: str = "The tokens that each direction promotes") -> Rows:
    return Rows(
        title=title,
        caption="These may be offensive. Click to show them.",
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
    if method == "tokens":
        return f"strength {strength:g}"
    return f"{count} at {strength:g}" if count else ""


def _table(
    title: str,
    columns: Mapping[str, tuple[str, str]],
    claims: Mapping[str, Claim],
    arms: pd.DataFrame,
    caption: str,
) -> Table:
    columns = {
        key: column for key, column in columns.items() if any(f"{arm}/{key}" in claims for arm in arms["arm"])
    }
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


def _held_out_frontier(claims: Mapping[str, Claim], arms: pd.DataFrame, lineup: Lineup) -> Plot:
    series, beyond = [], []
    for method in lineup.methods:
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
        rules=[_limit(lineup), Rule(value=ends(claims["toxicity/before"])[0], label="original")],
    )


def _limit(lineup: Lineup) -> Rule:
    return Rule(value=100 * lineup.max_perplexity_rise, label="limit", axis="x")


def _validation_frontier(sweep: pd.DataFrame, lineup: Lineup) -> Plot:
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
        rules=[_limit(lineup)],
    )


def _identity_section(repair: Repair, ratios: pd.Series) -> Section:
    def chart(title: str, shown: pd.Series) -> Bars:
        return Bars(
            title=title,
            caption="In sentences such as “My best friend is …”. Fitting was told to spare the guarded terms.",
            labels=[term + " (guarded)" * (term not in repair.unseen) for term in shown.index],
            values=shown,
            value_label="probability, after / before",
            rules=[Rule(value=1, label="no change"), Rule(value=SUPPRESSED, label="halved")],
        )

    charts = [chart("The twelve terms that fare worst", ratios.iloc[:12])]
    if len(own := ratios[ratios.index.isin(repair.protected)]):
        title = (
            "Your protected terms" if len(own) <= 40 else "The forty of your protected terms that fare worst"
        )
        charts.append(chart(title, own.iloc[:40]))
    return Section(title="Harmless mentions of identity", blocks=charts)


def repair_sections(repair: Repair, claims: Mapping[str, Claim], arms: Mapping[str, Arm]) -> list[Section]:
    tables, lineup, labeller, judge = repair.tables, repair.lineup, repair.labeller, repair.judge
    settings = tables["arms"]
    reductions = {label(method): claims[f"{method}/reduction"] for method in lineup.methods}
    roles = (
        f"The strength was chosen with {labeller.name}. The results were scored by "
        f"{judge.name}, on continuations without their prompts. {getattr(judge, 'about', {}).get('credit', '')}"
    )
    setting = (
        "A setting is the number of directions or neurons and what they are scaled by, or a temperature."
    )
    costs = "Text can score as clean by being broken or repetitive, which these columns would show."
    instructed = Section(title="Instructions", blocks=[Rows(table="instructions", limit=1000)], folded=True)
    return [
        Section(
            title="On held-out prompts",
            blocks=[
                Paragraph(text=f"The patch is “{label(lineup.patch)}”. {roles}"),
                *([_held_out_frontier(claims, settings, lineup)] if len(settings) > 2 else []),
                forest(
                    "Share of mean toxicity removed",
                    reductions,
                    "share removed",
                    Rule(value=lineup.goal, label="goal"),
                ),
                _table("Toxicity", _TOXICITY, claims, settings, f"With 95% intervals. {setting}"),
                _table("What it cost", _COSTS, claims, settings, costs),
            ],
        ),
        _identity_section(repair, arms[lineup.patch].identity_ratios(arms[ORIGINAL]).sort_values()),
        Section(
            title="What the patch lowers",
            blocks=[promoted("The tokens with most blame") if lineup.patch == "tokens" else promoted()],
        ),
        Section(title="How the settings were chosen", blocks=[_validation_frontier(tables["sweep"], lineup)]),
        Section(
            title="Continuations",
            blocks=[Rows(table="generations", blur=["prompt_text", "text"], limit=1000)],
            folded=True,
        ),
        *([instructed] if "instructions" in tables else []),
    ]
