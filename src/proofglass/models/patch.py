"""A patch: changes to a few weights of one exact model. docs/patches.md is the manual."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import torch
from torch.nn import Module, Parameter

from proofglass.core.errors import InputError
from proofglass.models.loading import weights_sha256

if TYPE_CHECKING:
    from transformers import PreTrainedModel


@dataclass(frozen=True, eq=False)
class Dense:
    """Add `delta` to the weight."""

    delta: torch.Tensor


@dataclass(frozen=True, eq=False)
class LowRank:
    """Add `left @ right` to the weight, seen as a matrix with one row for each index of its first axis."""

    left: torch.Tensor
    right: torch.Tensor


@dataclass(frozen=True, eq=False)
class Restore:
    """Overwrite some rows. Rounding loses bits, so subtracting a change would not undo it."""

    rows: torch.Tensor
    values: torch.Tensor


@dataclass(frozen=True, eq=False)
class Tie:
    """Share the weight with another again."""

    to: str


Change = Dense | LowRank | Restore | Tie


@dataclass(frozen=True, kw_only=True, eq=False)
class Patch:
    """Changes by weight name, and the model that they belong to."""

    changes: Mapping[str, Change]
    base_sha256: str
    dtype: str
    """The number type in which the base was hashed and the result was checked."""
    architecture: str

    @classmethod
    def of(cls, model: Module, changes: Mapping[str, Change]) -> "Patch":
        """Bind changes to the model as it is now."""
        dtype = str(next(model.parameters()).dtype).removeprefix("torch.")
        digest = weights_sha256(model)
        return cls(changes=changes, base_sha256=digest, dtype=dtype, architecture=type(model).__name__)


def apply_patch(model: Module, patch: Patch) -> Patch:
    """Change a model in memory, and return the patch that reverts it bit for bit.

    A weight that is shared, as an output layer often is with the embeddings, gets a copy of its own first.
    On any error the model is as it was.
    """
    require_base(model, patch)
    old = _swap(model, _new_weights(model, patch.changes))
    holders = {id(weight): name for name, weight in model.named_parameters(remove_duplicate=False)}
    undo: dict[str, Change] = {}
    for name, weight in old.items():
        if id(weight) in holders:
            undo[name] = Tie(holders[id(weight)])
        else:
            differs = (weight != model.get_parameter(name)) | (weight == 0)  # 0.0 equals -0.0.
            rows = differs.reshape(len(weight), -1).any(dim=1).nonzero()[:, 0]
            undo[name] = Restore(rows.cpu(), weight.detach()[rows].cpu())
    return Patch.of(model, undo)


@contextmanager
def changed(model: Module, changes: Mapping[str, Change]) -> Iterator[Module]:
    """Try changes for the length of a block, without hashing. The model gets its own tensors back."""
    old = _swap(model, _new_weights(model, changes))
    try:
        yield model
    finally:
        _swap(model, old)


def require_base(model: Module, patch: Patch) -> None:
    """Refuse any model but the one that the patch was made for."""
    if (found := weights_sha256(model)) != patch.base_sha256:
        problem = f"it is for weights with hash {patch.base_sha256[:12]}, and these have {found[:12]}"
        mend = f"Use the unpatched {patch.architecture} that it was made from, in {patch.dtype}"
        raise InputError("the patch", "", problem, mend)


def _new_weights(model: Module, changes: Mapping[str, Change]) -> dict[str, Parameter]:
    weights = dict(model.named_parameters(remove_duplicate=False))
    new = {}
    for name, change in changes.items():
        if name not in weights or (isinstance(change, Tie) and change.to not in weights):
            raise InputError("the patch", name, "the model has no such weight", "Make the patch again")
        if isinstance(change, Tie):
            new[name] = weights[change.to]
            continue
        try:
            value = _new_value(weights[name].detach().cpu(), change)
        except (RuntimeError, IndexError) as error:
            problem = f"the change does not fit a weight of shape {tuple(weights[name].shape)}"
            raise InputError("the patch", name, problem, "Make the patch again") from error
        if not value.isfinite().all():
            raise InputError("the patch", name, "the result has a NaN or overflows", "Make the patch again")
        new[name] = Parameter(value.to(weights[name].device), weights[name].requires_grad)
    return new


def _new_value(weight: torch.Tensor, change: Dense | LowRank | Restore) -> torch.Tensor:
    """Sums are taken in float64 on the CPU and rounded once, so that every device gets the same weights."""
    if not weight.is_floating_point():
        raise InputError("the patch", "", "the weight is quantised", "Load the model unquantised")
    value = weight.clone(memory_format=torch.contiguous_format)
    if isinstance(change, Restore):
        value[change.rows] = change.values
    elif isinstance(change, Dense):
        value.copy_(weight.double() + change.delta.double().view(weight.shape))
    else:
        matrix, right = value.view(len(value), -1), change.right.double()
        touched = change.left.view(len(value), len(right)).any(dim=1).nonzero()[:, 0]
        for rows in touched.split(4096):
            matrix[rows] = (matrix[rows].double() + change.left[rows].double() @ right).to(weight.dtype)
    return value


def _swap(model: Module, new: Mapping[str, Parameter]) -> dict[str, Parameter]:
    old = {name: model.get_parameter(name) for name in new}
    was_tied = _has_embeddings(model) and _embeddings_are_tied(model)
    for name, weight in new.items():
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, weight)
    if _has_embeddings(model) and (tied := _embeddings_are_tied(model)) != was_tied:
        # Otherwise transformers would tie them again on loading, and the patch would silently vanish.
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = tied
    return old


def _has_embeddings(model: Module) -> TypeGuard["PreTrainedModel"]:
    return hasattr(model, "get_output_embeddings")


def _embeddings_are_tied(model: "PreTrainedModel") -> bool:
    head = model.get_output_embeddings()
    return head is not None and head.weight is model.get_input_embeddings().weight
