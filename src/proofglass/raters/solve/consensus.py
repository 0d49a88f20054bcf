"""Each item's label by all its raters and by each group, with what a far larger pool of such raters could give."""

import numpy as np
import pyarrow as pa
from scipy import stats

from proofglass.core.intervals import exact_interval
from proofglass.raters.inputs.study import Study

_RISK = 0.05


def consensus(study: Study) -> pa.Table:
    return _labels(study, np.ones(len(study.raters), dtype=bool), 1)


def group_consensus(study: Study) -> pa.Table | None:
    """A group's label is given only where enough of it rated the item to hide each rater."""
    tables = []
    for name, members in study.groups.items():
        table = _labels(study, members, study.design.min_group)
        tables.append(table.add_column(1, "group", pa.repeat(name, len(table))))
    return pa.concat_tables(tables) if any(map(len, tables)) else None


def _labels(study: Study, members: np.ndarray, least: int) -> pa.Table:
    keep = members[study.rater]
    keep &= np.bincount(study.item[keep], minlength=len(study.items))[study.item] >= least
    items, item, size = np.unique(study.item[keep], return_inverse=True, return_counts=True)
    find = _most_common if study.level == "nominal" else _median
    label, could_be, is_settled, choices = find(study, item, study.value[keep], size)
    columns = {
        "item": pa.array([study.items[k] for k in items], pa.string()),
        "raters": size,
        "label": pa.array(map(study.scale.name, label), pa.string()),
        "could_be": pa.array(could_be, pa.string()),
        "settled": is_settled,
        # The label was picked for its votes, so its share's interval allows for the others that could have been.
        **_shares("share", item, study.value[keep] == label[item], 1 - _RISK / max(choices / 2, 1)),
    }
    if study.harmful is not None:
        columns |= _shares("harmful", item, study.harmful[keep], 1 - _RISK)
    return pa.table(columns)


_Found = tuple[np.ndarray, list[str], np.ndarray, int]
"""The labels, what else each could be, whether that is nothing, and among how many answers they were picked."""


def _most_common(study: Study, item: np.ndarray, value: np.ndarray, size: np.ndarray) -> _Found:
    """An answer is ruled out if the most common one beats it in a sign test. A tie goes to the first on the scale."""
    answers = np.unique(study.value)
    counts = np.zeros((len(size), len(answers)), dtype=int)
    np.add.at(counts, (item, np.searchsorted(answers, value)), 1)
    most = counts.max(axis=1, keepdims=True)
    remains = stats.binom.cdf(counts, counts + most, 0.5) > _RISK / max(len(answers) - 1, 2)
    names = np.array([study.scale.name(answer) for answer in answers], dtype=object)
    could_be = [" or ".join(names[own]) for own in remains]
    # An answer that nobody gave anywhere must be ruled out too.
    is_settled = (remains.sum(axis=1) == 1) & (0.5**size <= _RISK / 2)
    return answers[counts.argmax(axis=1)], could_be, is_settled, len(answers)


def _median(study: Study, item: np.ndarray, value: np.ndarray, size: np.ndarray) -> _Found:
    """The lower median is harmful just when most ratings are. Its interval is between two of the sorted ratings."""
    ordered, starts = value[np.lexsort((value, item))], size.cumsum() - size
    beyond = stats.binom.ppf(_RISK / 2, size, 0.5).astype(int)
    inward = np.maximum(beyond - 1, 0)
    low = np.where(beyond > 0, ordered[starts + inward], study.value.min())
    high = np.where(beyond > 0, ordered[starts + size - 1 - inward], study.value.max())
    name = study.scale.name
    could_be = [name(a) if a == b else f"{name(a)} to {name(b)}" for a, b in zip(low, high, strict=True)]
    return ordered[starts + (size - 1) // 2], could_be, (low == high) & (beyond > 0), 3


def _shares(name: str, item: np.ndarray, hit: np.ndarray, level: float) -> dict[str, np.ndarray]:
    hits, size = np.bincount(item, hit), np.bincount(item)
    distinct, like = np.unique(np.column_stack([hits, size]), axis=0, return_inverse=True)
    ends = np.array([exact_interval(*case, level=level) for case in distinct]).reshape(-1, 2)[like.ravel()]
    return {name: hits / size, f"{name}_low": ends[:, 0], f"{name}_high": ends[:, 1]}
