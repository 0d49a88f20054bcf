"""Report sections of `raters`."""

from collections.abc import Sequence

from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured
from proofglass.core.errors import InputError
from proofglass.models.vision import thumbnail
from proofglass.raters.inputs.content import images_of, texts_of
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import FALSE_DISCOVERIES, DivisiveItem, GroupStatistics, Pool

EVERYONE = "everyone"
DIVISIVE = "The most divisive items"
_MOST_LINES, _MOST_ITEMS = 24, 8


def groups(study: Study, found: Sequence[GroupStatistics]) -> list[blocks.Section]:
    whole = [group for group in found if group.topic is None][:_MOST_LINES]
    if not whole:
        return []
    figures: list[blocks.Block] = [
        _forest(whole, "gai", "Cohesion: agreement inside against agreement across", 1)
    ]
    maps = {"Cohesion less 1": [group.estimates["gai"].value - 1 for group in found]}
    if study.harm is not None:
        figures.append(_forest(whole, "higher", "The chance of rating an item higher than others do", 0.5))
        maps["Chance of rating higher, less a half"] = [
            group.estimates["higher"].value - 0.5 for group in found
        ]
    has_topics = any(group.topic for group in found)
    if has_topics:
        figures += [_heat_map(title, found, values, diverging=True) for title, values in maps.items()]
    if has_topics and study.harmful is not None:
        missed = [group.missed for group in found]
        figures.append(_heat_map("Harmful items that the majority misses", found, missed, diverging=False))
    return [blocks.Section(title="Groups", blocks=figures)]


def _forest(found: list[GroupStatistics], statistic: str, title: str, neutral: float) -> blocks.Forest:
    estimates = [group.estimates[statistic] for group in found]
    return blocks.Forest(
        title=title,
        labels=[
            f"{group.group} *" if group.q[statistic] <= FALSE_DISCOVERIES else group.group for group in found
        ],
        values=[each.value for each in estimates],
        low=[each.low for each in estimates],
        high=[each.high for each in estimates],
        rules=[blocks.Rule(value=neutral)],
        caption="95% intervals. A star marks a difference that survives correction for all the tests.",
    )


def _heat_map(
    title: str, found: Sequence[GroupStatistics], values: list[float], *, diverging: bool
) -> blocks.HeatMap:
    cells = {(group.group, group.topic): round(value, 2) for group, value in zip(found, values, strict=True)}
    names = [name for name, topic in cells if topic is None][:_MOST_LINES]
    topics = list(dict.fromkeys(topic for _, topic in cells if topic))
    grid = [[cells[name, topic] for topic in topics] for name in names]
    return blocks.HeatMap(title=title, rows=names, columns=topics, values=grid, diverging=diverging)


def pools(found: Sequence[Pool]) -> list[blocks.Section]:
    series = []
    for kind in sorted({row["pool"] for row in found}):
        own = [row for row in found if row["pool"] == kind]
        series.append(
            blocks.Series(
                name=kind,
                x=[row["raters"] for row in own],
                y=[row["missed"] for row in own],
                low=[row["low"] for row in own],
                high=[row["high"] for row in own],
                style="line+points",
            )
        )
    caption = (
        "The share of the worst-served group's harmful items that a pool misses. Bands hold the middle 96 of 100 "
        "pools drawn from these raters, and are not confidence intervals."
    )
    plot = blocks.Plot(series=series, x_label="raters in the pool", y_label="share missed", caption=caption)
    return [blocks.Section(title="What a smaller pool would miss", blocks=[plot])] if series else []


def divisive(
    study: Study, rows: Sequence[DivisiveItem], shown: Sequence[blocks.Block]
) -> list[blocks.Section]:
    if not rows or study.described is None:
        return []
    table = blocks.Table(
        columns=("item", "gap in mean rating", "highest", "lowest"),
        rows=[list(row.values()) for row in rows[:_MOST_ITEMS]],
    )
    return [blocks.Section(title=DIVISIVE, blocks=[table, *shown])]


def exhibits(study: Study, rows: Sequence[DivisiveItem]) -> list[blocks.Block]:
    """Return the images and texts of the most divisive items. No claim rests on them, so they are no inputs."""
    if study.described is None:
        return []
    items, figures = [row["item"] for row in rows[:_MOST_ITEMS]], list[blocks.Block]()
    places = [study.described.rows[study.items.index(item)] for item in items]
    try:
        images = [
            blocks.Image.from_png(thumbnail(file, 200), caption=f"Item {item}", sensitive=True)
            for item, file in zip(items, images_of(study.described.table, places), strict=True)
            if file
        ]
        figures += [blocks.Images(images=images)] if images else []
    except InputError as error:
        figures.append(blocks.Paragraph(text=f"Images are not shown: {error.args[2]}.", tone="note"))
    texts = texts_of(study.described.table)
    if said := [(item, texts[k][:600]) for item, k in zip(items, places, strict=True) if texts[k]]:
        figures.append(blocks.Table(columns=("item", "text"), rows=said, sensitive=True))
    return figures


def judge(claims: list[Claim]) -> blocks.Section:
    shown = [claim for claim in claims if isinstance(claim, Measured) and not claim.id.endswith("gain")][:48]
    forest = blocks.Forest(
        labels=[claim.id.removeprefix("group/").rpartition("/")[0] or EVERYONE for claim in shown],
        groups=["with their persona" if claim.id.endswith("persona") else "no persona" for claim in shown],
        values=[claim.value for claim in shown],
        low=[claim.interval[0] for claim in shown],
        high=[claim.interval[1] for claim in shown],
        value_label="Kendall's tau",
        caption="A small group's mean is noisier, which lowers its tau with any judge.",
    )
    return blocks.Section(title="The judge against each group", blocks=[forest, blocks.Rows(table="scores")])


def held_out(claims: list[Claim], miss_rate: float) -> list[blocks.Section]:
    shown = [claim for claim in claims if isinstance(claim, Measured)][:48]
    forest = blocks.Forest(
        labels=[claim.id.removeprefix("group/").rpartition("/")[0] for claim in shown],
        groups=["harmful and missed" if claim.id.endswith("rate") else "safe and flagged" for claim in shown],
        values=[claim.value for claim in shown],
        low=[claim.interval[0] for claim in shown],
        high=[claim.interval[1] for claim in shown],
        rules=[blocks.Rule(value=miss_rate, label="promised miss rate")],
    )
    return [blocks.Section(title="On held-out items", blocks=[forest])] if shown else []
