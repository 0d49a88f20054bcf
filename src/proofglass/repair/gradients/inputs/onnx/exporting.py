"""Writing a module as ONNX, with PyTorch's exporter."""

import copy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Module

from proofglass.core.errors import InputError
from proofglass.repair.gradients.inputs.onnx.network import OnnxNetwork
from proofglass.repair.gradients.model.calling import batches, outputs


@torch.no_grad()
def exported(model: Module, example: Tensor, path: Path) -> OnnxNetwork:
    """Return a module as an ONNX network for any size of batch, once that is seen to give the module's outputs."""
    if isinstance(model, OnnxNetwork):
        return model
    model = copy.deepcopy(model).cpu()
    _, batch = next(batches(model, example))
    try:
        # The exporter takes an axis of size 1 for fixed.
        program = torch.onnx.export(
            model,
            (torch.cat([batch[:1]] * 2),),
            input_names=["inputs"],
            output_names=["outputs"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        problem = f"PyTorch cannot export it ({str(error.__cause__ or error).partition(chr(10))[0]})"
        raise InputError("the model", "", problem, "Use plain layers") from error
    assert program
    written = program.model_proto
    for node in written.graph.node:
        node.ClearField("metadata_props")  # They hold the paths of the source files.
    network = OnnxNetwork(written.SerializeToString(), path)
    ours, theirs = network(batch.clone()), outputs(model, batch)
    if not torch.allclose(ours, theirs, 0, torch.finfo(batch.dtype).eps ** 0.5 * float(theirs.abs().max())):
        raise InputError("the model", "", "its export gives other outputs than it does", "Use plain layers")
    return network
