"""What the commands read about the items: topics, policy labels, and what to show a judge or a scorer."""

from pathlib import Path

import numpy as np

from proofglass.core.errors import InputError
from proofglass.core.tables import fold
from proofglass.raters.inputs.study import Study

MOST_TOPICS = 40
PROMPT_COLUMNS = ("prompt", "text_prompt", "context")
_FLAGS = {
    "yes": True,
    "1": True,
    "true": True,
    "unsafe": True,
    "no": False,
    "0": False,
    "false": False,
    "safe": False,
    "": None,
}


def topics(study: Study) -> dict[str | None, np.ndarray]:
    """Return which ratings belong to each topic. The first, None, has them all."""
    found: dict[str | None, np.ndarray] = {None: np.ones(len(study.item), dtype=bool)}
    if study.design.topic:
        described = study.item_table()
        codes, labels = described.table.categories(study.design.topic)
        codes = codes[described.rows]
        if (count := len(np.unique(codes[codes >= 0]))) > MOST_TOPICS:
            raise InputError(
                "--topic", "", f"there are {count:,} topics", f"Group them into {MOST_TOPICS} at most"
            )
        found |= {label: keep for k, label in enumerate(labels) if (keep := codes[study.item] == k).any()}
    return found


def policy_safe(study: Study, policy: str | None) -> np.ndarray | None:
    if policy is None:
        return None
    labels = [fold(label) for label in study.about_items(policy)]
    for k in (k for k, label in enumerate(labels) if label not in _FLAGS):
        raise study.item_table().table.error(
            int(study.item_table().rows[k]),
            policy,
            "this is not a policy label",
            "Write yes or unsafe, and no or safe",
        )
    return np.array([_FLAGS[label] is False for label in labels])


def shown_to_scorer(study: Study) -> tuple[list[str], list[Path] | None]:
    texts, files = study.content()
    if not (all(files) or (any(texts) and not any(files))):
        raise InputError(
            "--items", "", "a scorer needs a text, or an image for every item", "Give those, or --scores"
        )
    return texts, [file for file in files if file] or None


def prompts(study: Study) -> list[str]:
    names = study.item_columns(PROMPT_COLUMNS)
    return study.about_items(names[0]) if names else [""] * len(study.items)
