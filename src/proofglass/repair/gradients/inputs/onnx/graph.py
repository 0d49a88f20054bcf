"""An ONNX graph as checked nodes, constants and dense layers. Whatever is not understood is refused by name."""

import inspect
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from proofglass.core.errors import InputError, shown
from proofglass.repair.gradients.inputs.naming import Place
from proofglass.repair.gradients.inputs.onnx.operators import MOVING, OPERATORS

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_OLDEST_OPSET = 7
_CUT_SOFTPLUS = 20


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    position: int
    """Among the file's nodes."""


class Spot(NamedTuple):
    """Where a weight enters the file's graph, and in which form."""

    node: int
    input: int
    shape: tuple[int, ...]
    is_transposed: bool = False


class Dense(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    spots: dict[str, Spot]


class Port(NamedTuple):
    name: str
    batch: int
    """The fixed size of the first axis, or 0 if it is free."""
    shape: tuple[int, ...]


@dataclass
class Graph:
    inputs: list[Port]
    outputs: list[str]
    nodes: list[Node] = field(default_factory=list)
    """Those with the operator "Dense" take their turn at `layers`."""
    constants: dict[str, Tensor] = field(default_factory=dict)
    layers: list[Dense] = field(default_factory=list)


def read_graph(model: onnx.ModelProto, path: Place) -> Graph:
    _require_known(model, path)
    constants = {each.name: _tensor(each, path) for each in model.graph.initializer}
    given = [each for each in model.graph.input if each.name not in constants]
    graph = Graph([_port(each, path) for each in given], [each.name for each in model.graph.output])
    if not given or any(port.batch != graph.inputs[0].batch for port in graph.inputs):
        listed = ", ".join(shown(port.name) for port in graph.inputs)
        mend = "Give all one batch axis. Keras leaves a Normalization's constants as inputs: use Rescaling"
        raise InputError(path, "", f"its inputs ({listed}) do not have one row for each case", mend)
    number_type = given[0].type.tensor_type.elem_type
    for each in (*given, *model.graph.output):
        if each.type.tensor_type.elem_type != number_type or number_type not in FLOATS:
            problem = "all inputs and outputs must be tensors of one floating-point type"
            raise InputError(path, f"value {shown(each.name)}", problem, "Export it with float32 for all")
    graph.constants, floating = constants, {each.name for each in given}
    for position, written in enumerate(model.graph.node):
        try:
            node = _node(written, position, graph, path)
            _add(node, graph, floating, number_type)
        except InputError:
            raise
        except (TypeError, ValueError, RuntimeError, LookupError) as error:
            problem = f"this use of {shown(written.op_type)} is not understood ({error})"
            raise InputError(path, _place(written, position), problem, "Export it without that") from None
    _join_softplus(graph, model, path)
    _join_layers(graph)
    return graph


def _place(node: onnx.NodeProto, position: int) -> str:
    return f"node {shown(node.name) if node.name else position}"


def _operator(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _unknown(model: onnx.ModelProto, position: int, path: Place) -> InputError:
    node = model.graph.node[position]
    problem = f"the operator {shown(_operator(node))} is not understood"
    mend = "Export only the operators that the manual lists"
    if any(each.op_type.startswith("Scatter") for each in model.graph.node):
        mend += ". In place of assigning to a column, as in x[:, 0] = ..., join the columns with torch.cat"
    return InputError(path, _place(node, position), problem, mend)


def _require_known(model: onnx.ModelProto, path: Place) -> None:
    for position, node in enumerate(model.graph.node):
        if _operator(node) not in (*OPERATORS, "Constant", "Greater", "Where"):
            raise _unknown(model, position, path)
    for opset in model.opset_import:
        if (
            opset.domain in ("", "ai.onnx")
            and not _OLDEST_OPSET <= opset.version <= onnx.defs.onnx_opset_version()
        ):
            mend = f"Export it for one from {_OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}"
            raise InputError(path, "", f"it is for opset {opset.version}", mend)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(path, "", f"this is not a valid ONNX model ({error})", "Export it again") from None
    if model.functions or model.graph.sparse_initializer:
        raise InputError(path, "", "it has functions of its own, or sparse weights", "Export it without them")


def _port(value: onnx.ValueInfoProto, path: Place) -> Port:
    sizes = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    if not sizes or min(sizes[1:], default=1) < 1:
        problem = "it needs a batch axis, and then axes of fixed sizes"
        raise InputError(path, f"input {shown(value.name)}", problem, "Export it with such a shape")
    return Port(value.name, max(sizes[0], 0), tuple(sizes[1:]))


def _tensor(stored: TensorProto, path: Place) -> Tensor:
    try:
        return torch.tensor(numpy_helper.to_array(stored))
    except (TypeError, ValueError) as error:
        problem = f"it is damaged, or not of a plain number type ({error})"
        raise InputError(
            path, f"tensor {shown(stored.name)}", problem, "Export it again, in float32"
        ) from None


def _node(written: onnx.NodeProto, position: int, graph: Graph, path: Place) -> Node:
    def read(attribute: onnx.AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        return (
            _tensor(value, path)
            if isinstance(value, TensorProto)
            else value.decode()
            if isinstance(value, bytes)
            else value
        )

    attributes = {each.name: read(each) for each in written.attribute}
    node = Node(_operator(written), tuple(written.input), tuple(written.output), attributes, position)
    if node.operator == "ai.onnx.ml.Scaler":
        names = {f"{node.outputs[0]}\0{key}": attributes.pop(key) for key in ("offset", "scale")}
        graph.constants |= {name: torch.tensor(np.float32(values)) for name, values in names.items()}
        return replace(node, inputs=(*node.inputs, *names))
    if node.operator == "Split":
        attributes.setdefault("num_outputs", len(node.outputs))
    elif any(node.outputs[1:]):
        raise ValueError("it has several outputs")
    return node


def _add(node: Node, graph: Graph, floating: set[str], number_type: int) -> None:
    """Keep a node, or the constant that it gives. `floating` has the floats that are no constants."""
    constants, result = graph.constants, node.outputs[0]
    if node.operator == "Constant":
        ((key, value),) = node.attributes.items()
        constants[result] = value if key == "value" else torch.tensor(value)
        return
    types = {constants[name].numpy().dtype for name in node.inputs if name in constants}
    floats = {helper.np_dtype_to_tensor_dtype(each) for each in types if each.kind == "f"}
    if floats - {number_type}:
        raise ValueError("it mixes number types")
    has_floats = bool(floats) or not floating.isdisjoint(node.inputs)
    own_type = number_type if has_floats else TensorProto.INT64
    if node.operator == "Cast" and node.attributes["to"] != own_type:
        raise ValueError(f"it casts to {TensorProto.DataType.Name(node.attributes['to']).lower()}")
    if function := OPERATORS.get(node.operator):
        inspect.signature(function).bind(*node.inputs, **node.attributes)
    if function and node.operator in MOVING and all(name in constants for name in node.inputs):
        constants[result] = function(*(constants[name] for name in node.inputs), **node.attributes)
        return
    if has_floats and node.operator != "Shape":
        floating.update(node.outputs)
    graph.nodes.append(node)


def _join_softplus(graph: Graph, model: onnx.ModelProto, path: Place) -> None:
    """PyTorch writes `Where(z > 20, x, Softplus(z) / beta)` with z = beta x, which is softplus as it computes it."""
    makers = {node.outputs[0]: node for node in graph.nodes}

    def made_by(name: str, operator: str) -> tuple[str, ...]:
        return makers[name].inputs if name in makers and makers[name].operator == operator else ()

    def value(name: str) -> float:
        return (
            graph.constants[name].item()
            if name in graph.constants and graph.constants[name].numel() == 1
            else np.nan
        )

    def is_softplus(condition: str, x: str, otherwise: str) -> bool:
        match made_by(condition, "Greater"), made_by(otherwise, "Div"):
            case (z, cut), () if z == x:
                return value(cut) >= _CUT_SOFTPLUS and made_by(otherwise, "Softplus") == (z,)
            case (z, cut), (smooth, beta):
                factors = [name for name in made_by(z, "Mul") if name != x]
                is_scaled = len(factors) == 1 and value(factors[0]) == value(beta)
                return is_scaled and value(cut) >= _CUT_SOFTPLUS and made_by(smooth, "Softplus") == (z,)
        return False

    nodes = [
        replace(node, operator="Identity", inputs=node.inputs[2:])
        if node.operator == "Where" and is_softplus(*node.inputs)
        else node
        for node in graph.nodes
    ]
    used = {*graph.outputs, *(name for node in nodes for name in node.inputs)}
    graph.nodes = [node for node in nodes if node.operator != "Greater" or node.outputs[0] in used]
    if left := [node for node in graph.nodes if node.operator not in OPERATORS]:
        raise _unknown(model, left[-1].position, path)


def _join_layers(graph: Graph) -> None:
    """Make a layer of each product with a constant matrix, and of the constant that is added to it next."""
    uses = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.inputs)])
    adders = {name: node for node in graph.nodes if node.operator == "Add" for name in node.inputs}
    nodes, absorbed = [], set()
    for node in graph.nodes:
        adder = adders.get(node.outputs[0]) if uses[node.outputs[0]] == 1 else None
        if layer := _dense(node, adder, graph.constants):
            last = (
                adder
                if adder and "bias" in layer.spots and layer.spots["bias"].node == adder.position
                else node
            )
            absorbed.add(last.position)
            graph.layers.append(layer)
            nodes.append(Node("Dense", node.inputs[:1], last.outputs, {}, node.position))
        elif node.position not in absorbed:
            nodes.append(node)
    graph.nodes = nodes


def _dense(node: Node, adder: Node | None, constants: dict[str, Tensor]) -> Dense | None:
    matrix = constants.get(node.inputs[1]) if node.operator in ("Gemm", "MatMul") else None
    options = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.attributes
    is_plain = (options["alpha"], options["beta"], options["transA"]) == (1, 1, 0)
    if matrix is None or matrix.ndim != 2 or not is_plain:
        return None
    weight = matrix if options["transB"] else matrix.T
    spots = {"weight": Spot(node.position, 1, tuple(matrix.shape), not options["transB"])}
    if has_own_bias := any(node.inputs[2:]):
        holder, place = node, 2
    elif adder:
        holder, place = adder, 1 - adder.inputs.index(node.outputs[0])
    else:
        return Dense(weight, None, spots)
    bias = constants.get(holder.inputs[place])
    if bias is None or tuple(bias.shape) not in ((len(weight),), (1, len(weight))):
        return None if has_own_bias else Dense(weight, None, spots)
    return Dense(weight, bias.flatten(), spots | {"bias": Spot(holder.position, place, tuple(bias.shape))})
