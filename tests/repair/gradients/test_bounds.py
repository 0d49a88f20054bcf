"""The solver's bounds and the checker's, each against autograd on the real function."""

import mpmath
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from proofglass import InputError
from proofglass.repair import gradients as g
from proofglass.repair.gradients.checker.bounds import least_derivative, slopes_in
from proofglass.repair.gradients.checker.functions import behaviour
from proofglass.repair.gradients.model.smooth import Smooth
from proofglass.repair.gradients.model.stages import stages_of
from proofglass.repair.gradients.solve.curves import band_of
from proofglass.repair.gradients.solve.enclosure import Enclosure
from proofglass.repair.gradients.solve.intervals import Span
from tests.repair.gradients.helpers import Through, gradient, proved, seeded

ROOT = 0.7978845834732056
SLOPES = torch.tensor([0.3, -0.2, 1.5, 0], dtype=torch.float64)
FUNCTIONS = {
    **{
        name: getattr(F, name)
        for name in ("gelu", "silu", "mish", "softplus", "softsign", "hardswish", "hardsigmoid")
    },
    **{name: getattr(F, name) for name in ("logsigmoid", "elu", "selu", "relu6", "tanh", "sigmoid")},
    **{name: getattr(torch, name) for name in ("erf", "sin", "cos", "atan", "asinh", "square")},
    **{
        f"{name} of a positive": lambda x, name=name: getattr(torch, name)(x.abs() + 0.1)
        for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal")
    },
    "exp": lambda x: x.tanh().exp() + x.tanh().expm1() + 10 ** x.tanh(),
    "cube": lambda x: x**3 / 9,
    "gelu by tanh": nn.GELU("tanh"),
    "elu, celu": lambda x: F.elu(x, 0.3) + F.celu(x, 2),
    "steep softplus": nn.Softplus(30),
    "prelu": lambda x: F.prelu(x, SLOPES),
    "maximum, minimum": lambda x: torch.maximum(x, SLOPES) + torch.minimum(x, -2 * x),
    "ratio": lambda x: x / (1 + x[:, :1].square()) + 2 / (3 + x.sin()),
    "product": lambda x: x * x[:, [1, 2, 3, 0]],
    "layer norm": lambda x: F.layer_norm(x, (4,), SLOPES, SLOPES, 0.1),
}
SPELT_OUT = {
    "silu": lambda x: torch.sigmoid(1.702 * x) * x,
    "gelu": lambda x: x * (1 + torch.erf(x / 1.4142135381698608)) * 0.5,
    "gelu_tanh": lambda x: (0.5 * x) * (1 + torch.tanh(ROOT * (x + 0.044714998453855515 * x**3))),
    "mish": lambda x: x * F.softplus(x).tanh(),
    "softsign": lambda x: x / (x.abs() + 1),
}
NEARLY = {
    "an offset": lambda x: x * (0.1 + x.sigmoid()),
    "a shift": lambda x: (x + 0.1) * x.sigmoid(),
    "another height": lambda x: x * (1 + 0.9 * x.erf()),
    "another cube": lambda x: x * (1 + torch.tanh(ROOT * (x + 0.05 * x**3))),
    "another gate": lambda x: x / (x.abs() + 2),
}


class Twice(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layers = (
            function,
            nn.ModuleList([nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 1)]),
        )

    def forward(self, x):
        first, second, last = self.layers
        return last(self.function(second(self.function(3 * first(x)))))


@pytest.mark.parametrize("name", [*FUNCTIONS, *(f"={name}" for name in SPELT_OUT), *NEARLY])
def test_both_bounds_hold_autograd_and_are_tight_at_a_point(name):
    function = SPELT_OUT[name[1:]] if name[0] == "=" else (FUNCTIONS | NEARLY)[name]
    model, random = seeded(lambda: Twice(function)).double(), np.random.default_rng(0)
    staged, direction = stages_of(model, torch.zeros(1, 3)), random.normal(size=3)
    centres, radii = random.normal(size=(60, 3)), np.repeat([0, 0.003, 0.03, 0.3, 1, 5], 10)[:, None]
    low, high = centres - radii, centres + radii
    points = centres + radii * random.uniform(-1.2, 1.2, (200, 60, 3)).clip(-1, 1)
    slopes = gradient(model, torch.tensor(points).reshape(-1, 3)).numpy().reshape(200, 60, 3) @ direction
    with np.errstate(all="ignore"):
        own = [
            sign * least_derivative(staged, slopes_in(staged, low, high), sign * direction, 0)
            for sign in (1, -1)
        ]
    solver = Enclosure(staged).bounds(low, high, direction, 0)
    room = 1e-7 * np.abs(slopes) * (name == "hardsigmoid")  # Its backward pass has 1/6 in float32.
    for least, greatest in (own, solver):
        assert not (least > slopes + room).any() and not (greatest < slopes - room).any()
        assert greatest[:10] - least[:10] == pytest.approx(0, abs=1e-5) and np.isfinite(least[:20]).all()
    # Else the checker could not confirm what the solver settles.
    assert (own[0][:20] >= solver.low[:20] - 1e-9).all()


@pytest.mark.parametrize("name", SPELT_OUT)
def test_an_activation_that_is_spelt_out_is_bounded_as_one(name):
    stages = stages_of(Through(SPELT_OUT[name]), torch.zeros(1, 1)).stages
    assert [stage.activation.name for stage in stages[:-1]] == [name]


EXACT = {
    "tanh": mpmath.tanh,
    "sigmoid": mpmath.sigmoid,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "silu": lambda x: x * mpmath.sigmoid(x),
    "mish": lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x))),
    "erf": mpmath.erf,
}


@pytest.mark.parametrize("name", EXACT)
@np.errstate(all="ignore")
def test_bounds_hold_the_exact_function_where_float64_underflows_or_cancels(name):
    places = np.array([-800, -40, -20, -2.399357281, -(2**0.5), -1e-9, 0, 1.490571179, 19.99, 20.01, 25])
    band, own = band_of(Smooth(name), Span(places, places)), behaviour(Smooth(name), places, places)
    with mpmath.workdps(400):
        for k, x in enumerate(map(mpmath.mpf, places)):
            value, slope = EXACT[name](x), mpmath.diff(EXACT[name], x)
            for found in (band, own):
                assert found.values[0][k] <= value <= found.values[1][k]
                assert found.slopes[0][k] <= slope <= found.slopes[1][k]


def rises(low, high):
    return [g.Monotone(feature=0, over=g.Box(low=[low], high=[high]))]


def test_a_fall_too_small_for_float64_is_not_proved_away():
    assert not proved(g.check(Through(lambda x: -x.sigmoid()), None, rises(800, 900), time_limit=0))
    assert proved(g.check(Through(torch.sigmoid), None, rises(800, 900), time_limit=0))
    with pytest.raises(InputError, match="meets a number below"):
        g.check(Through(lambda x: x * -1e-200).double(), None, rises(0, 1))


def test_a_root_is_proved_from_zero_and_a_pole_never():
    assert proved(g.check(Through(torch.sqrt), None, rises(0, 4)))
    assert (
        g.check(Through(lambda x: -1 / x), None, rises(-1, 2), time_limit=1).claim("constraints").status
        == "unknown"
    )
    for function, low in ((torch.log, -1e-9), (lambda x: x.log().tanh(), 0)):
        with pytest.raises(InputError, match=f"NaN or an infinity in its box, at input 0 at {low}"):
            g.check(Through(function), None, rises(low, 2))
    with pytest.raises(InputError, match="NaN or an infinity in its box, at input 0 at -"):
        g.check(Through(torch.log), None, rises(-1, 2))
