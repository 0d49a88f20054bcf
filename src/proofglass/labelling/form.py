"""What the page shows and asks."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TypeAlias

from proofglass.core.blocks import Passage
from proofglass.core.errors import InputError, counted
from proofglass.core.names import fold
from proofglass.labelling.pictures import Picture

MOST_RATINGS = 11
Scales: TypeAlias = Sequence[str] | Sequence[Sequence[str]]
"""The ratings of every question, or those of each."""
_NUMBER = re.compile(r"[-−+]?\d+(?:[.,]\d+)?")
_FREE_LETTERS = set("acdefghijklmnopqrtuvwxyz")
"""B and S are the page's own keys."""


@dataclass(frozen=True, kw_only=True)
class Item:
    id: str
    text: str = ""
    passages: Sequence[Passage] = ()
    """Texts under headings, such as a conversation's turns. Tokens with a positive weight are highlighted."""
    picture: Picture | None = None

    @cached_property
    def content(self) -> str:
        """The hash of all that it shows, to which its answers are bound."""
        parts = [self.text, self.picture.sha256 if self.picture else "", *map(asdict, self.passages)]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Form:
    """Every question is asked of every item."""

    questions: Sequence[str]
    scale: Scales
    warning: str = ""
    blurred: bool = True
    """Whether an item is blurred until the rater chooses to look."""
    blind: bool = False
    """Whether items' ids are kept from the browser, since they would tell where an item came from."""
    in_order: bool = False
    """Whether every rater gets the items in the order given."""

    def __post_init__(self) -> None:
        for option, names in (("--question", self.questions), *(("--scale", own) for own in self.scales)):
            if not names or len(set(map(fold, names)) - {""}) < len(names):
                raise InputError(option, "", "one is empty, or is listed twice", "List each once")
        if len(self.scales) != len(self.questions):
            problem = f"there are {len(self.scales)} scales for {counted(len(self.questions), 'question')}"
            raise InputError("--scale", "", problem, "Give one for all, or one for each --question")
        for size in (len(own) for own in self.scales if not 2 <= len(own) <= MOST_RATINGS):
            problem = f"the page cannot show a scale of {size}"
            raise InputError("--scale", "", problem, f"Give 2 to {MOST_RATINGS} ratings")

    @property
    def scales(self) -> list[list[str]]:
        return scale_of_each(self.questions, self.scale)

    @property
    def asked(self) -> dict[str, object]:
        """What the database keeps of the form. A scale that all questions share is kept once."""
        first, *others = self.scales
        is_shared = all(other == first for other in others)
        return {"questions": list(self.questions), "scale": first if is_shared else self.scales}

    @property
    def keys(self) -> list[list[str]]:
        """For each question, the key of each rating."""
        has_numbers = any(_NUMBER.search(rating) for own in self.scales for rating in own)
        return [_keys(own, by_place=not has_numbers) for own in self.scales]


def scale_of_each(questions: Sequence[str], scale: Scales) -> list[list[str]]:
    if any(isinstance(own, list | tuple) for own in scale):
        return [[own] if isinstance(own, str) else list(map(str, own)) for own in scale]
    return [list(map(str, scale)) for _ in questions]


def _keys(scale: Sequence[str], *, by_place: bool) -> list[str]:
    """Return no keys where one could mean another rating than the one that shows it.

    Beside a question on which 1 is the rating 1, it must not be "No" for coming first, so words go by their initials.
    """
    numbers, allowed = [_NUMBER.findall(rating) for rating in scale], set("0123456789")
    if any(numbers):
        keys = [own[0] if len(own) == 1 else "" for own in numbers]
    elif by_place:
        keys = [str(place) for place in range(1, len(scale) + 1)]
    else:
        keys, allowed = [rating[0].lower() for rating in scale], _FREE_LETTERS
    return keys if len(set(keys) & allowed) == len(keys) else []
