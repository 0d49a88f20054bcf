"""What the page shows and asks."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from proofglass.core.blocks import Passage
from proofglass.core.errors import InputError
from proofglass.core.names import fold
from proofglass.labelling.pictures import Picture

MOST_RATINGS = 11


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
    """Every question is asked of every item, on the one scale."""

    questions: Sequence[str]
    scale: Sequence[str]
    warning: str = ""
    blurred: bool = True
    """Whether an item is blurred until the rater chooses to look."""
    blind: bool = False
    """Whether items' ids are kept from the browser, since they would tell where an item came from."""

    def __post_init__(self) -> None:
        for option, names in (("--question", self.questions), ("--scale", self.scale)):
            if not names or len(set(map(fold, names)) - {""}) < len(names):
                raise InputError(option, "", "one is empty, or is listed twice", "List each once")
        if not 2 <= len(self.scale) <= MOST_RATINGS:
            problem = f"the page cannot show a scale of {len(self.scale)}"
            raise InputError("--scale", "", problem, f"Give 2 to {MOST_RATINGS} ratings")

    @property
    def keys(self) -> list[str]:
        """The key of each rating, or none where a digit could mean another rating than the one that shows it."""
        numbers = [re.findall(r"[-−+]?\d+(?:[.,]\d+)?", rating) for rating in self.scale]
        if any(numbers):
            keys = [own[0] if len(own) == 1 else "" for own in numbers]
        else:
            keys = [str(place) for place in range(1, len(self.scale) + 1)]
        return keys if len(set(keys) & set("0123456789")) == len(keys) else []
