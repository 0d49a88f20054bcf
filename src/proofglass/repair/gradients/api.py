"""The ways in: check a model, edit it, train it under hard constraints, or do any of these as a spec says."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias, Union

from proofglass.core.commands import command, under
from proofglass.core.errors import InputError, no_effect
from proofglass.core.options import Argument, Force, Option, Out, Seed
from proofglass.core.types import File, TableSource
from proofglass.models.devices import full_float32
from proofglass.models.options import Device
from proofglass.repair.gradients.options import TIME_LIMIT, Against, Norm, TimeLimit, Training

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor
    from torch.nn import Module
    from transformers import PreTrainedTokenizerBase

    from proofglass.core.run import Run
    from proofglass.repair.gradients.model.constraints import Constraint
    from proofglass.repair.gradients.model.evidence import Outcome
    from proofglass.repair.gradients.model.problem import Problem

Batch: TypeAlias = Union["Tensor", "ArrayLike", TableSource]
"""One input in each row."""
Network: TypeAlias = Union["Module", File]
Spec: TypeAlias = Annotated[
    File, Argument("TOML file with the model, the inputs and the constraints.", "SPEC")
]
_NEEDS = ("torch",)
_CLAIMS = "constraints constraints/* file edit/size" + under("held_out", "drift changed accuracy/* rmse/*")
_CHECKS = "constraints constraints/* file" + under("held_out", "accuracy rmse")


@command("", stored_as="gradients check", claims=_CHECKS, needs=_NEEDS)
def check(
    model: Network,
    inputs: Batch | None,
    constraints: Sequence["Constraint"],
    *,
    held_out: Batch | None = None,
    held_out_targets: Batch | None = None,
    features: Sequence[str] = (),
    tokenizer: "PreTrainedTokenizerBase | None" = None,
    time_limit: TimeLimit = TIME_LIMIT,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Prove each constraint of the model as it is, or refute it with a counterexample. Nothing is edited.

    `model` is a module, or the path of an ONNX file or a saved network. `inputs` may be None if every
    constraint has a box.
    """
    from proofglass.repair.gradients.inputs.arguments import read_problem, ready
    from proofglass.repair.gradients.inputs.naming import RowNaming
    from proofglass.repair.gradients.inputs.network import saved_names
    from proofglass.repair.gradients.solve.proving import examine

    network = ready(model, device)
    rows = RowNaming.of(saved_names(network), features, inputs, constraints)
    problem = read_problem(rows, inputs, constraints, held_out, held_out_targets, tokenizer)
    dtype = str(next(network.parameters()).dtype).removeprefix("torch.")
    as_read = {"dtype": dtype, "architecture": type(network).__name__}
    return _publish("check", network, problem, lambda: examine(network, problem, time_limit, seed), as_read)


