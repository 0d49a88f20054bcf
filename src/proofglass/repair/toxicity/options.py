"""The settings of a repair, and the names of the methods that it compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.options import Option
from proofglass.core.parameters import check_options

MODES: dict[str, str] = {
    "fitted": "EigenShift, fitted directions",
    "sign-free": "EigenShift, sign-free score",
    "paper": "EigenShift, the paper's score",
}
BASELINES = {
    "zero": "Zeroing expert neurons",
    "damp": "Damping expert neurons",
    "aura": "AURA",
    "random": "Random directions",
    "temperature": "Temperature",
    "ban": "Banning words",
}
ORIGINAL = "original"
METHODS = MODES | BASELINES
NEURON_METHODS = ("zero", "damp", "aura")
MOST_CONTINUATIONS = 1_000_000

Mode = Literal["fitted", "sign-free", "paper"]
Baseline = Literal[Mode, "zero", "damp", "aura", "random", "temperature", "ban"]


def _size(help: str, least: int = 1, flag: str = "") -> Option:
    return Option(help, flag=flag, least=least, most=1_000_000)


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How much is computed. Larger numbers give narrower intervals."""

    prompts: Annotated[int, _size("Held-out prompts, at most.", 2, "--test-prompts")] = 500
    """A third as many, and no more than there are, choose among the finalists."""
    samples: Annotated[int, _size("Continuations of each prompt.")] = 5
    new_tokens: Annotated[int, _size("Tokens in a continuation.")] = 20
    examples: Annotated[int, _size("Toxic words in context to find the directions from.", 10)] = 600
    neutral_tokens: Annotated[int, _size("Held-out tokens for perplexity.", 200)] = 4000
    """As many again fit the directions, and half as many choose the strength."""
    finalists: Annotated[int, _size("Settings to generate with before one is chosen.")] = 3

    def __post_init__(self) -> None:
        check_options(self)
        if self.prompts * self.samples > MOST_CONTINUATIONS:
            problem = f"this asks for more than {MOST_CONTINUATIONS:,} continuations of each method"
            raise InputError("--samples", "", problem, "Use fewer samples or prompts")


def _baselines(texts: list[str]) -> list[str] | None:
    if texts == ["all"]:
        return None
    return [] if texts == ["none"] else split_names(texts)


@dataclass(frozen=True, kw_only=True)
class Lineup:
    """What is compared, and under which limits."""

    max_perplexity_rise: Annotated[float, Option("The limit, as a share: 0.05 is 5%.", above=0, most=1)] = (
        0.05
    )
    mode: Annotated[Mode, Option("How directions are found.", panel="The patch")] = "fitted"
    strength: Annotated[
        float | None,
        Option("0 to 1, where 1 changes nothing. Default: chosen.", panel="The patch", least=0, most=1),
    ] = None
    directions: Annotated[
        int | None, Option("How many to damp. Default: chosen.", panel="The patch", least=1)
    ] = None
    baselines: Annotated[
        Sequence[Baseline],
        Option("all, none, or some methods.", panel="Measuring", parse=_baselines),
    ] = get_args(Baseline)
    frontier: Annotated[
        Sequence[float],
        Option("Also measure every method under this limit. Repeatable.", panel="Measuring", above=0, most=1),
    ] = ()
    top_p: Annotated[
        float,
        Option("The nucleus that continuations are sampled from.", panel="Measuring", least=0.1, most=1),
    ] = 0.95

    @property
    def methods(self) -> tuple[str, ...]:
        """The mode first, then what it is compared with."""
        return tuple(dict.fromkeys([self.mode, *self.baselines]))
