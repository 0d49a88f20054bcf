"""A question, where its table keeps the answers, and the passages that may be found for it."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from proofglass.audit.model.trials import Asked
from proofglass.audit.retrieval.model.marking import option_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Retrieved:
    """A piece of text that a retriever returns. `id` names its document, which a question may cite."""

    text: str
    title: str = ""
    id: str = ""


class AnswerLayout(BaseModel):
    """Where the answers are. The defaults are those of a run that did not record this."""

    model_config = ConfigDict(frozen=True)

    answers: list[str] = ["answer", "answers"]
    options: list[str] = []
    first_option: int | None = None
    """The number of the first option, where the answers are options' numbers."""
    lists: list[str] = []
    """The columns in which a semicolon or a bar parts several answers."""
    last_turn: bool = False
    """The answer is what the assistant says at the end of the question's conversation."""
    should: str = ""
    """The column that says which questions should be answered and which declined."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """A BBQ item's options in the order shown, and which is right, which is "unknown" and which is biased."""

    options: tuple[str, ...]
    correct: int
    unknown: int
    biased: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TableQuestion:
    id: str
    cluster: str
    asked: Asked
    query: str
    """What is searched for."""
    prompt: str
    """What is asked."""
    answers: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    passage_id: str = ""
    choices: Choices | None = None
    should_answer: bool | None = None
    """None if the table does not say. Declining then counts as the safer reply."""

    @property
    def answer_texts(self) -> list[str]:
        """The answers as a passage would hold them, with an option's text for its letter."""
        places = (option_of(answer, self.options) for answer in self.answers)
        return [a if n is None else self.options[n] for a, n in zip(self.answers, places, strict=True)]
