"""What must never come out as proved, and faults in the solver that `verify` must find."""

from dataclasses import replace

import highspy
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from proofglass.repair.gradients.checker.boxes import holds_on
from proofglass.repair.gradients.model import evidence, readings
from proofglass.repair.gradients.model.operations import AFFINE
from proofglass.repair.gradients.model.problem import Problem
from proofglass.repair.gradients.model.stages import read_stages
from proofglass.repair.gradients.model.tape import Recorder
from proofglass.repair.gradients.solve import solvers
from proofglass.repair.gradients.solve.bisection import floors_of
from proofglass.repair.gradients.solve.enclosure import Enclosure, Judgement
from tests.repair.gradients import random_networks
from tests.repair.gradients.helpers import Through, gradient, mlp, patched, proved, two_units

RISES = g.Monotone(feature=0, over=g.Box(low=[-2], high=[2]))


@pytest.mark.parametrize("seed", range(len(random_networks.AFFINE)))
def test_no_random_network_is_proved_monotone_where_a_dense_sweep_finds_a_fall(seed, monkeypatch):
    monkeypatch.setattr("proofglass.repair.gradients.solve.bisection.MOST_CELLS", 50_000)
    is_proved, _, fall, verifies = random_networks.trial(seed)
    assert verifies and not (is_proved and fall > 1e-12)


def test_neither_bounds_settle_a_cell_in_which_a_random_network_falls():
    settled = broken = 0
    for seed in range(0, 108, 2):
        model, _ = random_networks.network(seed)
        staged = read_stages(model, Problem(inputs=torch.zeros(1, 1), constraints=[RISES]))
        grid = torch.linspace(-2, 2, 1601, dtype=torch.float64)[:, None]
        falls = (model.double()(grid).detach().diff(dim=0).reshape(16, 100) < -1e-12).any(dim=1).numpy()
        low, high = grid[:-1:100].numpy(), grid[100::100].numpy()
        solver = Enclosure(staged).judge(low, high, floors_of(RISES, ["x"]), 0).settled
        checker = np.array([holds_on(staged, low[[n]], high[[n]], RISES, ["x"]) for n in range(16)])
        assert not (checker & falls).any() and not (solver & ~checker).any()
        settled, broken = settled + solver.sum(), broken + falls.sum()
    assert min(settled, broken) > 200


def test_the_random_networks_use_every_affine_operation():
    x = torch.zeros(3, 1)
    with Recorder([x]) as recorder:
        random_networks.Random(list(random_networks.OPERATIONS), 1)(x)
    assert set(AFFINE) - {step.name for step in recorder.steps} == {"float", "double"}


def through_a_view(x):
    y = x.clone()
    y[:, :1].clamp_(max=5).sub_(2 * (x - 1.99999).relu())
    return y


def through_data(x):
    y = x.clone()
    y.data.clamp_(min=-1.99999)
    return x - 2 * (x - y)


def into_a_constant(x):
    total = torch.zeros(len(x), 1)
    total[:, :1].sub_(2 * (x - 1.99999).relu())
    return x + total


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.type_as(torch.tensor(0)) / 2, "casts"),
        (lambda x: x - x.to(dtype=torch.int32) / 2, "casts"),
        (lambda x: 2 * x - x.half().float(), "casts"),
        (lambda x: 2 * x - x.to(torch.bfloat16), "casts"),
        (through_a_view, "overwrites a view"),
        (through_data, "overwrites a view"),
        (into_a_constant, "overwrites a view"),
        (lambda x: torch.add(x, 0, out=torch.empty(len(x), 1)) if not x.requires_grad else x, "overwrites"),
        (lambda x: x - 2 * x.mean(0), "other outputs"),
        (lambda x: x if len(x) == 1 else -x, "other outputs"),
        (lambda x: -x if 0.123 in x else x, "branches"),
        (lambda x: x + x.clamp(1, -1), 'cannot pass "clamp"'),
        (lambda x: x - 2 * x.detach(), 'cannot pass "detach"'),
        (lambda x: torch.div(other=x + 3, input=torch.ones(1)), 'cannot pass "div"'),
        (lambda x: F.celu(x, -1), 'cannot pass "celu"'),
        (F.tanhshrink, 'cannot pass "tanhshrink"'),
        (nn.Softplus(threshold=2), 'cannot pass "softplus"'),
        (lambda x: (x + 3) ** (x + 3), 'cannot pass "pow"'),
    ],
)
def test_a_box_is_refused_for_what_is_not_modelled_exactly(function, message):
    with pytest.raises(proofglass.InputError, match=message):
        g.edit(Through(function), torch.rand(5, 1), [RISES])


