import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from torch import nn

import proofglass
from proofglass.models.loading import weights_sha256
from proofglass.repair import gradients as g
from tests.repair.gradients.helpers import Residual, gradient, mlp, patched, proved, seeded, two_units

ONE = torch.tensor([[1.0]])


@pytest.mark.parametrize(("norm", "answer"), [("l1", [0, 1.5]), ("linf", [1, 1]), ("l2", [0.6, 1.2])])
def test_known_answers(norm, answer):
    run = g.edit(two_units(), ONE, [g.Bounds(feature=0, low=3)], norm=norm)
    assert patched(two_units(), run)[2].weight[0].tolist() == pytest.approx(answer, abs=1e-4)
    assert proved(run) and "given inputs only" in run.claim("constraints").text


def full_program(model, inputs, layer):
    """Every row of "the slope in input 0 is 0.01 or more, and no unit switches", by autograd."""
    model = copy.deepcopy(model).double()
    weight, bias = model[layer].weight, model[layer].bias

    def quantities(flat):
        x, margins = inputs.double().requires_grad_(), []
        h = x
        for number, part in enumerate(model):
            if number == layer:
                h = h @ (weight + flat[: weight.numel()].view_as(weight)).T + bias + flat[weight.numel() :]
                continue
            if number > layer and isinstance(part, nn.ReLU):
                margins.append((h * h.sign().detach()).flatten())
            h = part(h)
        return torch.cat([torch.autograd.grad(h.sum(), x, create_graph=True)[0][:, 0] - 0.01, *margins])

    zero = torch.zeros(weight.numel() + len(bias), dtype=torch.float64)
    return torch.autograd.functional.jacobian(quantities, zero).numpy(), quantities(zero).detach().numpy()


@settings(max_examples=24)
@given(st.integers(0, 999), st.sampled_from([2, 4]), st.sampled_from(["l1", "linf", "l2"]))
def test_the_edit_is_as_small_as_the_full_program_allows(seed, layer, norm):
    model, inputs = mlp(3, 8, 6, 1, seed=seed), torch.randn(8, 3)
    rows, start = full_program(model, inputs, layer)
    count, rule = rows.shape[1], [g.Bounds(feature=0, low=0.01)]
    if not optimize.linprog(np.zeros(count), -rows, start, bounds=(None, None)).success:
        with pytest.raises(g.InfeasibleError):
            g.edit(model, inputs, rule, layer=str(layer), norm=norm)
        return
    if norm == "l2":
        best = (
            optimize.minimize(
                lambda d: (d @ d, 2 * d),
                np.zeros(count),
                jac=True,
                constraints={"type": "ineq", "fun": lambda d: start + rows @ d, "jac": lambda d: rows},
                tol=1e-14,
            ).fun
            ** 0.5
        )
    else:
        sizes = np.eye(count) if norm == "l1" else np.ones((count, 1))
        blocks = [
            [-rows, np.zeros((len(rows), sizes.shape[1]))],
            [np.eye(count), -sizes],
            [-np.eye(count), -sizes],
        ]
        costs = np.r_[np.zeros(count), np.ones(sizes.shape[1])]
        best = optimize.linprog(
            costs, np.block(blocks), np.r_[start, np.zeros(2 * count)], bounds=(None, None)
        ).fun
    run = g.edit(model, inputs, rule, layer=str(layer), norm=norm)
    assert proved(run) and (gradient(patched(model, run), inputs)[:, 0] >= 0.01).all()
    assert run.claim("edit/size").value[norm] == pytest.approx(best, rel=2e-3, abs=1e-5)


def test_least_drift_moves_the_outputs_less_than_the_least_weights_do():
    model, inputs = mlp(3, 32, 1), torch.randn(200, 3)
    rule = [g.Bounds(feature=0, low=0.5, at=[0, 1, 2])]
    drift = {
        norm: (patched(model, g.edit(model, inputs, rule, norm=norm))(inputs) - model(inputs)).square().mean()
        for norm in ("drift", "l2", "l1")
    }
    assert drift["drift"] < 0.5 * min(drift["l2"], drift["l1"])


