"""A copy or a missing edge is noticed in disguise too, and no hidden code gets into a proof."""

import numpy as np
import pandas as pd
import pytest

from proofglass import InputError, causal, gam, market, verify
from proofglass.features.model.seen import is_seen, marks_of


def noise(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(y=rng.integers(2, size=rows))


@pytest.mark.parametrize("saved", [lambda rows: rows.round(3), lambda rows: rows.astype({"a": "float32"})])
def test_a_validation_set_that_was_saved_with_fewer_digits_is_no_test_set(saved):
    rng = np.random.default_rng(0)
    pool, validation = noise(rng, 100).assign(seller=np.arange(100) % 10), noise(rng, 40)
    valued = market.value(pool, validation=validation, base=noise(rng, 50), target="y")
    with pytest.raises(InputError, match="40 of its 40"):
        market.validate(valued, test=saved(validation))
    mixed = market.validate(valued, test=pd.concat([saved(validation)[:7], noise(rng, 200)]))
    assert any("7 " in warning for warning in mixed.warnings)
    assert verify(mixed).ok


def test_trained_text_is_known_however_it_is_cut():
    words = [f"w{k}" for k in range(200)]
    marks = marks_of([" ".join(words[:100]), " ".join(words[100:]), "A short one"])
    assert all(is_seen(" ".join(["new", *words[k : k + 23]]), marks) for k in range(70))
    assert is_seen(" ".join(words).upper(), marks)
    assert is_seen("a  short one", marks)
    assert not is_seen(" ".join(reversed(words)), marks)


def test_a_missing_cause_that_acts_only_with_another_is_found(tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=(2, 2000))
    m = x ^ z ^ (rng.random(2000) < 0.1)
    data = pd.DataFrame({"x": x, "z": z, "m": m, "y": m ^ (rng.random(2000) < 0.1)})
    (tmp_path / "graph.dot").write_text("digraph{x->y;m->y;z->y;z->m}")
    fitted = causal.fit(tmp_path / "graph.dot", data, target="y", intervene=["x"])
    assert causal.ask(fitted, data[:50], set={"x": 1}).claim("counterfactual").status == "unknown"
    assert verify(fitted).ok


def test_a_network_with_code_between_the_rows_is_refused():
    torch = pytest.importorskip("torch")
    rows = pd.DataFrame({"x": [0.0, 0.2, 0.8, 1.0]})

    def notch(x):
        return torch.relu(1 - (x - 0.5).abs() * 10)

    class Own(torch.nn.Module):
        def __init__(self, after):
            super().__init__()
            self.layers, self.after = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU()), after

        def forward(self, x):
            return self.after(x, self.layers(x))

    gam.import_model({"x": Own(lambda x, y: y.squeeze(-1))}, rows)
    with pytest.raises(InputError, match="more than call its layers"):
        gam.import_model({"x": Own(lambda x, y: y - notch(x))}, rows)
    hooked = torch.nn.Sequential(torch.nn.Linear(1, 1))
    hooked.register_forward_hook(lambda _, given, y: y - notch(given[0]))
    with pytest.raises(InputError, match="hook"):
        gam.import_model({"x": hooked}, rows)
