"""Finding points at which a derivative does not exist, where autograd would silently pick one side.

It works from lists of what is known. Any other function may bend anywhere, so nothing is proved through it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from proofglass.repair.gradients.model.operations import AFFINE, SMOOTH, freeze, options_of, pieces
from proofglass.repair.gradients.model.tape import (
    READS_NO_VALUE,
    Arguments,
    Keywords,
    Operation,
    leaves,
    name_of,
)

_WITHOUT_KINKS = frozenset((*AFFINE, *SMOOTH)) | frozenset(
    """addbmm addcdiv addcmul addmm addmv alpha_dropout arctan asin asinh acos acosh atan atanh baddbmm bfloat16
    bilinear broadcast_tensors broadcast_to celu column_stack concatenate conv_transpose3d copy cosh cpu cross cuda
    cumprod cumsum diag diag_embed diagonal divide dot dropout1d dropout3d erf erfc erfinv exp2 expand_as expit expm1
    flip fold gather glu gru gru_cell half hstack index_add index_select inner instance_norm interpolate inv inverse
    lerp lgamma local_response_norm log10 log2 log_sigmoid logaddexp logsumexp lstm lstm_cell masked_fill
    masked_select mm moveaxis movedim mT multi_head_attention_forward multiply mv narrow ndtr negative outer
    pixel_shuffle pixel_unshuffle prod ravel rdiv repeat repeat_interleave reshape_as rmatmul rnn_tanh rnn_tanh_cell
    roll rpow rtruediv scatter_add select setitem sinc sinh softmin softsign solve split_with_sizes subtract swapaxes
    take_along_dim tan tanhshrink tensor_split tensordot tile tril triu true_divide type unfold var var_mean view_as
    vstack where""".split()  # noqa: SIM905
)
_TAKES_ONLY_THE_TYPE = ("to", "type_as", "expand_as", "view_as", "reshape_as")
_CONSTANT = (
    *("isnan", "isinf", "isfinite", "zeros_like", "ones_like", "full_like", "empty_like"),
    *("new_zeros", "new_ones", "new_full", "new_empty"),
)
_COMPARING = ("gt", "ge", "lt", "le", "eq", "ne", "maximum", "minimum", "fmax", "fmin")
_FIXED_KINKS = {
    "selu": [0],
    "rrelu": [0],
    "sign": [0],
    "sgn": [0],
    "hardswish": [-3, 3],
    "hardsigmoid": [-3, 3],
}


class KinkWatch(TorchFunctionMode):
    """Notes, during a forward pass, every unit that sits exactly where its function bends or jumps."""

    def __init__(self) -> None:
        super().__init__()
        self.unknown = ""
        """The first function whose kinks are not known, or that hides the input from autograd."""
        self._ties: list[tuple[str, Tensor]] = []
        self._seen: set[object] = {None}

    def __torch_function__(
        self, function: Operation, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> object:
        name, kwargs = name_of(function).removeprefix("special_").removeprefix("linalg_"), kwargs or {}
        given = args[:1] if name in _TAKES_ONLY_THE_TYPE else (args, kwargs)
        varying = [leaf for leaf in leaves(given) if isinstance(leaf, Tensor) and leaf.requires_grad]
        if not varying or name in READS_NO_VALUE or name in _CONSTANT:
            return function(*args, **kwargs)
        for node in (tensor.grad_fn for tensor in varying):
            # Writing into a view gives new nodes to all that shares its memory.
            if (
                node
                and node not in self._seen
                and not node.name().endswith(("CopySlices", "AsStridedBackward0"))
            ):
                self.unknown = self.unknown or "compiled code"
        margins = _margins(name, function, args, kwargs) if args and torch.is_grad_enabled() else None
        # Before the call, which may work in place.
        ties = [margin[at] for margin in margins or () if (at := margin == 0).any()]
        result = function(*args, **kwargs)
        made = [leaf for leaf in leaves(args[0] if name == "setitem" else result) if isinstance(leaf, Tensor)]
        self._seen.update(tensor.grad_fn for tensor in made)
        if margins is None:
            if name not in _WITHOUT_KINKS or kwargs.get("rounding_mode"):
                self.unknown = self.unknown or f'"{name}"'
            elif not torch.is_grad_enabled() or not any(tensor.requires_grad for tensor in made):
                self.unknown = self.unknown or f'"{name}" without a gradient'
        self._ties += [(name, tie) for tie in ties if tie.requires_grad]
        return result

    def crossed(self, batch: Tensor, directions: Tensor) -> tuple[int, str] | None:
        """Return a row and an operation whose bend a direction crosses. Running along it is fine."""
        generator = torch.Generator().manual_seed(0)
        for name, ties in self._ties:
            # Random weights keep the movements of two units from cancelling. They are whole numbers, so that
            # a pool's winner, which ties with itself, cancels exactly. Sixteen bits hold few, and so draw again.
            is_short = ties.element_size() < 4
            for _ in range(4 if is_short else 1):
                weights = torch.randint(1, 25 if is_short else 2**16, ties.shape, generator=generator).to(
                    ties
                )
                (moves,) = torch.autograd.grad(
                    ties, batch, weights, retain_graph=True, materialize_grads=True
                )
                rows = (moves.reshape(len(batch), -1) @ directions.to(moves).T).any(dim=1).nonzero()
                if len(rows):
                    return int(rows[0]), name
        return None


@contextmanager
def watching(model: Module) -> Iterator[KinkWatch]:
    """Watch a forward pass with the weights frozen, so that whatever has a gradient depends on the input."""
    trainable = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    try:
        with KinkWatch() as watch:
            yield watch
    finally:
        for weight in trainable:
            weight.requires_grad_()


def _margins(name: str, function: Operation, args: Arguments, kwargs: Keywords) -> list[Tensor] | None:
    """Return tensors that are zero wherever a function bends or jumps. None unless it is known to have such places."""
    x = args[0]
    if (kinks := _kinks(name, args, kwargs)) is not None:
        return [x - kink for kink in kinks if kink is not None]
    if name in ("floor", "ceil", "trunc", "frac", "int", "long", "round") and len(args) == 1 and not kwargs:
        shifted = x - 0.5 if name == "round" else x
        return [shifted - shifted.detach().round()]
    if name in ("max", "min", "amax", "amin", "argmax", "argmin"):
        best = Tensor.amax if "max" in name else Tensor.amin
        (axes,) = options_of(args, kwargs, dim=kwargs.get("axis"))
        return [x - best(x, () if axes is None else axes, keepdim=True)]
    if name in ("sort", "argsort", "topk"):
        (axis,) = options_of(args[name == "topk" :], kwargs, dim=kwargs.get("axis", -1))
        return [x.sort(dim=axis).values.diff(dim=axis)]
    if "max_pool" in name and not name.startswith("fractional"):
        if frozen := freeze(name, function, args, kwargs):
            return [frozen(x)[1]]
        # Without the windows, every value that is also a winner's in its channel counts.
        ordered = x.flatten(-int(name.partition("pool")[2][0])).sort().values
        return [ordered.diff()[torch.isin(ordered[..., 1:], next(leaves(function(*args, **kwargs))))]]
    if name in ("norm", "vector_norm", "normalize", "std"):
        power = 2 if name == "std" else kwargs.get("ord", options_of(args, kwargs, p=2)[0])
        # Only a Euclidean length is known. Of a matrix, `linalg.norm` of order 2 is the largest singular value.
        if power in (2, "fro", None) and not (
            function is torch.linalg.norm and (args[1:] or "ord" in kwargs)
        ):
            zero = function(*args, **kwargs) == 0
            if name == "normalize" or not zero.any():
                return []
            rows = zero.reshape(len(x), -1).any(dim=1) if zero.shape[:1] == x.shape[:1] else slice(None)
            return [(x - x.detach())[rows]]
    return None


def _kinks(name: str, args: Arguments, kwargs: Keywords) -> list[float | Tensor | None] | None:
    """Return the values of its first argument at which an elementwise function bends or jumps."""
    if name in _FIXED_KINKS:
        return list(_FIXED_KINKS[name])
    if name in ("clamp", "clamp_min", "clamp_max"):
        return options_of(args, kwargs, min=None, max=None)
    if name in (*_COMPARING, "max", "min"):
        (other,) = options_of(args, kwargs, other=None)
        return [other] if name in _COMPARING or isinstance(other, Tensor) else None
    if name == "elu":
        alpha, _, input_scale = options_of(args, kwargs, alpha=1, scale=1, input_scale=1)
        return [] if alpha * input_scale == 1 else [0]
    if name in ("hardshrink", "softshrink"):
        (width,) = options_of(args, kwargs, lambd=0.5)
        return [-width, width]
    if name == "threshold":
        return options_of(args, kwargs, threshold=None)
    if name == "softplus":
        beta, threshold = options_of(args, kwargs, beta=1, threshold=20)
        return [threshold / beta]
    found = pieces(name, args, kwargs)
    return list(found.kinks) if found else None
