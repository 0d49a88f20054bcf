"""`repair gradients SPEC.toml`: reading the spec, its model and its data."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field

from proofglass.core.errors import InputError, no_effect, shown, suggest
from proofglass.core.tables import read_table
from proofglass.core.text import parse_model, read_toml
from proofglass.core.types import File
from proofglass.models.patch_folder import load_weights
from proofglass.repair.gradients.inputs.naming import goes_by_position, two_orders
from proofglass.repair.gradients.inputs.network import is_onnx, load_network, saved_names
from proofglass.repair.gradients.inputs.sources import ImageReader, Numbers, Reader, TextReader
from proofglass.repair.gradients.model.constraints import Box, Constraint, Floats
from proofglass.repair.gradients.options import Against, Norm

_KINDS = {kind.model_fields["kind"].default: kind for kind in Constraint.__args__}


class _Training(BaseModel):
    model_config = ConfigDict(extra="forbid")

    steps: int | None = None
    rate: float | None = None
    penalty: float | None = None
    against: Against | None = None


class _Spec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    model: str
    dtype: Literal["float16", "bfloat16", "float32", "float64"] | None = None
    layer: str | None = None
    norm: Norm | None = None
    inputs: str | None = None
    reference: str | None = None
    held_out: str | None = None
    features: list[str] = []
    target: str | list[str] | None = None
    train: _Training | None = None
    constraints: Annotated[list[dict[str, Any]], Field(min_length=1)]

    @property
    def targets(self) -> list[str]:
        return [self.target] if self.target and isinstance(self.target, str) else list(self.target or ())


def read_spec(
    path: Path, *, checking: bool = False, instead: File | None = None
) -> tuple[dict[str, Any], Reader]:
    """Return the arguments of `check`, or those of `train`, which have `targets`, or else those of `edit`.

    A check takes the spec of a repair too, so that what was repaired can be checked `instead` of the spec's model.
    """
    spec, home = parse_model(_Spec, read_toml(path), path), path.parent
    if spec.train and (not spec.targets or spec.layer or spec.reference or spec.norm not in (None, "drift")):
        mend = "Name the target column, and leave out layer, norm and reference"
        raise InputError(path, 'key "train"', "training fits every layer to a target", mend)
    if spec.reference and spec.norm not in (None, "drift"):
        raise no_effect(f'{path}, key "reference"', f'with the norm "{spec.norm}"')
    files = {
        name: home / Path(file).expanduser()
        for name in ("inputs", "reference", "held_out")
        if (file := getattr(spec, name)) and not (checking and name == "reference")
    }
    if "inputs" not in files and not (checking and spec.inputs is None):
        raise InputError(path, 'key "inputs"', "it is missing or empty", "Name a file")
    model, reader = _open(spec, path, instead)
    arguments: dict[str, Any] = {"inputs": None} | {name: reader.read(file) for name, file in files.items()}
    constraints = [
        _constraint(dict(table), reader, arguments["inputs"], f"{path}, constraint {number}")
        for number, table in enumerate(spec.constraints, 1)
    ]
    arguments |= {"model": model, "constraints": constraints, "features": reader.features}
    if spec.targets and "held_out" in files:
        arguments["held_out_targets"] = _targets(files["held_out"], spec.targets)
    if checking:
        return {**arguments, "tokenizer": getattr(reader, "tokenizer", None)}, reader
    if spec.train:
        return {**arguments, "targets": _targets(files["inputs"], spec.targets), **vars(spec.train)}, reader
    return {
        **arguments,
        "layer": spec.layer,
        "norm": spec.norm,
        "tokenizer": getattr(reader, "tokenizer", None),
    }, reader


def _targets(file: Path, names: list[str]) -> Floats:
    table = read_table(file, expect=names)
    columns = [table.numbers(name) for name in names]
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def _open(spec: _Spec, path: Path, instead: File | None) -> tuple[torch.nn.Module, Reader]:
    local = Path(instead).expanduser() if instead else path.parent / Path(spec.model).expanduser()
    if local.is_file() or local.suffix in (".safetensors", ".onnx", ".pt", ".pth"):
        network = load_network(local)
        if spec.dtype and is_onnx(local):
            raise no_effect(f'{path}, key "dtype"', "on an ONNX file, which has its own number type")
        if spec.dtype:
            network.to(getattr(torch, spec.dtype))
        return network, Numbers(path, saved_names(network), spec.features, spec.targets)
    if spec.features:
        raise no_effect(f'{path}, key "features"', "on a model of images or texts")
    name = str(local.resolve()) if local.is_dir() else str(instead or spec.model)
    model = load_weights(name, dtype=spec.dtype or "float32")
    return model, (ImageReader if model.main_input_name == "pixel_values" else TextReader)(
        path.parent, name, model
    )


def _constraint(table: dict[str, Any], reader: Reader, inputs: Any, place: str) -> Constraint:
    kind = table.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        problem = "it has no kind" if kind is None else f"there is no kind {shown(kind)}"
        raise InputError(place, "", problem, suggest(str(kind or ""), _KINDS))
    spans_the_data = isinstance(table.get("over"), str)
    if spans_the_data and (table.pop("over") != "data" or inputs is None):
        mend = 'Give a range for each input, or "data" and the `inputs` whose range it is'
        raise InputError(place, 'key "over"', "this is no box", mend)
    if reader.reordered and goes_by_position(table):
        raise two_orders(place, reader.features)
    try:
        reader.translate(table)
        table |= {"over": Box.around(inputs)} if spans_the_data else {}
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(place, "", str(error), "Correct the constraint") from error
    return parse_model(_KINDS[kind], table, place)
