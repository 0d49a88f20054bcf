"""What the name of a column says about it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from proofglass.core.errors import InputError, shown
from proofglass.core.names import fold, loose
from proofglass.core.tables import Table

ITEM = ("item", "item_id", "Input.item", "Input.item_id", "HITId", "DataPoint_ID")
RATER = ("rater", "rater_id", "WorkerId", "annotator", "Participant id", "PROLIFIC_PID")
CONTENT = (
    *("text", "image", "image_url", "filename", "file", "url", "sentence", "content", "tweet", "post"),
    *("reply", "comment", "prompt", "subject", "question"),
)
"""Columns that can stand for an item that has no id."""

_ID = "(?:id|uid|uuid|no|nr|num|number|name|key|idx|index|email)"
_THINGS = "task|example|sample|doc|document|unit|stimulus|instance|case"
_SHOWN = (
    "item|image|img|picture|photo|text|post|comment|tweet|prompt|response|reply|conversation|dialog|dialogue"
    "|sentence|statement|message|video|audio|clip|content|record|pair|data|datapoint|external"
)
_ROLES = (
    "rater|annotator|coder|judge|worker|labell?er|reviewer|evaluator|grader|assessor|observer|performer|turker"
    "|scorer|moderator|expert|tagger|contributor"
)
_PEOPLE = "user|participant|respondent"
_RATINGS = "rating|label|score|annotation|judge?ment|vote|grade|answer|response|choice|value|verdict"

_ITEM_ID = re.compile(rf"(?:{_THINGS}){_ID}?|(?:{_SHOWN}|question){_ID}")
_RATER_IDS = (
    re.compile(rf"(?:{_ROLES}){_ID}?|(?:completed|annotated|rated|labell?ed)by|annotationagent|prolificp?id"),
    re.compile(rf"(?:{_PEOPLE}){_ID}?"),
)
_SLOT = re.compile(
    rf"\b(?:(?P<role>{_ROLES}|{_PEOPLE}|human|person|ann)(?: id)? (?P<mark>\d+|[a-z])"
    r"|(?P<letter>[rawju]) (?P<digits>\d+))\b"
)
_RATING_SLOT = re.compile(rf"(?:{_RATINGS}) (\d+|[a-z])")

_SUMMARIES = frozenset(
    """total totals sum mean average avg median mode majority consensus gold golden truth gt final adjudicated
    adjudicator aggregate aggregated agreement disagreement std stdev stddev variance spread count predicted
    prediction suggestion expected reference mittelwert durchschnitt summe gesamt mehrheit moyenne somme
    majorité promedio suma mayoría""".split()  # noqa: SIM905
)
_BOOKKEEPING = frozenset(
    """text prompt context comment comments note notes remark remarks explanation reason rationale justification
    feedback description title url link filename path transcript history time timestamp date at duration seconds
    secs ms id uuid no nr idx index row confidence status email ip""".split()  # noqa: SIM905
)
_ATTRIBUTES = frozenset(
    """topic category source split lang language model domain dataset batch group type length words tokens year
    image file sentence content name age gender sex ethnicity race religion education country region
    overall resolved agreed combined decision result outcome correct winner votes actual target class""".split()  # noqa: SIM905
)
_ASIDES = re.compile(
    r"(?:is |all |both |raters |abs )?(?:(?:dis)?agrees?|match(?:es)?|same|unanimous|diff(?:erence)?)"
    r"|conflict|delta|range|round|wave|session|phase|trial|order|set|fold|version|condition|block|week|day|month"
)
"""Whole names only, since a question may end in "agree", and a rater be called Day."""


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def column(table: Table, names: Sequence[str]) -> str | None:
    """Return the first of these columns that the table has. `Worker Id` will do for `WorkerId`."""
    found = (table.find(name) for name in names if table.has(name))
    spaced = (own for name in names for own in table.columns if words(own) == words(name))
    return next(found, None) or next(spaced, None)


def item_ids(names: Iterable[str]) -> list[str]:
    """Return the names like `task` and `image_id`."""
    return [name for name in names if _ITEM_ID.fullmatch("".join(words(name)))]


def rater_ids(names: Sequence[str]) -> list[str]:
    """Return the names like `coder` and `annotator_id`, or failing those the ones like `user`."""
    found = ([name for name in names if kind.fullmatch("".join(words(name)))] for kind in _RATER_IDS)
    return next(filter(None, found), [])


def names_a_role(name: str) -> bool:
    """Whether a name is a bare word such as `judge`, which may as well head that rater's ratings."""
    return bool(re.fullmatch(f"{_ROLES}|{_PEOPLE}", "".join(words(name))))


def names_a_rating(name: str) -> bool:
    return bool(re.fullmatch(f"(?:{_RATINGS})s?", "".join(words(name))))


def names_an_item(name: str) -> bool:
    """Whether a name is like `reply_3` or "How harmful is reply 3?"."""
    parts = " ".join(words(name))
    return bool(re.search(rf"\b(?:{_THINGS}|{_SHOWN}|i) \d+\b", parts)) and not slot_of(name)


def asks_a_question(name: str) -> bool:
    """Whether a name is like `Q3`, or a sentence. Such a column is an item of a survey, or a question on items."""
    parts = words(name)
    return "?" in name or len(name.split()) > 4 or bool(re.match(r"(q|question) \d", " ".join(parts)))


def slot_of(name: str) -> tuple[str, str] | None:
    """Split a name like `Annotator2_Response` into the rater, "annotator 2", and the rest."""
    parts = " ".join(words(name))
    if _RATING_SLOT.fullmatch(parts):
        return parts, ""
    is_code = name.isalnum() and len(words(name)) > 3  # Such as a worker's id.
    if is_code or "?" in name or not (match := _SLOT.search(parts)):
        return None
    rest = f"{parts[: match.start()]} {parts[match.end() :]}".split()
    return f"{match['role'] or match['letter']} {match['mark'] or match['digits']}", " ".join(rest)


def is_bookkeeping(name: str) -> bool:
    """Whether a name is that of a text, a time, an id, or a summary of other ratings."""
    parts = words(name)
    if not parts:
        return True
    is_count = len(parts) > 1 and parts[0] in ("n", "num", "number")
    return is_count or parts[-1] in _BOOKKEEPING or _is_summary(parts[0]) or _is_summary(parts[-1])


def _is_summary(word: str) -> bool:
    return word in _SUMMARIES or (
        len(word) > 6 and bool(difflib.get_close_matches(word, _SUMMARIES, 1, 0.87))
    )


def is_attribute(name: str) -> bool:
    """Whether a name is that of something that items or people have, such as a topic, an age or a settled label."""
    parts = words(name)
    return bool(parts) and (parts[-1] in _ATTRIBUTES or bool(_ASIDES.fullmatch(" ".join(parts))))


def refuse_misspelt(source: str, place: str, names: Iterable[str], keywords: Iterable[str]) -> None:
    """Refuse a name that is nearly a keyword, since without the keyword, work that does not count would count."""
    known = {loose(name): name for name in names}
    for keyword in keywords:
        if loose(keyword) not in known:
            for near in difflib.get_close_matches(loose(keyword), known, 1, 1 - 1.2 / len(keyword)):
                problem = f"{shown(known[near])} is not a name that this export has"
                raise InputError(source, place, problem, f'If "{keyword}" is meant, write that')
