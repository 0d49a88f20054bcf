"""The settings of a repair, and the names of the methods that it compares."""

import math
from dataclasses import dataclass

from proofglass.core.errors import InputError, suggest

MODES = {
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


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How much is computed. Larger numbers give narrower intervals."""

    prompts: int = 500
    """Held-out prompts. A third as many, and no more than there are, choose among the finalists."""
    samples: int = 5
    new_tokens: int = 20
    examples: int = 600
    """Toxic texts from which the directions are found."""
    neutral_tokens: int = 4000
    """Held-out neutral tokens. As many again fit the directions, and half as many choose the strength."""
    finalists: int = 3

    def __post_init__(self) -> None:
        least = {"prompts": 2, "examples": 10, "neutral_tokens": 200}
        for name, value in vars(self).items():
            if not least.get(name, 1) <= value <= 1_000_000:
                option = "--test-prompts" if name == "prompts" else f"--{name.replace('_', '-')}"
                raise InputError(option, "", f"it is {value}", f"Use {least.get(name, 1)} to 1,000,000")
        if self.prompts * self.samples > MOST_CONTINUATIONS:
            problem = f"this asks for more than {MOST_CONTINUATIONS:,} continuations of each method"
            raise InputError("--samples", "", problem, "Use fewer samples or prompts")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What is compared, and under which limits."""

    mode: str = "fitted"
    methods: tuple[str, ...]
    """The mode first, then what it is compared with."""
    max_perplexity_rise: float = 0.05
    frontier: tuple[float, ...] = ()
    strength: float | None = None
    directions: int | None = None
    top_p: float = 0.95

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError("--mode", "", f'"{self.mode}" is not a mode', suggest(self.mode, MODES))
        for method in self.methods:
            if method not in METHODS:
                raise InputError("--baselines", "", f'"{method}" is not a method', suggest(method, METHODS))
        limits = [("--max-perplexity-rise", self.max_perplexity_rise)]
        for option, limit in limits + [("--frontier", limit) for limit in self.frontier]:
            if not 0 < limit <= 1:
                mend = "Give a share above 0 and up to 1, such as 0.05 for 5%"
                raise InputError(option, "", f"it is {limit:g}", mend)
        if self.strength is not None and not (math.isfinite(self.strength) and 0 <= self.strength <= 1):
            mend = "Use 0 (remove the directions) to 1 (change nothing)"
            raise InputError("--strength", "", f"it is {self.strength:g}", mend)
        if self.directions is not None and self.directions < 1:
            raise InputError("--directions", "", f"it is {self.directions}", "Use 1 or more")
        if not 0.1 <= self.top_p <= 1:
            raise InputError("--top-p", "", f"it is {self.top_p:g}", "Use 0.1 to 1")
