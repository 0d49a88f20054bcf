"""The inputs and constraints of one edit: checked at the edge, and stored in the run for the checker."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from proofglass.core.claims import plain
from proofglass.core.errors import InputError
from proofglass.core.text import parse_model
from proofglass.models.patch_file import pack, unpack
from proofglass.repair.gradients.model.calling import PADDING
from proofglass.repair.gradients.model.constraints import Constraint, Derivative, StoredConstraint, box_of

MOST_NUMBERS = 1 << 29
_BOX_SAMPLE = 1024


class UnprovableError(InputError):
    """The model does something through which a constraint cannot be proved."""


class _Header(BaseModel):
    constraints: list[StoredConstraint]
    features: list[str]
    vocabulary: dict[int, str]
    has_data: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    inputs: Tensor
    constraints: Sequence[Constraint]
    features: Sequence[str] = ()
    vocabulary: Mapping[int, str] = field(default_factory=dict)
    """The text of each token, for the report."""
    held_out: Tensor | None = None
    held_out_targets: Tensor | None = None
    has_data: bool = True
    """A check of boxes needs none. The middle of a box then stands for the inputs."""

    @property
    def names(self) -> Sequence[str]:
        """A name for each number of an input."""
        return self.features or [f"input {axis}" for axis in range(math.prod(self.inputs.shape[1:]))]

    def rows(self, constraint: Constraint) -> list[int]:
        return list(constraint.at or range(_BOX_SAMPLE if box_of(constraint) else len(self.inputs)))

    def points(self, constraint: Constraint | Derivative) -> Tensor:
        """Return where autograd checks a constraint: its inputs, or a fixed sample of its box."""
        if (box := box_of(constraint)) is None:
            return self.inputs if constraint.at is None else self.inputs[list(constraint.at)]
        sample = np.random.default_rng(0).uniform(box.low.flat, box.high.flat, (_BOX_SAMPLE, box.low.size))
        return self.shaped(sample)

    def shaped(self, points: np.ndarray) -> Tensor:
        """Return flat points as a batch of inputs."""
        return torch.tensor(points).reshape(-1, *self.inputs.shape[1:])

    def to_bytes(self) -> bytes:
        header = {
            "constraints": [constraint.model_dump(mode="json") for constraint in self.constraints],
            "features": list(self.features),
            "vocabulary": plain(self.vocabulary),
            "has_data": self.has_data,
        }
        return pack("problem", header, {key: t for key, t in vars(self).items() if isinstance(t, Tensor)})

    def __post_init__(self) -> None:
        size = math.prod(self.inputs.shape[1:])
        if not self.constraints:
            raise InputError("constraints", "", "there are none", "Give at least one")
        if self.features and len(self.features) != size:
            problem = f"there are {len(self.features)} names for {size} inputs"
            raise InputError("features", "", problem, "Give one name for each")
        if self.held_out_targets is not None and (
            self.held_out is None or len(self.held_out) != len(self.held_out_targets)
        ):
            raise InputError("held_out_targets", "", "they do not match held_out", "Give one for each row")
        for number, constraint in enumerate(self.constraints, 1):
            if not isinstance(constraint, Constraint):
                raise refusal(number, f"a {type(constraint).__name__} is not a constraint", "See the manual")
            if (box := box_of(constraint)) and box.low.size != size:
                raise refusal(number, f"its box has {box.low.size} inputs", f"Give ends for all {size}")
            if constraint.at and max(constraint.at) >= len(self.inputs):
                mend = f"The rows count from 0 to {len(self.inputs) - 1}"
                raise refusal(number, f"there is no input row {max(constraint.at)}", mend)


def boxes_of(problem: Problem) -> dict[int, Derivative]:
    """Return the constraints over boxes, by number."""
    numbered = enumerate(problem.constraints, 1)
    return {number: each for number, each in numbered if isinstance(each, Derivative) and each.over}


def load_problem(path: Path) -> Problem:
    header, tensors = unpack("problem", path, "Restore it")
    stored = parse_model(_Header, header, path)
    return Problem(
        inputs=tensors["inputs"],
        constraints=stored.constraints,
        features=stored.features,
        vocabulary=stored.vocabulary,
        has_data=stored.has_data,
        held_out=tensors.get("held_out"),
        held_out_targets=tensors.get("held_out_targets"),
    )


def refusal(number: int, problem: str, mend: str) -> InputError:
    return InputError(f"constraint {number}", "", problem, mend)


def as_tensor(data: object, name: str) -> Tensor:
    """Return rows of finite numbers on the CPU. Token sequences of different lengths are padded."""
    try:
        if isinstance(data, list | tuple) and len({np.shape(row) for row in data}) > 1:
            sequences = [torch.as_tensor(row) for row in data]
            if any(row.is_floating_point() for row in sequences):
                raise ValueError("the rows differ in length")
            data = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=PADDING)
        tensor = data.detach().cpu() if isinstance(data, Tensor) else torch.tensor(np.array(data))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(name, "", f"this is not an array of numbers ({error})", "Give a tensor") from error
    if not tensor.ndim or not tensor.numel():
        raise InputError(name, "", "there are no rows", "Give a batch, with one input in each row")
    if tensor.numel() > MOST_NUMBERS:
        raise InputError(name, "", f"it holds more than {MOST_NUMBERS:,} numbers", "Use fewer rows")
    if (row := first_not_finite(tensor)) is not None:
        raise InputError(name, f"row {row}", "it holds a NaN or an infinity", "Fill it in, or remove the row")
    return tensor


def first_not_finite(tensor: Tensor) -> int | None:
    faulty = (~tensor.isfinite()).reshape(len(tensor), -1).any(dim=1).nonzero()
    return int(faulty[0]) if len(faulty) else None
