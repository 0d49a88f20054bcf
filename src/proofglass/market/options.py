"""The options that the commands of `market` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.options import Option
from proofglass.core.parameters import check_options
from proofglass.core.types import File
from proofglass.models.options import Device, Trust

if TYPE_CHECKING:
    from proofglass.core.tables import Table

Amount: TypeAlias = float | str
Leaving: TypeAlias = Literal["strict", "proportional", "threshold", "slow", "rare", "never"]
FEWEST_SUBSETS = 8
LANGUAGE = "Language models"
_COLUMNS, _LINEAR = "Columns of text", "Linear models"
_LISTS = ("answer", "drop", "keep", "categorical")


def share_method(methods: Sequence[str]) -> str:
    """Return the method that gives the shares. Gains from retraining do not add up, and other scores do."""
    return "shapley" if methods[0] == "retraining" else methods[0]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How to read the examples, and which model learns from them.

    With `target` the model is linear: on the table's other columns, or on the text in `prompt` (TF-IDF, or
    the embeddings of the encoder `model`). Without it, `model` is a causal language model.
    """

    model: Annotated[
        str | None,
        Option(
            "A Hugging Face language model; with --target, an encoder under a linear head.",
            "MODEL",
            place=True,
        ),
    ] = None
    adapter: Annotated[
        File | None, Option("The buyer's LoRA adapter. Default: a new one.", "DIR", panel=LANGUAGE)
    ] = None
    prompt: Annotated[
        str | None,
        Option(
            "The text or conversation that the model reads. Default: found by its name.",
            "COL",
            panel=_COLUMNS,
        ),
    ] = None
    answer: Annotated[
        Sequence[str], Option("The text that it should write, or several options.", "COL", panel=_COLUMNS)
    ] = ("answer",)
    choice: Annotated[
        str | None, Option("Which option is right, by letter or counted from 0.", "COL", panel=_COLUMNS)
    ] = None
    target: Annotated[str | None, Option("What a linear model should predict.", "COL")] = None
    regression: Annotated[bool, Option("The target is a number, not a class.", panel=_LINEAR)] = False
    seller: Annotated[str | None, Option('Who sells each example. Default: "seller".', "COL")] = None
    arrived: Annotated[
        str | None,
        Option(
            "When each example came, as a number or a date. Of copies, only the first is then paid.", "COL"
        ),
    ] = None
    paraphrases: Annotated[
        bool, Option("Look for texts that are copies in other words, with a small encoder.", panel=_COLUMNS)
    ] = True
    drop: Annotated[
        Sequence[str], Option("Columns to leave out, beside row numbers and ids.", "COL", panel=_LINEAR)
    ] = ()
    keep: Annotated[Sequence[str], Option("Features that only look like ids.", "COL", panel=_LINEAR)] = ()
    categorical: Annotated[
        Sequence[str], Option("Features whose numbers are codes.", "COL", panel=_LINEAR)
    ] = ()
    l2: Annotated[
        float | None,
        Option(
            "The penalty on the squared weights. Default: 1, or more if that overfits.",
            panel=_LINEAR,
            least=1e-9,
        ),
    ] = None
    rank: Annotated[int, Option("Rank of a new adapter.", panel=LANGUAGE, least=1)] = 8
    projection: Annotated[
        int, Option("Width to which each gradient is projected; 0 keeps it whole.", panel=LANGUAGE, least=0)
    ] = 64
    max_tokens: Annotated[int, Option("Longer examples are cut.", panel=LANGUAGE, least=4)] = 512
    dtype: Annotated[Literal["float32", "bfloat16"], Option("The number type.", panel=LANGUAGE)] = "float32"
    device: Device = None
    trust: Trust = False

    def __post_init__(self) -> None:
        for name in _LISTS:
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for name in ("model", "adapter"):
            if given := getattr(self, name):
                # A later command finds the folder again from any working directory.
                object.__setattr__(self, name, str(Path(given).resolve() if Path(given).is_dir() else given))
        check_options(self)
        if not self.answer or (len(self.answer) > 1 and self.choice is None):
            mend = "Name one answer column, or several and the --choice column that picks among them"
            raise InputError("--answer", "", f"{len(self.answer)} columns are named", mend)
        if self.target and self.model and not self.prompt:
            raise InputError("--model", "", "a linear head needs text to embed", "Name it with --prompt")
        if self.adapter and (self.target or not self.model):
            raise InputError("--adapter", "", "it needs a language model", "Give --model and no --target")

    @classmethod
    def stored(cls, settings: Mapping[str, Any], **changes: Any) -> "Setup":
        """Return the setup of a run. A stored run has no say in the device, or in whose code may run."""
        saved = {field.name: settings[field.name] for field in fields(cls) if field.name in settings}
        return cls(**{"paraphrases": False, **saved, "trust": False, "device": None, **changes})

    def split(self, pool: "Table", base: "Table | None") -> "Setup":
        """Return the setup with its lists split at their commas, now that the columns are known."""
        known = [*pool.columns, *(base.columns if base else ())]
        lists: dict[str, Any] = {name: tuple(split_names(getattr(self, name), known)) for name in _LISTS}
        if base is not None:
            lists["drop"] = tuple(map(base.find, lists["drop"]))
        return replace(self, **lists)

    @property
    def names_answer(self) -> bool:
        """Whether the user said where the answers are."""
        return self.answer != Setup.answer or self.choice is not None

    @property
    def tabular(self) -> bool:
        return self.target is not None and self.prompt is None


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Which retrainings to do."""

    subsets: Annotated[int, Option("The most subsets to retrain on.", least=FEWEST_SUBSETS, most=5000)] = 40
    size: Annotated[
        int, Option("Sellers in a subset. Above 1, this tests that values add up.", least=1, most=1000)
    ] = 1
    repeats: Annotated[int, Option("Seeds for each subset.", panel=LANGUAGE, least=1, most=1000)] = 1
    epochs: Annotated[int, Option("Passes over each subset.", panel=LANGUAGE, least=1, most=1000)] = 2
    learning_rate: Annotated[float, Option("AdamW's learning rate.", panel=LANGUAGE, least=1e-9, most=1)] = (
        2e-4
    )
