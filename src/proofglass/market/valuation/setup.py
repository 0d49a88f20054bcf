"""The columns and the model that a valuation uses."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError, suggest
from proofglass.market.options import in_range


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How to read the examples, and which model learns from them.

    With `target` the model is linear: on the table's other columns, or on the text in `prompt` (TF-IDF, or
    the embeddings of the encoder `model`). Without it, `model` is a causal language model.
    """

    model: str | None = None
    adapter: str | None = None
    """A folder with the buyer's LoRA adapter. Without one, a new adapter is added."""
    prompt: str | None = None
    answer: tuple[str, ...] = ("answer",)
    choice: str | None = None
    """With several `answer` columns, the column that says which is right, counting from 0."""
    target: str | None = None
    regression: bool = False
    seller: str | None = None
    l2: float = 1.0
    rank: int = 8
    projection: int = 64
    """The wide side of each LoRA gradient is projected to this many numbers. 0 keeps it whole."""
    max_tokens: int = 512
    dtype: str = "float32"
    device: str | None = None
    trust: bool = False

    def __post_init__(self) -> None:
        answer = (self.answer,) if isinstance(self.answer, str) else tuple(self.answer)
        object.__setattr__(self, "answer", answer)
        for name in ("model", "adapter"):
            if given := getattr(self, name):
                # A later command finds the folder again from any working directory.
                object.__setattr__(self, name, str(Path(given).resolve() if Path(given).is_dir() else given))
        in_range("--l2", self.l2, 1e-9)
        in_range("--rank", self.rank, 1)
        in_range("--projection", self.projection, 0)
        in_range("--max-tokens", self.max_tokens, 4)
        if self.dtype not in (dtypes := ("float32", "bfloat16")):
            raise InputError("--dtype", "", f'"{self.dtype}" is not offered', suggest(self.dtype, dtypes))
        if not answer or (len(answer) > 1) != (self.choice is not None):
            mend = "Name one answer column, or several and the --choice column that picks among them"
            raise InputError("--answer", "", f"{len(answer)} columns are named", mend)
        if self.target and self.model and not self.prompt:
            raise InputError("--model", "", "a linear head needs text to embed", "Name it with --prompt")
        if self.adapter and (self.target or not self.model):
            raise InputError("--adapter", "", "it needs a language model", "Give --model and no --target")

    @classmethod
    def stored(cls, settings: Mapping[str, Any], **changes: Any) -> "Setup":
        """Return the setup of a run. A stored run has no say in the device, or in whose code may run."""
        saved = {field.name: settings[field.name] for field in fields(cls)}
        return cls(**{**saved, "trust": False, "device": None, **changes})

    @property
    def tabular(self) -> bool:
        return self.target is not None and self.prompt is None
