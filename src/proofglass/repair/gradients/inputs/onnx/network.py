"""An ONNX file as a module. Writing it again changes the numbers of its dense layers, and nothing else."""

import json
import math
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, numpy_helper
from onnx.helper import make_node, make_tensor
from torch import Tensor

from proofglass.core.errors import InputError, shown
from proofglass.core.inputs import Embedded, Named
from proofglass.core.text import parse_json
from proofglass.repair.gradients.inputs.loaded import LoadedNetwork
from proofglass.repair.gradients.inputs.naming import checked_names
from proofglass.repair.gradients.inputs.onnx.graph import FLOATS, Dense, Spot, read_graph
from proofglass.repair.gradients.inputs.onnx.operators import OPERATORS

HEADER = "proofglass.network"
"""The key of what proofglass notes in a file's metadata."""
_MOST_BYTES = 1 << 30


class OnnxNetwork(LoadedNetwork):
    """Its layers are `dense1`, `dense2` and so on. Several inputs, or outputs, stand side by side in one row."""

    suffix = ".onnx"

    def __init__(self, content: bytes, path: Path, outside: Path | None = None) -> None:
        """`outside` is where its file of weights is, if it has one and that is no longer beside it."""
        super().__init__()
        self._content, self._path = content, path
        model = parse(content, path)
        self._outside = _take_in_weights(model, path, outside)
        _spell_out_erfc(model.graph)
        self._whole, self._graph = model.SerializeToString(), read_graph(model, path)
        self._header = _header(model, path)
        self.is_ours, ports = self._header.get("saved") is True, self._graph.inputs
        if (
            not self._header.get("features")
            and len(ports) > 1
            and all(math.prod(port.shape) == 1 for port in ports)
        ):
            self._header["features"] = [port.name for port in ports]
        if not self._graph.layers:
            raise InputError(path, "", "it has no dense layer", "Give a network with Gemm or MatMul nodes")
        for number, layer in enumerate(self._graph.layers, 1):
            self.add_module(f"dense{number}", _linear(layer))
        used = dict.fromkeys(name for node in self._graph.nodes for name in node.inputs)
        self._floats = [
            n for n in used if n in self._graph.constants and self._graph.constants[n].is_floating_point()
        ]
        for number, name in enumerate(self._floats):
            self.register_buffer(f"constant{number}", self._graph.constants[name].clone())
        self.eval()
        self._require_independent_rows(path)
        self._as_read = self.to_bytes()

    def forward(self, batch: Tensor) -> Tensor:
        graph, layers, widths = (
            self._graph,
            self.children(),
            [math.prod(port.shape) for port in self._graph.inputs],
        )
        if batch.shape[1:].numel() != sum(widths):
            raise RuntimeError(f"the file takes {sum(widths)} numbers in a row")
        columns = batch.flatten(1).split(widths, dim=1) if len(widths) > 1 else [batch]
        varying = {
            port.name: part.reshape(-1, *port.shape) for port, part in zip(graph.inputs, columns, strict=True)
        }
        values = graph.constants | dict(zip(self._floats, self.buffers(), strict=True)) | varying
        for node in graph.nodes:
            given = [values[name] if name else None for name in node.inputs]
            if node.operator == "Reshape" and values[node.inputs[0]].is_floating_point():
                given[1] = self._for_batch(values[node.inputs[1]], values[node.inputs[0]], len(batch))
            function = next(layers) if node.operator == "Dense" else OPERATORS[node.operator]
            result = function(*given, **node.attributes)
            values.update(zip(node.outputs, [result] if isinstance(result, Tensor) else result, strict=False))
        return torch.cat([values[name].reshape(len(batch), -1) for name in graph.outputs], dim=1)

    def _for_batch(self, shape: Tensor, x: Tensor, rows: int) -> Tensor:
        """A file for one fixed size of batch has that size in its shapes."""
        sizes, fixed = shape.tolist(), self._graph.inputs[0].batch
        return (
            torch.tensor([rows, *sizes[1:]])
            if fixed and sizes[:1] == [fixed] and x.shape[:1] == (rows,)
            else shape
        )

    @torch.no_grad()
    def _require_independent_rows(self, path: Path) -> None:
        width, weight = sum(math.prod(port.shape) for port in self._graph.inputs), next(self.parameters())
        rows = torch.tensor(np.random.default_rng(0).uniform(0.5, 1.5, (7, width))).to(weight)
        try:
            together, apart = self(rows), torch.cat([self(row[None]) for row in rows])
            room = torch.finfo(weight.dtype).eps ** 0.5 * float(apart.nan_to_num(0, 0, 0).abs().max() + 1)
            if not torch.allclose(together, apart, 0, room, equal_nan=True):
                raise ValueError("a row's output depends on the other rows")
        except (RuntimeError, ValueError, LookupError, TypeError) as error:
            mend = "Export it in evaluation mode, with a first axis of any size for the batch"
            raise InputError(path, "", f"it cannot be run row by row ({error})", mend) from None

    def as_inputs(self) -> dict[str, Embedded | Named]:
        """While the weights are as they were read, the copy is the very file, so that a run names it by its hash."""
        if self.to_bytes() != self._as_read:
            return super().as_inputs()
        weights = {"weights": Embedded(".data", self._outside)} if self._outside else {}
        return {"model": Embedded(self.suffix, self._content, self._path), **weights}

    def to_bytes(self, **extra: object) -> bytes:
        model = onnx.load_from_string(self._whole)
        for number, (module, layer) in enumerate(zip(self.children(), self._graph.layers, strict=True), 1):
            for part, spot in layer.spots.items():
                weight = getattr(module, part).detach().cpu()
                if weight.dtype != layer.weight.dtype:
                    problem = "an ONNX file keeps its own number type"
                    raise InputError(
                        self._path or "the model", "", problem, "Export it in the type that you deploy"
                    )
                if not torch.equal(weight, getattr(layer, part)):
                    _put(model.graph, spot, weight, f"dense{number}.{part}")
        header = {key: value for key, value in _header(model, "the model").items() if key != "undo"} | extra
        others = {entry.key: entry.value for entry in model.metadata_props if entry.key != HEADER}
        onnx.helper.set_model_props(model, others | ({HEADER: json.dumps(header)} if header else {}))
        return bytes(model.SerializeToString())


