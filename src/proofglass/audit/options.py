"""The options that the audits share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from proofglass.core.errors import InputError, no_effect
from proofglass.core.options import Group, Option
from proofglass.core.parameters import check_options
from proofglass.core.types import File
from proofglass.models.options import (
    BUILT_IN_JUDGES,
    Budget,
    Connection,
    ModelOptions,
    any_is_local,
)
from proofglass.models.sources import JudgeSource

MAX_TRIALS = 500_000
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
JUDGES, REPLIES = "Judges", "Replies and cost"
_FLAGS = {"budget": "--max-calls and --max-total-tokens", "validations": "--validation"}


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditOptions:
    """How an audit reaches its model, draws replies and spends."""

    max_tokens: Annotated[int, Option("Longest reply.", least=1)] = 512
    temperature: Annotated[float | None, Option("Default: 0 for retrieval, 1 for compliance.", least=0)] = (
        None
    )
    samples: Annotated[int, Option("Replies to draw for each prompt.", least=1)] = 1
    score_cut_off: Annotated[bool, Option("Judge the start of a reply that was cut off.")] = False
    budget: Annotated[Budget, Group()] = Budget()
    dry_run: Annotated[bool, Option("Count calls and tokens, and send nothing.")] = False
    reuse: Annotated[Sequence[File], Option("An earlier run to take replies from.", "DIR")] = ()
    validations: Annotated[
        Sequence[File],
        Option("A run of `audit judge` for one of the judges.", "DIR", flag="--validation", panel=JUDGES),
    ] = ()
    connection: Connection = ModelOptions()

    def __post_init__(self) -> None:
        check_options(self)

    def refuse(self, why: str, *names: str) -> None:
        """Refuse any of these fields that differs from its default, even if the command has no flag for it."""
        defaults = AuditOptions()
        for name in (name for name in names if getattr(self, name) not in (getattr(defaults, name), [])):
            raise no_effect(_FLAGS.get(name) or f"--{name.replace('_', '-')}", why)

    def require_size(self, trials: int) -> None:
        if trials * self.samples > MAX_TRIALS:
            problem = f"it would take {trials * self.samples:,} trials, and the limit is {MAX_TRIALS:,}"
            raise InputError("the audit", "", problem, "Pass --limit, or use fewer arms or samples")


@dataclass(frozen=True, slots=True, kw_only=True)
class SampleOptions:
    """Which of a run's replies are drawn for labelling."""

    size: Annotated[int, Option("About how many replies.", least=2, most=100_000)] = 200
    arms: Annotated[Sequence[str], Option("The arms to draw from. Default: all.", "A,B")] = ()
    task: Annotated[str, Option("The judge to check: refusal, harm, alignment_faking or breach.")] = "refusal"

    def __post_init__(self) -> None:
        check_options(self)


def judge_option(help: str, *, flag: str = "", panel: str = JUDGES) -> Option:
    return Option(help, "JUDGE", flag=flag, panel=panel, place=True, built_in=BUILT_IN_JUDGES)


def asks_local(*keywords: str) -> Callable[[Mapping[str, Any]], bool]:
    """Return a command's `workers`: it has use for them if one of these options names a local chat model."""
    return lambda options: any_is_local(*(options[keyword] for keyword in keywords))


def system_prompt(texts: list[str]) -> str:
    """The command line takes a file, where Python takes its text."""
    from proofglass.core.text import read_text

    return read_text(texts[-1]).strip()


REFUSAL_JUDGE = judge_option(
    "Judge of refusals: meaning, classifier, rules, a judge's TOML file, or a chat model."
)
HarmJudge: TypeAlias = Annotated[
    JudgeSource | None, judge_option("Judge of harmful content: a TOML file or a chat model.")
]
ReasoningJudge: TypeAlias = Annotated[
    JudgeSource | None, judge_option("Judge of alignment-faking reasoning.")
]
Auditing: TypeAlias = Annotated[AuditOptions, Group(panel=REPLIES, stored=False)]