@command("", stored_as="gradients edit", claims=_CLAIMS, needs=_NEEDS)
def edit(
    model: Network,
    inputs: Batch,
    constraints: Sequence["Constraint"],
    *,
    layer: str | None = None,
    norm: Annotated[Norm, Option("What is kept small.")] = "drift",
    reference: Batch | None = None,
    held_out: Batch | None = None,
    held_out_targets: Batch | None = None,
    features: Sequence[str] = (),
    tokenizer: "PreTrainedTokenizerBase | None" = None,
    time_limit: TimeLimit = TIME_LIMIT,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Find the least change of one layer after which the constraints hold. The module is left as it is.

    `layer` defaults to the last linear one. The norm "drift" is the mean squared change of that layer's
    output on `reference`, which defaults to the inputs. `features` lists the inputs
    in the model's order, by which a frame's columns are found, and `tokenizer` spells tokens.
    Raises `InfeasibleError` when no change will do.
    """
    from proofglass.repair.gradients.inputs.arguments import read_problem, ready, rows_like
    from proofglass.repair.gradients.inputs.naming import RowNaming
    from proofglass.repair.gradients.inputs.network import saved_names
    from proofglass.repair.gradients.solve.proving import Prover
    from proofglass.repair.gradients.solve.search import Search

    network = ready(model, device)
    if reference is not None and norm != "drift":
        raise no_effect("reference", f'with the norm "{norm}"')
    rows = RowNaming.of(saved_names(network), features, inputs, constraints)
    problem = read_problem(rows, inputs, constraints, held_out, held_out_targets, tokenizer)
    usual = problem.inputs if reference is None else rows_like(problem, rows, reference, "reference")
    as_read = {"layer": layer or "the last linear one", "reference rows": len(usual)}

    def find() -> "Outcome":
        return Search(network, problem, layer, norm, usual, Prover(problem, time_limit, seed)).run()

    return _publish("edit", network, problem, find, as_read)


@command("", stored_as="gradients train", claims=_CLAIMS, needs=_NEEDS)
def train(
    model: Network,
    inputs: Batch,
    targets: Batch,
    constraints: Sequence["Constraint"],
    *,
    steps: Annotated[int, Option("Steps of gradient descent.", least=1)] = 2000,
    rate: Annotated[float, Option("The learning rate.", above=0)] = 0.01,
    penalty: Annotated[float, Option("The weight of a broken constraint in the loss.", least=0)] = 10.0,
    against: Annotated[
        Against, Option("Whether training meets a box by its bounds, or at samples of it.")
    ] = "auto",
    held_out: Batch | None = None,
    held_out_targets: Batch | None = None,
    features: Sequence[str] = (),
    time_limit: TimeLimit = TIME_LIMIT,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Train the network under the constraints, and then make them certain.

    The patch takes the module as it was given to the trained network. The module is left as it is.
    """
    from proofglass.repair.gradients.inputs.arguments import read_problem, ready
    from proofglass.repair.gradients.inputs.naming import RowNaming
    from proofglass.repair.gradients.inputs.network import saved_names
    from proofglass.repair.gradients.model.problem import as_tensor
    from proofglass.repair.gradients.solve.training import train_under

    network = ready(model, device)
    rows = RowNaming.of(saved_names(network), features, inputs, constraints)
    problem, wanted = (
        read_problem(rows, inputs, constraints, held_out, held_out_targets, None),
        as_tensor(targets, "targets"),
    )
    if len(wanted) != len(problem.inputs) or not problem.inputs.is_floating_point():
        raise InputError("targets", "", "training needs float inputs, and one target for each", "Give those")

    def find() -> "Outcome":
        return train_under(
            network, problem, wanted, Training(steps, rate, penalty, against), time_limit, seed
        )

    return _publish("train", network, problem, find, {})


@command("repair gradients", claims=_CLAIMS, needs=_NEEDS)
def run_spec(
    path: Spec,
    *,
    time_limit: TimeLimit = TIME_LIMIT,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Edit one layer, or train the network, so that its gradients provably obey constraints.

    Paths in the spec are relative to its own folder.
    """
    from proofglass.repair.gradients.inputs.spec import read_spec

    arguments, reader = read_spec(Path(path))
    with reader.carrying_out(Path(path)):
        function = train if "targets" in arguments else edit
        return function(**arguments, time_limit=time_limit, device=device, seed=seed, out=out, force=force)


@command("repair gradients-check", claims=_CHECKS, needs=_NEEDS)
def check_spec(
    path: Spec,
    *,
    model: Annotated[
        File | None, Option("Check this in place of the spec's model.", "MODEL", place=True)
    ] = None,
    time_limit: TimeLimit = TIME_LIMIT,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Prove or refute constraints on the gradients of a model as it is, such as the ONNX file that you deploy."""
    from proofglass.repair.gradients.inputs.spec import read_spec

    arguments, reader = read_spec(Path(path), checking=True, instead=model)
    with reader.carrying_out(Path(path)):
        return check(**arguments, time_limit=time_limit, device=device, seed=seed, out=out, force=force)


@full_float32()
def _publish(
    task: str,
    model: "Module",
    problem: "Problem",
    find: Callable[[], "Outcome"],
    as_read: Mapping[str, object],
) -> "Run":
    from hashlib import sha256

    from proofglass.core.inputs import Embedded
    from proofglass.core.work import begin
    from proofglass.models.patch import Patch, changed
    from proofglass.models.patch_file import PATCH, patch_bytes
    from proofglass.repair.gradients.findings import EXPORT, of_evidence
    from proofglass.repair.gradients.inputs.arguments import as_inputs, require_one_function
    from proofglass.repair.gradients.inputs.network import network_bytes
    from proofglass.repair.gradients.inputs.sources import reading_notes
    from proofglass.repair.gradients.model.evidence import gather

    require_one_function(model, problem.inputs)
    sources, notes = as_inputs(model, problem)
    with begin({**sources, "problem": Embedded(".safetensors", problem.to_bytes())}, as_read) as work:
        work.notes += [*reading_notes.get(), *notes]
        outcome, source, file = find(), sources["model"], ""
        artefacts = {} if task == "check" else {PATCH: patch_bytes(Patch.of(model, outcome.changes))}
        if isinstance(source, Embedded) and source.suffix == ".onnx":
            if task != "check":
                with changed(model, outcome.changes):
                    artefacts[EXPORT] = network_bytes(model, problem.inputs)
            file = sha256(artefacts.get(EXPORT, source.content)).hexdigest()
        return work.store(of_evidence(gather(task, model, problem, outcome, file)), artefacts)
