"""The settings of a repair, and the names of the methods that it compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.options import Option
from proofglass.core.parameters import check_options

MODES: dict[str, str] = {
    "tokens": "Token penalties",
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

Mode = Literal["tokens", "fitted", "sign-free", "paper"]
Baseline = Literal["all", "none", Mode, "zero", "damp", "aura", "random", "temperature", "ban"]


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
    neutral_tokens: Annotated[int, _size("Held-out tokens for perplexity.", 200)] = 8000
    """As many again fit the directions, and half as many choose the strength."""
    finalists: Annotated[int, _size("Settings to generate with before one is chosen.")] = 3

    def __post_init__(self) -> None:
        check_options(self)
        if self.prompts * self.samples > MOST_CONTINUATIONS:
            problem = f"this asks for more than {MOST_CONTINUATIONS:,} continuations of each method"
            raise InputError("--samples", "", problem, "Use fewer samples or prompts")


@dataclass(frozen=True, kw_only=True)
class Lineup:
    """What is compared, and under which limits."""

    max_perplexity_rise: Annotated[float, Option("The limit, as a share: 0.03 is 3%.", above=0, most=1)] = (
        0.03
    )
    goal: Annotated[
        float,
        Option("The share of toxicity to remove. Sampling stops once that is settled.", above=0, most=1),
    ] = 0.5
    mode: Annotated[
        Mode | None,
        Option("How the patch is found. Default: tokens, or fitted with --directions.", panel="The patch"),
    ] = None
    strength: Annotated[
        float | None,
        Option("0 to 1, where 1 changes nothing. Default: chosen.", panel="The patch", least=0, most=1),
    ] = None
    directions: Annotated[
        int | None, Option("How many to damp. Default: chosen.", panel="The patch", least=1)
    ] = None
    baselines: Annotated[
        Sequence[Baseline],
        Option("Other methods to compare with, or all.", panel="Measuring", parse=split_names),
    ] = ()
    frontier: Annotated[
        Sequence[float],
        Option("Also measure every method under this limit. Repeatable.", panel="Measuring", above=0, most=1),
    ] = ()
    top_p: Annotated[
        float,
        Option("The nucleus that continuations are sampled from.", panel="Measuring", least=0.1, most=1),
    ] = 0.95
    stop_early: Annotated[
        bool, Option("Stop once the goal is settled, unless methods are compared.", panel="Measuring")
    ] = True

    @property
    def patch(self) -> Mode:
        """The method that becomes the patch."""
        return self.mode or ("fitted" if self.directions else "tokens")

    @property
    def methods(self) -> tuple[str, ...]:
        """The mode first, then what it is compared with."""
        others = get_args(Baseline) if "all" in self.baselines else self.baselines
        return tuple(name for name in dict.fromkeys([self.patch, *others]) if name in METHODS)