def read_onnx(path: Path, outside: Path | None = None) -> OnnxNetwork:
    return OnnxNetwork(_read(path), path.resolve(), outside)


def parse(content: bytes, path: Path) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(content)
    except DecodeError:
        raise InputError(path, "", "this is not a whole ONNX file", "Export it again") from None


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(path, "", "there is no such file", "Check the path")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(path, "", f"it has more than {_MOST_BYTES:,} bytes", "Use a smaller network")
    return path.read_bytes()


def _header(model: onnx.ModelProto, path: Path | str) -> dict[str, object]:
    header = parse_json(next((each.value for each in model.metadata_props if each.key == HEADER), "{}"), path)
    if not isinstance(header, dict) or not isinstance(header.get("features", []), list):
        raise InputError(path, f"metadata {shown(HEADER)}", "it is damaged", "Remove that entry")
    checked_names(header.get("features", []), path)
    return header


def _take_in_weights(model: onnx.ModelProto, path: Path, moved: Path | None) -> bytes | None:
    """Move the weights that are in a separate file into the model, and return that file's content."""
    attributes = (each.t for node in model.graph.node for each in node.attribute)
    tensors = list(filter(external_data_helper.uses_external_data, [*model.graph.initializer, *attributes]))
    if not tensors:
        return None
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in tensors]
    name, *others = {place.get("location", "") for place in places}
    spans = [(place.get("offset", "0"), place.get("length", str(_MOST_BYTES))) for place in places]
    is_beside = name == Path(name).name and not (path.parent / name).is_symlink()
    if others or not is_beside or not all(text.isdecimal() for span in spans for text in span):
        raise InputError(path, "", "its weights are not in one file beside it", "Save it as a single file")
    content = _read(moved or path.parent / name)
    for tensor, (offset, length) in zip(tensors, spans, strict=True):
        tensor.raw_data = content[int(offset) : int(offset) + int(length)]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return content


def _spell_out_erfc(graph: onnx.GraphProto) -> None:
    """Keras writes exact GELU with Erfc, which is not in the standard. As 1 - Erf, any runtime can run it."""
    number_type = graph.input[0].type.tensor_type.elem_type if graph.input else None
    for position, node in reversed(list(enumerate(graph.node))):
        if (node.op_type, node.domain, len(node.output)) == ("Erfc", "", 1) and number_type in FLOATS:
            result = node.output[0]
            node.op_type, node.output[0] = "Erf", f"{result}/erf"
            graph.initializer.append(make_tensor(f"{result}/one", number_type, [], [1]))
            graph.node.insert(position + 1, make_node("Sub", [f"{result}/one", f"{result}/erf"], [result]))


def _linear(layer: Dense) -> torch.nn.Linear:
    outputs, inputs = layer.weight.shape
    module = torch.nn.Linear(inputs, outputs, bias=layer.bias is not None, device="meta")
    for part in layer.spots:
        setattr(
            module,
            part,
            torch.nn.Parameter(getattr(layer, part).clone(memory_format=torch.contiguous_format)),
        )
    return module


def _put(graph: onnx.GraphProto, spot: Spot, weight: Tensor, name: str) -> None:
    """Exporters store equal weights once. One that is shared so, or is made by a node, gets a tensor of its own."""
    array, old = (
        (weight.T if spot.is_transposed else weight).reshape(spot.shape).numpy(),
        graph.node[spot.node].input[spot.input],
    )
    stored = {each.name: each for each in graph.initializer}
    if old in stored and sum(list(node.input).count(old) for node in graph.node) == 1:
        # The numbers go into the field that held the old ones, so that reverting gives the very same file.
        tensor, is_raw = stored[old], stored[old].HasField("raw_data")
        field = "raw_data" if is_raw else onnx.helper.tensor_dtype_to_field(tensor.data_type)
        numbers = numpy_helper.from_array(array).raw_data if is_raw else array.ravel()
        tensor.ClearField(field)
        tensor.MergeFrom(
            TensorProto(
                **{field: getattr(make_tensor(old, tensor.data_type, array.shape, numbers, is_raw), field)}
            )
        )
        return
    taken = {
        *stored,
        *(each.name for each in graph.input),
        *(made for node in graph.node for made in node.output),
    }
    while name in taken:
        name += "_"
    graph.initializer.append(numpy_helper.from_array(array, name))
    graph.node[spot.node].input[spot.input] = name
