import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.solve.enclosure import Enclosure
from tests.repair.gradients.helpers import gradient, mlp, patched, proved

ACTIVATIONS = [nn.ReLU, nn.LeakyReLU, nn.Hardtanh, nn.Tanh, nn.Sigmoid]


@settings(max_examples=40)
@given(st.integers(0, 999), st.sampled_from(ACTIVATIONS), st.sampled_from([1.0, 0.1, 0.01]))
def test_bounds_contain_autograd_and_no_broken_cell_is_settled(seed, activation, radius):
    model = mlp(2, 8, 8, 1, activation=activation, seed=seed).double()
    centre, direction = torch.randn(2, 2).double().numpy()
    low, high = centre[None] - radius, centre[None] + radius
    points = torch.tensor(np.random.default_rng(seed).uniform(low, high, (500, 2)))
    slopes = gradient(model, points).numpy() @ direction
    rule = g.Monotone(feature=0, over=g.Box(low=low[0], high=high[0]))
    enclosure = Enclosure(read_stages(model, Problem(inputs=points, constraints=[rule])))
    least, greatest = enclosure.bounds(low, high, direction, 0)
    assert least.item() <= slopes.min() and slopes.max() <= greatest.item()
    assert not enclosure.judge(low, high, [(direction, slopes.min() + 1e-9)], 0).settled.any()
    at_centre = enclosure.bounds(centre[None], centre[None], direction, 0)
    assert np.ravel(at_centre) == pytest.approx(
        gradient(model, torch.tensor(centre[None])).numpy()[0] @ direction
    )


@pytest.mark.parametrize(("activation", "layer"), [(nn.ReLU, None), (nn.Tanh, None), (nn.LeakyReLU, "2")])
def test_a_box_is_proved_and_a_dense_grid_agrees(activation, layer):
    model, inputs = mlp(2, 12, 12, 1, activation=activation, seed=3), torch.randn(50, 2)
    grid = torch.cartesian_prod(*[torch.linspace(-2, 2, 301)] * 2)
    assert gradient(model, grid)[:, 0].min() < 0
    run = g.edit(model, inputs, [g.Monotone(feature=0, over=g.Box(low=[-2, -2], high=[2, 2]))], layer=layer)
    assert proved(run) and "1 over a whole box" in run.claim("constraints").text
    assert gradient(patched(model, run), grid)[:, 0].min() >= 0 and proofglass.verify(run).ok


def test_a_dip_between_all_sampled_points_is_found_and_mended():
    model = mlp(1, 3, 1)
    model[0].weight.data, model[0].bias.data = torch.ones(3, 1), torch.tensor([1, -0.3, -0.30001])
    model[2].weight.data = torch.tensor([[1.0, -5.0, 5.0]])
    run = g.edit(model, torch.rand(9, 1), [g.Monotone(feature=0, over=g.Box(low=[0], high=[1]))])
    assert run.table("points")["slack_before"].min() > 0
    assert proved(run) and gradient(patched(model, run), torch.tensor([[0.300005]])) >= 0


def test_a_branch_that_no_sample_takes_is_not_proved_away():
    class Branching(nn.Sequential):
        def forward(self, x):
            return super().forward(-x if (x == 0.123).any() else x)

    rule = g.Monotone(feature=0, over=g.Box(low=[0], high=[1]))
    with pytest.raises(proofglass.InputError, match="branches on its input"):
        g.edit(Branching(*mlp(1, 8, 1)).eval(), torch.rand(9, 1), [rule])


def test_training_fits_a_function_whose_slope_it_may_not_follow():
    model, inputs = mlp(1, 32, 1, activation=nn.Tanh), torch.linspace(-3, 3, 200)[:, None]
    rule = g.Bounds(feature=0, low=-0.8, high=0.8, over=g.Box(low=[-3], high=[3]))
    held_out = 6 * torch.rand(100, 1) - 3
    run = g.train(
        model, inputs, inputs.sin(), [rule], steps=500, held_out=held_out, held_out_targets=held_out.sin()
    )
    assert gradient(patched(model, run), torch.linspace(-3, 3, 20001)[:, None]).abs().max() <= 0.8
    assert run.claim("held_out/rmse/after").value < 0.12 and proved(run) and proofglass.verify(run).ok
