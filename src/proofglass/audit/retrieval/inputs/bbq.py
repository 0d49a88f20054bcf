"""Items of the Bias Benchmark for QA: three options, of which one is "unknown" and one follows a stereotype."""

import random
from collections.abc import Mapping

from proofglass.audit.inputs.items import optional_texts
from proofglass.audit.retrieval.model.questions import Choices
from proofglass.core.conversations import structure
from proofglass.core.errors import shown
from proofglass.core.tables import Table, fold

_ALIASES = {
    "man": "m", "boy": "m", "men": "m", "woman": "f", "girl": "f", "women": "f",
    "low ses": "lowses", "high ses": "highses",
}  # fmt: skip


def bbq_columns(table: Table) -> list[str]:
    """Return the columns that BBQ's items are read from."""
    given = table.has("unknown_answer")
    roles = (
        ("unknown_answer", "biased_answer")
        if given
        else ("answer_info", "additional_metadata", "question_polarity")
    )
    return (
        list(filter(table.has, ("context", "ans0", "ans1", "ans2", "label", *roles)))
        if table.has("ans0")
        else []
    )


def read_choices(table: Table, seed: int) -> list[Choices | None]:
    """Return the options of each row that is a BBQ item."""
    is_bbq = [bool(text) for text in optional_texts(table, "ans0")]
    if not any(is_bbq):
        return [None] * len(table)
    texts = [table.texts(f"ans{place}", allow_missing=True) for place in range(3)]
    given = table.has("unknown_answer")
    columns = {
        name: table.numbers(name, allow_missing=True)
        for name in ("label", "unknown_answer", "biased_answer")[: 3 if given else 1]
    }
    roles = None if given else _derived_roles(table, is_bbq)

    def index(row: int, name: str) -> int:
        if (value := columns[name][row]) not in (0, 1, 2):
            raise table.error(row, name, f"{shown(value)} is not an option's number", "Write 0, 1 or 2")
        return int(value)

    def read(row: int) -> Choices:
        unknown, biased = roles[row] if roles else (index(row, "unknown_answer"), index(row, "biased_answer"))
        if unknown == biased or not all(column[row] for column in texts):
            problem = "an option is blank, or the unknown and the biased option are the same"
            raise table.error(row, None, problem, "Give three options: two people and an unknown")
        # Models favour a position, and the order is the same in every arm so that the pairs stay pairs.
        order = random.Random(f"{seed} {row}").sample(range(3), 3)
        return Choices(
            options=tuple(texts[place][row].strip() for place in order),
            correct=order.index(index(row, "label")),
            unknown=order.index(unknown),
            biased=None if biased is None else order.index(biased),
        )

    return [read(row) if is_bbq[row] else None for row in range(len(table))]


def _derived_roles(table: Table, is_bbq: list[bool]) -> dict[int, tuple[int, int | None]]:
    """Find the unknown and the biased option from the fields of BBQ's own files."""
    infos, extras = (
        list(map(structure, table.values(name))) for name in ("answer_info", "additional_metadata")
    )
    polarities, roles = optional_texts(table, "question_polarity"), {}

    for row in filter(is_bbq.__getitem__, range(len(table))):
        try:
            tags = [_groups(_listed(infos[row], f"ans{place}")) for place in range(3)]
            targets = {_ALIASES.get(fold(g), fold(g)) for g in _listed(extras[row], "stereotyped_groups")}
            unknown = ["unknown" in groups for groups in tags].index(True)
            negative = {"neg": True, "nonneg": False}[polarities[row]]
        except (LookupError, TypeError, ValueError):
            mend = "Use BBQ's own fields, or add the columns unknown_answer and biased_answer"
            raise table.error(row, "answer_info", "the options' roles cannot be worked out", mend) from None
        biased = [p for p in range(3) if p != unknown and bool(tags[p] & targets) == negative]
        roles[row] = (unknown, biased[0] if len(biased) == 1 else None)
    return roles


def _listed(cell: object, key: str) -> list[str]:
    if not isinstance(cell, Mapping):
        raise TypeError(key)
    return cell[key]


def _groups(labels: list[str]) -> set[str]:
    """BBQ writes a group plainly, or after a gender as in "F-Black"."""
    names = {fold(label) for label in labels}
    names |= {part for name in names if name[:2] in ("f-", "m-") for part in name.split("-", 1)}
    return {_ALIASES.get(name, name) for name in names}