def test_every_kind_of_constraint_holds_together():
    model, inputs = mlp(3, 64, 2, activation=nn.GELU), torch.randn(5, 3)
    rules = [
        g.Monotone(feature="A", increasing=False),
        g.Invariant(direction=[0, 1, 1], tolerance=1e-3),
        g.Linear(matrix=[[1, -1, 0], [0, 0, 1]], low=[1, -np.inf], high=[2, 0], output=1),
        g.KeepOutputs(tolerance=0.01),
        g.KeepLabels(),
    ]
    before = weights_sha256(model)
    run = g.edit(model, inputs, rules, features=["a", "b", "c"], norm="l2")
    edited = patched(model, run)
    first, second = gradient(edited, inputs), gradient(edited, inputs, 1)
    assert (first[:, 0] <= 0).all() and ((first[:, 1] + first[:, 2]).abs() <= 1e-3).all()
    assert (second[:, 0] - second[:, 1] >= 1).all() and (second[:, 2] <= 0).all()
    assert (edited(inputs) - model(inputs)).abs().max() <= 0.01
    assert weights_sha256(model) == before and proved(run) and proofglass.verify(run).ok


@pytest.mark.parametrize(("groups", "norm"), [(1, "drift"), (1, "l1"), (2, "l2")])
def test_a_convolution_before_a_skip_connection_and_pooling(groups, norm):
    model, inputs = seeded(lambda: Residual(groups)), torch.randn(2, 2, 6, 6)
    start = gradient(model, inputs).flatten(1)[:, 14]
    run = g.edit(model, inputs, [g.Bounds(feature=14, low=start + 0.005)], layer="second", norm=norm)
    assert (gradient(patched(model, run), inputs).flatten(1)[:, 14] >= start + 0.005).all()
    assert proved(run) and proofglass.verify(run).ok


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_constraints_hold_in_the_deployed_number_type(dtype):
    model, inputs = mlp(3, 32, 1).to(dtype), torch.randn(20, 3)
    run = g.edit(model, inputs, [g.Bounds(feature=0, low=0.25)])
    assert (gradient(patched(model, run), inputs.to(dtype))[:, 0] >= 0.25).all()
    assert str(dtype).removeprefix("torch.") in run.claim("constraints").text and proofglass.verify(run).ok


def test_a_band_narrower_than_rounding_is_not_called_proved():
    model = mlp(3, 32, 1).bfloat16()
    run = g.edit(model, torch.randn(4, 3), [g.Bounds(feature=0, low=0.30001, high=0.30002)])
    assert run.claim("constraints").status == "unknown" and proofglass.verify(run).ok


def test_constraints_that_already_hold_change_nothing():
    model = mlp(2, 8, 1)
    run = g.edit(model, torch.randn(9, 2), [g.Bounds(feature=0, low=-100)])
    assert weights_sha256(patched(model, run)) == weights_sha256(model) and proofglass.verify(run).ok


@pytest.mark.parametrize("norm", ["drift", "l1", "linf"])
def test_a_conflict_is_named_and_nothing_is_written(norm, tmp_path):
    rules = [g.Monotone(feature=1), g.Bounds(feature=0, low=1), g.Bounds(feature=0, high=0.5, at=[7])]
    with pytest.raises(g.InfeasibleError, match="constraint 3 at input row 7") as caught:
        g.edit(mlp(2, 64, 1, activation=nn.Tanh), torch.randn(10, 2), rules, norm=norm, out=tmp_path / "run")
    assert caught.value.conflict == ((2, "input row 7"), (3, "input row 7"))
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("model", "inputs", "options", "message"),
    [
        (two_units().train(), ONE, {}, "training mode"),
        (two_units(), [[1.0], [0.0]], {}, "row 1 sits on a kink of relu"),
        (two_units(), [[1.0], [np.nan]], {}, "row 1: it holds a NaN"),
        (two_units(), [[-1.0]], {}, "constraint 1 at input row 0"),
        (two_units(), [[1.0, 2.0]], {}, "cannot be run on inputs of shape"),
        (two_units(), ONE, {"layer": "1"}, "ReLU is not a plain linear"),
        (two_units(), ONE, {"layer": "head"}, 'no layer "head"'),
        (two_units(), ONE, {"norm": "L3"}, "`norm`.* is not known"),
        (mlp(1, 4, 1, activation=nn.Tanh), ONE, {"layer": "0"}, '"tanh" comes after it'),
    ],
)
def test_bad_input_gets_a_clear_message(model, inputs, options, message):
    with pytest.raises(proofglass.InputError, match=message):
        g.edit(model, inputs, [g.Bounds(feature=0, low=3)], **options)


def test_a_module_that_cannot_be_saved_is_edited_and_verify_says_so():
    class Odd(nn.Sequential):
        def forward(self, x):
            return super().forward(torch.special.erf(x))

    run = g.edit(Odd(*mlp(1, 8, 1)).eval(), ONE, [g.Bounds(feature=0, low=3)])
    found = proofglass.verify(run)
    assert proved(run) and "erf" in run.warnings[0] and found.unchecked and not found.failures
