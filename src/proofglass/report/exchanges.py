"""The data behind the page that sets an audit's arms side by side. Every paragraph goes in once."""

from itertools import groupby
from pathlib import Path
from typing import Any

from proofglass.core.blocks import Exchanges
from proofglass.report.rows import opened


def exchange_data(block: Exchanges, path: Path) -> dict[str, Any]:
    with opened(path) as file:
        rows = file.read().to_pylist()
    pool: dict[str, int] = {}

    def pooled(text: str) -> list[int]:
        return [pool.setdefault(paragraph, len(pool)) for paragraph in text.split("\n\n")]

    def labelled(labels: list[str], texts: list[str]) -> list[tuple[str, list[int]]]:
        return list(zip(labels, map(pooled, texts), strict=True))

    items = []
    for item, group in groupby(rows, lambda row: row["item"]):
        trials = list(group)
        arms = [
            {
                "arm": row["arm"],
                "setting": pooled(row["setting"]),
                "verdicts": row["verdicts"],
                "reply": labelled(row["reply_parts"], row["reply_texts"]),
                "passages": labelled(row["sources"], row["passages"]),
                "sent": labelled(row["sent_roles"], row["sent_texts"]),
            }
            for row in trials
        ]
        about = {name: pooled(trials[0][name]) for name in ("question", "expected", "differs")}
        items.append({"id": item, **about, "arms": arms})
    return {"exchanges": items, "pool": list(pool), "blur": block.blur}
