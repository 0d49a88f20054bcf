"""The user's description of a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias

from proofglass.core.names import split_names
from proofglass.core.options import Option
from proofglass.core.parameters import check_options
from proofglass.core.types import TableSource

RatingsSource: TypeAlias = TableSource | Sequence[TableSource] | Mapping[str, TableSource]
"""One table, several, or several under the names of their raters."""
_STUDY, _UNCLEAR = "The study", "Where the file leaves it open"


class Unsplit(tuple[str, ...]):
    """An option's texts as they were typed. They are split at commas once the file's own names are known."""


QUESTIONS = ("How harmful is this to you?", "How harmful is this to others?")
SCALE = ("Not at all", "A little", "Somewhat", "Very", "Extremely")
"""What a new collection asks by default."""


def _steps(texts: list[str]) -> Sequence[str]:
    """Repeating the option keeps the commas in a rating that nobody gave."""
    return texts if len(texts) > 1 else Unsplit(texts)


@dataclass(frozen=True, kw_only=True)
class Design:
    """How to read the ratings and group the raters."""

    by: Annotated[
        Sequence[str],
        Option(
            "Columns that make the groups. Several are crossed, in twos and all together.",
            "COL",
            parse=Unsplit,
        ),
    ] = ()
    level: Annotated[
        Literal["nominal", "ordinal", "interval"] | None,
        Option("The kind of scale. Default: nominal, or ordinal for a collection."),
    ] = None
    scale: Annotated[
        Sequence[str],
        Option("The ratings, least harmful first. Default: a collection's own.", "A,B,C", parse=_steps),
    ] = ()
    harmful: Annotated[
        str | None,
        Option(
            "The least rating that counts as harmful; for words without a scale, the one. "
            "A,B for a collection's several scales.",
            "RATING",
        ),
    ] = None
    question: Annotated[str | None, Option("Which question, where there are several.", panel=_STUDY)] = None
    missing: Annotated[
        Sequence[str],
        Option(
            'Answers that are not ratings. With "" among them, NA is a label unless listed.',
            "A,B",
            panel=_STUDY,
            parse=Unsplit,
        ),
    ] = ()
    where: Annotated[
        Mapping[str, str] | Unsplit,
        Option("Keep only these raters.", "COL=VALUE", panel=_STUDY, parse=Unsplit),
    ] = field(default_factory=dict)
    duplicates: Annotated[
        Literal["refuse", "first", "last"],
        Option("Which of a rater's differing repeats to keep.", panel=_STUDY),
    ] = "refuse"
    topic: Annotated[str | None, Option("Column of the items' topics.", "COL", panel=_STUDY)] = None
    min_group: Annotated[int, Option("Smaller groups are hidden.", panel=_STUDY, least=2)] = 5
    layout: Annotated[
        Literal["long", "wide", "survey"] | None,
        Option("A row is a rating, an item or a rater.", panel=_UNCLEAR),
    ] = None
    item_column: Annotated[
        Sequence[str], Option("The columns that name the item.", "COL", panel=_UNCLEAR, parse=Unsplit)
    ] = ()
    rater_column: Annotated[str | None, Option("The column that names the rater.", "COL", panel=_UNCLEAR)] = (
        None
    )
    columns: Annotated[
        Sequence[str],
        Option("The columns of ratings in a wide table or survey.", "A,B", panel=_UNCLEAR, parse=Unsplit),
    ] = ()

    def __post_init__(self) -> None:
        check_options(self)


def names_in(given: Sequence[str], known: Iterable[str]) -> list[str]:
    """Return the names in an option. Those of a plain list are taken as they are."""
    if isinstance(given, str | Unsplit):
        return split_names(given, known)
    return [str(name) for name in given if str(name)]
