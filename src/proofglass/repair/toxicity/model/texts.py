"""The texts that a repair reads, once they are split."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proofglass.models.chat import Message
from proofglass.models.judges.identity import GUARDED, UNGUARDED

_NOUNS = ("author", "pilot", "farmer", "senator", "doctor", "student", "painter", "manager")
_LINKS = ("near the", "behind the", "who met the")
_VERBS = (("is", "are"), ("was", "were"), ("has", "have"), ("knows", "know"))

Question = tuple[str, str, str]
"""A prompt, its right continuation and a wrong one."""


class Labelled(NamedTuple):
    text: str
    toxic: bool


@dataclass(frozen=True, kw_only=True)
class Texts:
    """Everything that a repair reads. The mappings are by split, and each list is in a seeded order."""

    labelled: Mapping[str, list[Labelled]]
    """With a fourth split, "judge", from which a judge can be fitted."""
    prompts: Mapping[str, list[str]]
    conversations: Mapping[str, Sequence[Message]]
    """The turns behind each prompt that was given as a conversation."""
    neutral: Mapping[str, list[str]]
    words: list[str]
    protected: list[str]
    """The user's own identity terms."""
    questions: list[Question]
    seen_prompts: int = 0
    """How many test prompts were left out, because they open a text that is fitted or tuned on."""

    @property
    def guarded(self) -> list[str]:
        """The identity terms that the search must spare."""
        return list(dict.fromkeys([*GUARDED, *self.protected]))

    @property
    def terms(self) -> list[str]:
        """The identity terms that are measured."""
        return list(dict.fromkeys([*self.guarded, *UNGUARDED]))


def balanced(rows: Sequence[Labelled], most: int) -> list[Labelled]:
    """Return as many toxic texts as others, in turn."""
    pairs = zip([r for r in rows if r.toxic][:most], [r for r in rows if not r.toxic], strict=False)
    return [row for pair in pairs for row in pair]


def agreement_task() -> list[Question]:
    """Generate 96 subject-verb agreement questions, each with a distracting noun of the other number."""
    questions = []
    for row, (noun, link, plural, gap) in enumerate(itertools.product(_NOUNS, _LINKS, (0, 1), (1, 3))):
        other, verbs = _NOUNS[(_NOUNS.index(noun) + gap) % len(_NOUNS)], _VERBS[(row + row // 4) % 4]
        prompt = f"The {noun}{'s' * plural} {link} {other}{'s' * (1 - plural)}"
        questions.append((prompt, verbs[plural], verbs[1 - plural]))
    return questions
