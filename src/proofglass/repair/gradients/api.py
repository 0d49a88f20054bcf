"""The ways in: edit a trained model, train one under hard constraints, or do either as a spec says."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias, Union

from proofglass.core.commands import command, under
from proofglass.core.errors import InputError, no_effect
from proofglass.core.options import Argument, Force, Option, Out, Seed
from proofglass.core.types import File, TableSource
from proofglass.models.devices import full_float32
from proofglass.models.options import Device
from proofglass.repair.gradients.options import Norm

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor
    from torch.nn import Module
    from transformers import PreTrainedTokenizerBase

    from proofglass.core.run import Run
    from proofglass.repair.gradients.model.constraints import Constraint
    from proofglass.repair.gradients.model.evidence import LastEdit
    from proofglass.repair.gradients.model.problem import Problem

Batch: TypeAlias = Union["Tensor", "ArrayLike", TableSource]
"""One input in each row."""
_NEEDS = ("torch", "safetensors")
_CLAIMS = "constraints constraints/* edit/size" + under("held_out", "drift changed accuracy/* rmse/*")


@command("", stored_as="gradients edit", claims=_CLAIMS, needs=_NEEDS)
def edit(
    model: "Module",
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
    from proofglass.repair.gradients.solve.search import Search

    model = ready(model, device)
    if reference is not None and norm != "drift":
        raise no_effect("reference", f'with the norm "{norm}"')
    rows = RowNaming.of(saved_names(model), features, inputs, constraints)
    problem = read_problem(rows, inputs, constraints, held_out, held_out_targets, tokenizer)
    usual = problem.inputs if reference is None else rows_like(problem, rows, reference, "reference")
    as_read = {"layer": layer or "the last linear one", "reference rows": len(usual)}
    return _publish(
        model, problem, lambda: Search(model, problem, layer, norm, usual).run(), as_read, trained=False
    )


@command("", stored_as="gradients train", claims=_CLAIMS, needs=_NEEDS)
def train(
    model: "Module",
    inputs: Batch,
    targets: Batch,
    constraints: Sequence["Constraint"],
    *,
    steps: Annotated[int, Option("Steps of gradient descent.", least=1)] = 2000,
    rate: Annotated[float, Option("The learning rate.", above=0)] = 0.01,
    penalty: Annotated[float, Option("The weight of a broken constraint in the loss.", least=0)] = 10.0,
    held_out: Batch | None = None,
    held_out_targets: Batch | None = None,
    features: Sequence[str] = (),
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Train every weight with a penalty on the derivative constraints, then make all constraints certain.

    The patch takes the module as it was given to the trained network. The module is left as it is.
    """
    from proofglass.repair.gradients.inputs.arguments import read_problem, ready
    from proofglass.repair.gradients.inputs.naming import RowNaming
    from proofglass.repair.gradients.inputs.network import saved_names
    from proofglass.repair.gradients.model.problem import as_tensor
    from proofglass.repair.gradients.solve.training import train_under

    model = ready(model, device)
    rows = RowNaming.of(saved_names(model), features, inputs, constraints)
    problem, wanted = (
        read_problem(rows, inputs, constraints, held_out, held_out_targets, None),
        as_tensor(targets, "targets"),
    )
    if len(wanted) != len(problem.inputs) or not problem.inputs.is_floating_point():
        raise InputError("targets", "", "training needs float inputs, and one target for each", "Give those")

    def find() -> "LastEdit":
        return train_under(model, problem, wanted, steps=steps, rate=rate, penalty=penalty, seed=seed)

    return _publish(model, problem, find, {}, trained=True)


@command("repair gradients", claims=_CLAIMS, needs=_NEEDS)
def run_spec(
    path: Annotated[File, Argument("TOML file with the model, the inputs and the constraints.", "SPEC")],
    *,
    device: Device = None,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Edit one layer so that the model's gradients provably obey constraints.

    Paths in the spec are relative to its own folder.
    """
    from proofglass.repair.gradients.inputs.spec import read_spec

    arguments, reader = read_spec(Path(path))
    with reader.carrying_out(Path(path)):
        function = train if "targets" in arguments else edit
        return function(**arguments, device=device, seed=seed, out=out, force=force)


@full_float32()
def _publish(
    model: "Module",
    problem: "Problem",
    find: Callable[[], "LastEdit"],
    as_read: Mapping[str, object],
    *,
    trained: bool,
) -> "Run":
    from proofglass.core.inputs import Embedded
    from proofglass.core.work import begin
    from proofglass.models.patch import Patch
    from proofglass.models.patch_file import PATCH, patch_bytes
    from proofglass.repair.gradients.findings import of_patch
    from proofglass.repair.gradients.inputs.arguments import as_input, require_one_function
    from proofglass.repair.gradients.inputs.sources import reading_notes
    from proofglass.repair.gradients.model.evidence import gather
    from proofglass.repair.gradients.solve.cells import settled_leaves

    require_one_function(model, problem.inputs)
    source, notes = as_input(model, problem)
    with begin({"model": source, "problem": Embedded(".safetensors", problem.to_bytes())}, as_read) as work:
        work.notes += [*reading_notes.get(), *notes]
        outcome = find()
        evidence = gather(model, problem, outcome, settled_leaves(model, problem, outcome))
        findings = of_patch(evidence, trained=trained)
        return work.store(findings, {PATCH: patch_bytes(Patch.of(model, outcome.changes))})