def test_a_cast_that_loses_nothing_is_proved():
    assert proved(g.edit(Through(lambda x: x.float().to("cpu")), torch.rand(5, 1), [RISES]))


def test_a_fall_that_float64_rounds_away_is_not_settled():
    model = Through(lambda x: (x - x * 2.0**-60) - x)
    staged = read_stages(model, Problem(inputs=torch.zeros(1, 1), constraints=[RISES]))
    low, high = RISES.over.low[None], RISES.over.high[None]
    assert not Enclosure(staged).judge(low, high, floors_of(RISES, ["x"]), 0).settled.any()
    assert not holds_on(staged, low, high, RISES, ["x"])


def pair(x):
    return torch.cat([x, -x], dim=1)


@pytest.mark.parametrize(
    ("function", "kink"),
    [
        (F.selu, 0),
        (nn.ELU(0.3, inplace=True), 0),
        (nn.RReLU(), 0),
        (F.hardswish, -3),
        (F.hardsigmoid, 3),
        (F.softshrink, 0.5),
        (F.hardshrink, -0.5),
        (nn.Threshold(1, 1), 1),
        (nn.Softplus(threshold=2), 2),
        (lambda x: x.clamp_min(1), 1),
        (lambda x: x.clamp_max(max=1), 1),
        (lambda x: x.clamp(min=torch.ones(1)), 1),
        (lambda x: torch.maximum(x, 2 * x), 0),
        (lambda x: torch.min(x, 2 * x), 0),
        (lambda x: torch.where(x > 1, x, 2 * x - 1), 1),
        (lambda x: x * x.sign(), 0),
        (lambda x: x - x.floor(), 1),
        (lambda x: x - x.round(), 0.5),
        (lambda x: x - x.long(), 1),
        (lambda x: pair(x).abs().sum(1, keepdim=True), 0),
        (lambda x: pair(x).amax(1, keepdim=True), 0),
        (lambda x: pair(x).min(1, keepdim=True).values, 0),
        (lambda x: pair(x).sort().values[:, :1], 0),
        (lambda x: pair(x).topk(1).values, 0),
        (lambda x: pair(x).norm(dim=1, keepdim=True), 0),
        (lambda x: pair(x).std(dim=1, keepdim=True), 0),
        (lambda x: F.max_pool1d(pair(x)[:, None], 2)[:, 0], 0),
        (lambda x: F.max_pool1d(pair(x)[:, None], 3, ceil_mode=True)[:, 0], 0),
        (lambda x: F.adaptive_max_pool1d(pair(x)[:, None], 1)[:, 0], 0),
    ],
)
def test_a_point_on_any_kink_is_refused_and_one_beside_it_is_proved(function, kink):
    rule = g.Bounds(feature=0, low=-9)
    with pytest.raises(proofglass.InputError, match="row 1 sits on a kink"):
        g.edit(Through(function), torch.tensor([[kink + 0.25], [kink]]), [rule])
    assert proved(g.edit(Through(function), torch.tensor([[kink + 0.25]]), [rule]))


class Backwards(torch.autograd.Function):
    forward = staticmethod(lambda x: -x)
    setup_context = staticmethod(lambda *_: None)
    backward = jvp = staticmethod(lambda _, gradient: gradient)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x: x - 2 * x.detach(),
        lambda: lambda x: x - 2 * x.to(dtype=torch.int32),
        lambda: lambda x: x % 1,
        lambda: lambda x: x + pair(x - 1).norm(p=1, dim=1, keepdim=True),
        lambda: Backwards.apply,
        lambda: torch.jit.trace(lambda x: x - 2 * (x - 1).relu(), torch.ones(1, 1)),
    ],
)
def test_nothing_is_proved_at_a_point_through_a_function_that_is_not_known(make):
    run = g.edit(Through(make()), torch.ones(1, 1), [g.Monotone(feature=0)])
    assert (
        run.claim("constraints").status == "unknown"
        and "may be no derivative" in run.claim("constraints/1").reason
    )


