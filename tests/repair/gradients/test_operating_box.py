"""Checking and training over boxes of many inputs, and what the verdict says of its reach."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from proofglass.repair.gradients.solve import bisection
from tests.repair.gradients.helpers import Through, gradient, mlp, patched, proved, seeded
from tests.support import copy_run, edit_claim, edit_table


def cube(inputs, low=-1.0):
    return g.Box(low=[low] * inputs, high=[1] * inputs)


def sample(box, rows=20_000, seed=1):
    """Half of the points are corners."""
    shares = np.random.default_rng(seed).random((rows, box.low.size))
    shares[::2] = shares[::2].round()
    return torch.tensor(box.low + shares * (box.high - box.low)).float()


def trained(model, box, function, rules, steps=200, **options):
    inputs, held_out = sample(box, 800, 2)[1::2], sample(box, 200, 3)[1::2]
    given = {"held_out": held_out, "held_out_targets": function(held_out), "steps": steps, **options}
    run = g.train(model, inputs, function(inputs), rules, **given)
    assert proved(run) and proofglass.verify(run).ok
    return patched(model, run), run.claim("held_out/rmse/after").value / function(held_out).std()


def rising_and_falling(x):
    return (2 * x[:, 0]).tanh() - x[:, 1] + x[:, 2].abs()


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.Softplus, nn.ELU, nn.GELU, nn.SiLU])
def test_training_proves_a_box_of_24_inputs_and_fits(activation):
    box = cube(24)
    rules = [g.Monotone(feature=0, over=box), g.Monotone(feature=1, increasing=False, over=box)]
    model, error = trained(mlp(24, 16, 16, 1, activation=activation), box, rising_and_falling, rules)
    slopes = gradient(model, sample(box))
    assert slopes[:, 0].min() >= 0 >= slopes[:, 1].max() and error < 0.45


class Engineered(nn.Module):
    """Transforms of the inputs, a negative scale, a skip connection, and two outputs."""

    def __init__(self):
        super().__init__()
        self.first, self.inner, self.last = nn.Linear(7, 18), nn.Linear(18, 18), nn.Linear(18, 2)

    def forward(self, x):
        hidden = self.first(
            torch.cat([x[:, :2].log(), x[:, 2:].sqrt(), x[:, 1:2] / x[:, :1] / 5], dim=1)
        ).tanh()
        return -self.last(hidden + F.softplus(self.inner(hidden)))


def test_signs_follow_transforms_skips_and_several_outputs():
    box = cube(6, low=0.2)
    rules = [g.Monotone(feature=0, over=box), g.Monotone(feature=0, output=1, increasing=False, over=box)]
    model, error = trained(
        seeded(Engineered),
        box,
        lambda x: torch.stack([x[:, 0] / x[:, 1].sqrt(), x[:, 3] - x[:, 0]], 1),
        rules,
        400,
    )
    assert gradient(model, sample(box))[:, 0].min() >= 0 >= gradient(model, sample(box), 1)[:, 0].max()
    assert error < 0.2


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
@pytest.mark.parametrize(("low", "high"), [(-0.5, 0.5), (0.1, 1.5)])
def test_training_meets_bounds_that_signs_alone_do_not(activation, low, high):
    box, rules = cube(8), [g.Bounds(feature=0, low=low, high=high, over=cube(8))]
    model, error = trained(mlp(8, 16, 1, activation=activation), box, rising_and_falling, rules, 500)
    slopes = gradient(model, sample(box))[:, 0]
    assert low <= slopes.min() and slopes.max() <= high and error < 0.65


def test_an_edit_for_points_keeps_the_signs_that_prove_a_box():
    box = cube(6)
    rules = [g.Monotone(feature=0, over=box), g.KeepOutputs(at=[0, 1, 2], values=[3, -3, 3], tolerance=0.01)]
    model, _ = trained(mlp(6, 24, 1), box, rising_and_falling, rules)
    assert gradient(model, sample(box))[:, 0].min() >= 0
    assert model(sample(box, 800, 2)[1:6:2])[:, 0].tolist() == pytest.approx([3, -3, 3], abs=0.0101)


def test_training_against_bounds_is_refused_where_signs_cannot_work():
    model = nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4), nn.Linear(4, 1)).eval()
    with pytest.raises(proofglass.InputError, match="signs can make the network monotone"):
        g.train(
            model, torch.rand(9, 2), torch.rand(9), [g.Monotone(feature=0, over=cube(2))], against="bounds"
        )


def test_a_network_that_already_holds_is_not_edited():
    model = mlp(20, 8, 1)
    for weight in model.parameters():
        weight.data.abs_()
    run = g.edit(model, torch.rand(9, 20), [g.Monotone(feature=0, over=cube(20))])
    assert proved(run) and run.claim("edit/size").value["l1"] == 0 and proofglass.verify(run).ok


def needs_halving():
    """Its slope in input 0 is 1.2 + tanh'(a + b) - 2 tanh'(a + b + 0.3), and 18 more inputs do not matter to it."""
    model = mlp(20, 4, 1, activation=nn.Tanh)
    model[0].weight.data[:3], model[0].weight.data[3, 0] = 0, 0
    model[0].weight.data[:2, :2], model[0].weight.data[2, 0] = 1, 0.01
    model[0].bias.data[:3], model[2].weight.data = (
        torch.tensor([0, 0.3, 0]),
        torch.tensor([[1.0, -2, 120, 1]]),
    )
    return model


def test_only_the_inputs_that_matter_are_halved():
    run = g.check(needs_halving(), None, [g.Monotone(feature=0, over=cube(20))])
    assert proved(run) and set(run.table("cells")["axis"]) == {-1, 0, 1} and proofglass.verify(run).ok
    assert (
        gradient(needs_halving(), sample(cube(20)))[:, 0].min() > 0 and "patch.safetensors" not in run.files
    )


@pytest.fixture(scope="module")
def stopped():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bisection, "time", type("Clock", (), {"monotonic": itertools.count().__next__}))
        patch.setattr("proofglass.repair.gradients.solve.proving.time", bisection.time)
        return g.check(needs_halving(), None, [g.Monotone(feature=0, over=cube(20))], time_limit=12)


def test_at_the_time_limit_a_box_is_unknown_with_the_share_that_is_settled(stopped):
    share = stopped.claim("constraints/1/settled").value
    assert (
        0 < share < 1 and f"{int(1000 * share) / 10:g}% of the box" in stopped.claim("constraints/1").reason
    )
    assert stopped.claim("constraints").status == "unknown" and proofglass.verify(stopped).ok


@pytest.fixture(scope="module")
def refuted():
    return g.check(
        mlp(8, 16, 16, 1, activation=nn.GELU), torch.rand(50, 8), [g.Monotone(feature=3, over=cube(8))]
    )


def test_a_counterexample_is_one_for_the_real_network(refuted):
    model, found = mlp(8, 16, 16, 1, activation=nn.GELU), refuted.table("counterexamples")
    point, start, end = torch.tensor(found[["value", "from", "to"]].to_numpy().T).float()
    assert gradient(model, point[None])[0, 3] < 0 and model(end) < model(start) and (end > start).sum() == 1
    assert proved(refuted, False) and proofglass.verify(refuted).ok


def test_a_dip_that_no_sample_meets_is_refuted():
    run = g.check(
        Through(lambda x: x - 5 * x.clamp(0.3, 0.300001)).double(),
        None,
        [g.Monotone(feature=0, over=cube(1))],
    )
    assert proved(run, False) and 0.3 < run.table("counterexamples")["value"][0] < 0.300001


def test_a_check_at_points_names_a_row_that_breaks():
    model, inputs = Through(torch.sin), torch.tensor([[0.0], [3.0], [1.0]])
    run = g.check(model, inputs, [g.Monotone(feature=0), g.Monotone(feature=0, at=[0, 2])])
    assert (
        "first at input row 1" in run.claim("constraints/1").text and run.claim("constraints/2").value is True
    )
    assert proved(run, False) and proofglass.verify(run).ok


def test_verify_catches_a_forged_certificate(stopped, refuted, tmp_path):
    def close_the_open_cells(rows):
        rows[:] = [{**row, "axis": max(row["axis"], -1)} for row in rows]

    forgeries = [
        (stopped, lambda folder: edit_claim(folder, "constraints/1/settled", value=0.999), "are"),
        (refuted, lambda folder: edit_table(folder, "cells", close_the_open_cells), "not settled"),
        (
            refuted,
            lambda folder: edit_table(folder, "counterexamples", lambda r: r[0].update(value=7.0)),
            "no counter",
        ),
        (
            refuted,
            lambda folder: edit_table(folder, "counterexamples", lambda r: r[3].update(to=-2.0)),
            "span",
        ),
        (refuted, lambda folder: edit_claim(folder, "constraints/1/data_inside", value=0.5), "of the data"),
    ]
    for number, (run, forge, words) in enumerate(forgeries):
        forge(folder := copy_run(run, tmp_path / str(number)))
        assert words in proofglass.verify(folder).failures[0]


def test_the_verdict_names_a_box_that_holds_no_data_and_says_what_breaks_outside_it():
    model, inputs = mlp(3, 16, 1, activation=nn.Tanh, seed=4), 3 * torch.randn(200, 3)
    rule = g.Monotone(feature="a", over=g.Box(low=[-1, 0.5, 0.5], high=[1, 0.5, 0.5]))
    run = g.edit(model, inputs, [rule], features=["a", "b", "c"])
    text, between = run.claim("constraints").text, run.claim("constraints/1/between/after")
    assert (
        "a from -1 to 1, b at 0.5, c at 0.5. It holds none of the 200 rows" in text
        and "outside" in run.warnings[0]
    )
    truth = (gradient(patched(model, run), sample(g.Box.around(inputs))[1::2])[:, 0] < 0).float().mean()
    assert 0 < between.interval[0] < truth < between.interval[1] and f"{between.value:.1%}" in text


def test_an_edit_at_points_gives_its_breaks_elsewhere_and_its_cost_in_the_verdict():
    model = mlp(4, 16, 1, activation=nn.Tanh, seed=1)
    inputs, held_out = 2 * torch.randn(4, 4), 2 * torch.randn(300, 4)
    targets = model(held_out).detach()[:, 0] + 0.01 * torch.randn(300)
    run = g.edit(
        model, inputs, [g.Bounds(feature=0, low=0.1)], norm="l1", held_out=held_out, held_out_targets=targets
    )
    edited, text = patched(model, run), run.claim("constraints").text
    for when, each in (("before", model), ("after", edited)):
        breaks = int((gradient(each, held_out)[:, 0] < 0.1).sum())
        assert run.claim(f"constraints/1/held_out/{when}").value == pytest.approx(breaks / 300)
    error = (edited(held_out)[:, 0] - targets).square().mean().sqrt().item()
    assert breaks and f"{breaks} of 300 held-out rows" in text and f"to {error:.3g}, which is" in text
    assert proofglass.verify(run).ok


def test_an_edit_that_makes_a_constraint_worse_between_its_points_says_so():
    model = Through(torch.sin)
    run = g.edit(model, torch.tensor([[-1.7], [1.7]]), [g.Bounds(feature=0, low=0.01)])
    assert (
        run.claim("constraints/1/between/before").value
        < 0.15
        < 0.85
        < run.claim("constraints/1/between/after").value
    )
    assert "break on more points between the inputs" in run.warnings[0]


def test_a_break_in_one_corner_among_a_billion_is_refuted():
    signs = torch.tensor([1.0, 1, -1] * 10)
    model = Through(lambda x: x[:, :1] - 2 * ((x * signs).sum(1, keepdim=True) - 29.99).relu())
    run = g.check(model, None, [g.Monotone(feature=0, over=cube(30))], time_limit=0)
    point = torch.tensor(run.table("counterexamples")["value"].to_numpy()).float()[None]
    assert proved(run, False) and gradient(model, point)[0, 0] == -1 and proofglass.verify(run).ok


def test_the_verdict_names_the_few_of_many_inputs_that_a_box_cuts_short():
    box, model = g.Box(low=[-1] * 19 + [0.9], high=[1] * 20), Through(lambda x: x[:, :1])
    texts = [
        g.check(model, sample(cube(20), 100), [g.Monotone(feature=0, over=each)]).claim("constraints").text
        for each in (box, cube(20))
    ]
    assert "The box is input 19 from 0.9 to 1, and" in texts[0] and "in all 20 features" in texts[1]


class TwoUnits(nn.Module):
    """Its second output is in a unit a thousand times smaller."""

    def __init__(self):
        super().__init__()
        self.layers = mlp(6, 24, 2, activation=nn.Tanh)

    def forward(self, x):
        return self.layers(x) * torch.tensor([1.0, 1000]) + torch.tensor([0, 5000.0])


def test_a_spec_trains_and_scores_each_output_on_its_own_scale(cli, tmp_path):
    model, names, rows = seeded(TwoUnits), list("abcdef"), sample(cube(6), 1200)[1::2]
    truth = torch.stack([(3 * rows[:, 0]).tanh() + rows[:, 1] ** 2, 5000 + 1000 * rows[:, 2] * rows[:, 3]], 1)
    g.save_network(model, rows, tmp_path / "net.safetensors", features=names)
    for name, part in zip(("train", "test"), torch.cat([rows, truth], 1).split(400), strict=True):
        np.savetxt(tmp_path / f"{name}.csv", part, delimiter=",", header="a,b,c,d,e,f,y,z", comments="")
    (tmp_path / "spec.toml").write_text(
        'model = "net.safetensors"\ninputs = "train.csv"\nheld_out = "test.csv"\ntarget = ["y", "z"]\n'
        '[train]\nsteps = 600\nrate = 0.03\n[[constraints]]\nkind = "monotone"\nfeature = "a"\nover = "data"\n'
    )
    assert cli("repair", "gradients", tmp_path / "spec.toml", "--out", tmp_path / "run").status == 0
    run = proofglass.load(tmp_path / "run")
    before, after = (
        (each(rows) - truth)[400:].detach().square().mean(0).sqrt() for each in (model, patched(model, run))
    )
    stated = [run.claim(f"held_out/rmse/output_{output}/after").value for output in (0, 1)]
    assert stated == pytest.approx(after.tolist(), rel=1e-3) and (after < 0.3 * truth.std(0)).all()
    assert f"Output {(after / before).argmax()} fared worst" in run.claim("constraints").text
    assert "held_out/changed" not in [claim.id for claim in run.claims]
    assert proved(run) and proofglass.verify(run).ok


def test_a_box_that_ends_where_a_logarithm_fails_names_that_input():
    model = Through(lambda x: x[:, :1] + x[:, 17:18].log())
    with pytest.raises(proofglass.InputError, match=r"in its box, at input 17 at 0\. "):
        g.check(model, None, [g.Monotone(feature=0, over=cube(20, low=0))])
