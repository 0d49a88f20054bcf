"""A witness about a converted model holds on its source."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import proofglass
from proofglass import gam
from proofglass.gam.model.structure import Model

DATA = pd.DataFrame(np.random.default_rng(0).uniform(-3, 3, (50, 2)), columns=["a", "b"])


def network(seed, *, rising):
    torch = pytest.importorskip("torch")
    torch.manual_seed(seed)
    nn = torch.nn
    layers = nn.Sequential(nn.Linear(1, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))
    for linear in layers[::2] if rising else ():
        linear.weight.data.abs_()
    return layers.requires_grad_(False)


def at(layers, texts):
    return layers(layers[0].weight.new_tensor([[float(text)] for text in texts])).ravel().numpy()


@pytest.mark.parametrize("seed", range(5))
def test_a_network_falls_only_where_its_source_does(seed):
    rising, other = network(seed, rising=True), network(seed, rising=False)
    model = gam.import_model({"a": rising, "b": other}, DATA)
    run = gam.examine(model, increasing=["a", "b"], decreasing=["a"])
    assert run.claim("increasing/a").value is True and run.claim("decreasing/a").value is False
    falls = np.diff(at(other.double(), np.linspace(DATA.b.min(), DATA.b.max(), 2000))).min() < 0
    found = run.table("findings").iloc[1]
    assert found.holds == (not falls)
    assert not falls or np.diff(at(other, [found["first"][1], found["second"][1]])) < -1e-6
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("seed", range(5))
def test_two_inputs_that_a_feature_decides_get_two_outcomes_in_single_precision(seed):
    a, b = network(seed, rising=False), network(seed, rising=True)
    threshold = float(np.median(at(a, DATA.a) + at(b, DATA.b)))
    run = gam.examine(gam.import_model({"a": a, "b": b}, DATA), threshold=threshold)
    for found in run.table("findings").itertuples():
        first, second = zip(found.first, found.second, strict=True)
        assert sorted(at(a, first) + at(b, second) > threshold) == [False, True]
    assert proofglass.verify(run).ok


def test_verify_refuses_a_fall_that_is_rounding(monkeypatch):
    model = gam.import_model({"a": network(0, rising=True)}, DATA)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "rounding", 0.0)
        run = gam.examine(model, increasing=["a"])
    assert run.claim("increasing/a").value is False and proofglass.verify(run).failures


@pytest.mark.parametrize("ties", ["below", "above"])
def test_a_tie_in_the_source_proves_nothing(ties):
    data = pd.DataFrame({"a": range(11)})
    source = LinearRegression().fit(data, data.a)
    source.coef_, source.intercept_ = np.array([3.0]), 0.0
    model, rows = gam.import_model(source, data), data[4:7]
    advice = gam.recourse(model, rows, threshold=15, ties=ties, rules={"features": {"a": {"step": 1}}})
    options = advice.table("options")
    assert set(options.status) == {"unknown"} and list(map(list, options.after)) == [["6"], [], ["4"]]
    edge = gam.explain(model, rows, threshold=30, ties=ties, check=[])
    own = gam.explain(model, rows, threshold=15, ties=ties, smallest=2)
    assert set(edge.table("rows").status) == {"unknown"} and edge.table("rows").proposed.isna().all()
    assert list(own.table("rows").status) == ["proved", "unknown", "proved"]
    assert own.claim("outcomes").status == "unknown" and edge.claim("outcomes").status == "proved"
    assert gam.examine(model, threshold=30, ties=ties).claim("redundant/a").status == "unknown"
    assert all(proofglass.verify(run).ok for run in (advice, edge, own))


@pytest.mark.parametrize(("named", "whose", "rises"), [(None, "late", False), ("good", "good", True)])
def test_a_monotone_answer_names_the_class_whose_score_it_means(named, whose, rises):
    ages = pd.DataFrame({"age": np.arange(20.0, 60)})
    fitted = LogisticRegression().fit(ages, np.where(ages.age < 35, "late", "good"))
    chances = fitted.predict_proba(ages)[:, list(fitted.classes_).index(whose)]
    run = gam.examine(gam.import_model(fitted, ages), increasing=["age"], for_class=named)
    claim = run.claim("increasing/age")
    assert claim.value == rises == (chances[-1] > chances[0])
    assert claim.text.startswith(f'The score for "{whose}"') and proofglass.verify(run).ok