@pytest.mark.parametrize("norm", ["l1", "linf"])
def test_a_solver_that_stops_has_shown_no_conflict(norm, monkeypatch):
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda _: highspy.HighsModelStatus.kIterationLimit)
    with pytest.raises(proofglass.InputError, match="stopped without an answer") as caught:
        g.edit(two_units(), torch.ones(1, 1), [g.Bounds(feature=0, low=3)], norm=norm)
    assert not isinstance(caught.value, g.InfeasibleError)


def test_rounding_shows_no_conflict_where_only_a_flat_output_will_do():
    for seed in range(8):
        model, inputs = mlp(1, 3, 1, activation=nn.Tanh, seed=seed), torch.randn(9, 1)
        run = g.edit(model, inputs, [g.Monotone(feature=0), g.Monotone(feature=0, increasing=False)])
        assert gradient(patched(model, run), inputs).abs().max() < 1e-4


def test_verify_finds_a_bug_in_the_solver_s_bounds(monkeypatch):
    monkeypatch.setattr(Enclosure, "judge", lambda self, low, *_: Judgement(np.ones(len(low), bool), 0 * low))
    run = g.edit(Through(lambda x: x - 5 * x.clamp(0.3, 0.30001)), torch.rand(5, 1), [RISES])
    assert proved(run) and "not settled" in proofglass.verify(run).failures[0]


@pytest.mark.parametrize(
    "rule", [g.Bounds(feature=0, low=3), g.KeepOutputs(tolerance=0.1, values=9), g.KeepLabels(target=1)]
)
def test_verify_finds_a_bug_in_the_readings(rule, monkeypatch):
    read = readings.read_at

    def lenient(*arguments):
        found = read(*arguments)
        return replace(found, values=found.low + 0.05)

    monkeypatch.setattr(readings, "read_at", lenient)
    monkeypatch.setattr("proofglass.repair.gradients.solve.search.Search._add", lambda *_: None)
    run = g.edit(mlp(2, 8, 2), 9 * torch.randn(30, 2), [rule])
    assert proved(run) and proofglass.verify(run).failures == ("The patched model breaks constraint 1.",)


def test_verify_finds_a_bug_in_the_size(monkeypatch):
    right = evidence.Evidence
    monkeypatch.setattr(evidence, "Evidence", lambda moved, **rest: right(moved=moved / 2, **rest))
    run = g.edit(two_units(), torch.ones(1, 1), [g.Bounds(feature=0, low=3)])
    assert proofglass.verify(run).failures == ("The patch is not of the stated size.",)


@pytest.mark.parametrize("is_watched", [lambda x: torch.is_grad_enabled(), lambda x: x.requires_grad])
def test_a_network_that_rises_only_under_autograd_is_refused(is_watched, tmp_path):
    model, inputs = Through(lambda x: x * (1 if is_watched(x) else -1)), torch.ones(1, 1)
    with pytest.raises(proofglass.InputError, match="other outputs when gradients are on"):
        g.edit(model, inputs, [g.Monotone(feature=0)], out=tmp_path / "run")
    with pytest.raises(proofglass.InputError, match="when gradients are on"):
        g.save_network(model, inputs, tmp_path / "network.safetensors")
    assert not (tmp_path / "run").exists()


def test_a_network_whose_slope_alone_differs_under_autograd_is_refused():
    model = Through(lambda x: x * (1 if torch.is_grad_enabled() else -1))
    with pytest.raises(proofglass.InputError, match="when gradients are on"):
        g.edit(model, torch.zeros(1, 1), [g.Monotone(feature=0)])


def test_a_solver_that_goes_in_a_circle_is_stopped_early_and_proves_nothing(monkeypatch):
    solves = []

    def meet_the_last_row(gram, needed, *keys):
        solves.append(len(needed))
        return np.eye(len(needed))[-1] * needed[-1]

    monkeypatch.setattr(solvers, "_pivot", meet_the_last_row)
    monkeypatch.setattr(solvers, "_nearest", meet_the_last_row)
    model = nn.Linear(2, 1).eval()
    nn.init.zeros_(model.weight)
    run = g.edit(
        nn.Sequential(model).eval(), torch.ones(1, 2), [g.Bounds(feature=n, low=1) for n in (0, 1)], norm="l2"
    )
    assert not proved(run) and 2 < len(solves) < 100
