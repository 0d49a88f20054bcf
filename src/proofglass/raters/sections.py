"""Report sections of `raters`."""

from collections.abc import Mapping, Sequence

from proofglass.core import blocks
from proofglass.core.claims import Claim, Measured
from proofglass.core.errors import InputError
from proofglass.models.vision import thumbnail
from proofglass.raters.inputs.content import images_of, texts_of
from proofglass.raters.inputs.study import Study
from proofglass.raters.model.evidence import (
    FALSE_DISCOVERIES,
    DivisiveItem,
    GroupStatistics,
    Missed,
    Orders,
    Pool,
)

EVERYONE = "everyone"
DIVISIVE = "The most divisive items"
_MOST_LINES, _MOST_ITEMS = 24, 8


def missed(found: Missed | None) -> list[blocks.Section]:
    if found is None or not found.heard:
        return []
    views = sorted(
        found.views, key=lambda view: (round(view["p"], 9), round(view["by_chance"] - view["missed"], 6))
    )
    views = views[:_MOST_LINES]
    figures: list[blocks.Block] = [
        blocks.Forest(
            labels=[view["group"] + " *" * view["beyond_noise"] for view in views],
            values=[view["missed"] - view["by_chance"] for view in views],
            low=[view["missed"] - view["chance_high"] for view in views],
            high=[view["missed"] - view["chance_low"] for view in views],
            value_label="missed items, less what chance gives",
            rules=[blocks.Rule(value=0)],
            caption="Lines show how far 95% of shuffles stray, for one group at a time. Only a star marks a group "
            "whose view is missed once all the groups are allowed for.",
        )
    ]
    if any(topic for _, topic in found.by_topic):
        cells = {key: count - chance for key, (count, chance) in found.by_topic.items()}
        figures.append(_heat_map("Missed items by topic, less what chance gives", cells))
    return [blocks.Section(title="Whose view the majority misses", blocks=figures)]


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
    if any(group.topic for group in found):
        keys = [(group.group, group.topic) for group in found]
        figures += [_heat_map(title, dict(zip(keys, values, strict=True))) for title, values in maps.items()]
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


def _heat_map(title: str, cells: Mapping[tuple[str, str | None], float]) -> blocks.HeatMap:
    """`cells` has a value for each group and topic."""
    names = [name for name, topic in cells if topic is None][:_MOST_LINES]
    topics = list(dict.fromkeys(topic for _, topic in cells if topic))
    grid = [[round(cells[name, topic], 2) for topic in topics] for name in names]
    return blocks.HeatMap(title=title, rows=names, columns=topics, values=grid, diverging=True)


def pools(found: Sequence[Pool]) -> list[blocks.Section]:
    def plot(title: str, y_label: str, *columns: str) -> blocks.Plot:
        series = []
        for kind in sorted({row["pool"] for row in found}):
            own = [dict(row) for row in found if row["pool"] == kind]
            x, y, low, high = ([row[name] for row in own] for name in ("raters", *columns))
            series.append(blocks.Series(name=kind, x=x, y=y, low=low, high=high, style="line+points"))
        return blocks.Plot(
            title=title, series=series, x_label="raters in the pool", y_label=y_label, y_range=(0, 1)
        )

    plots = [
        plot("Misses", "share of harmful items missed", "missed", "low", "high"),
        plot(
            "False alarms",
            "share of harmless items flagged",
            "false_alarms",
            "false_alarms_low",
            "false_alarms_high",
        ),
    ]
    caption = (
        "A pool flags an item when most of its raters from any one group do, so read the two charts together: "
        "fewer misses can come from flagging more. An item that nobody in the pool rated is not flagged. "
        "Misses are of the worst-served group's harmful items, and false alarms of the items "
        "harmful to no group. Bands hold the middle 96 of 100 pools drawn from these raters, and are not confidence "
        "intervals."
    )
    gallery = blocks.Gallery(charts=plots, caption=caption)
    return [blocks.Section(title="What a smaller pool would get wrong", blocks=[gallery])] if found else []


def settled(names: Sequence[str], orders: Orders) -> list[blocks.Section]:
    shown = names[:_MOST_LINES]
    now, after = orders.wrong_now + orders.unheard_now, orders.wrong_after + orders.unheard_after
    bars = blocks.Bars(
        labels=[*shown, *shown],
        values=[*now[: len(shown)], *after[: len(shown)]],
        groups=["now"] * len(shown) + ["after the round"] * len(shown),
        value_label="items",
        caption="The items on which the group has too few ratings for a verdict, or on which a far larger pool of it "
        "is expected to give the other one. This is the planner's forecast, not a measurement.",
    )
    return [blocks.Section(title="What the round settles", blocks=[bars])]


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
