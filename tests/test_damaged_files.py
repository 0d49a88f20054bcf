"""Damaged models, exports and results give a result or a clear error, and never a fault."""

import copy
import json
import random
import warnings

import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier

import proofglass
from proofglass import InputError, causal, gam
from proofglass.causal.demo import GRAPH, simulate
from proofglass.gam.inputs.storage import to_json
from proofglass.raters import Design
from proofglass.raters.inputs.study import read_study
from tests.gam.oracle import Oracle, frame, random_model
from tests.gam.test_sources import CARD
from tests.raters.test_reading import label_studio

pytestmark = pytest.mark.timeout(120)
ODD = [None, True, -1, 0, 1e308, 10**30, "", "nan", "x", [], [[]], [1, "x"], {}, {"a": 1}]


def damaged(content, count):
    """Yield copies of JSON data with one part replaced, removed or repeated."""
    rng = random.Random(0)
    for _ in range(count):
        root = node = copy.deepcopy(content)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.15:
                break
            node = node[key]
        if (choice := rng.random()) < 0.7:
            node[key] = rng.choice(ODD)
        elif choice < 0.85 or isinstance(node, dict):
            del node[key]
        else:
            node.append(node[key])
        yield json.dumps(root)


def refusals(path, texts, use):
    refused = 0
    for text in texts:
        path.write_text(text)
        try:
            with warnings.catch_warnings(action="ignore"):
                use(path)
        except InputError:
            refused += 1
    return refused


def test_our_additive_models(tmp_path):
    model = next(
        m for m in (random_model(seed, smooth=True) for seed in range(2, 99, 3)) if len(m.pairs) == 1
    )
    data, texts = frame(model, Oracle(model).sample(0, 2)), damaged(json.loads(to_json(model)), 400)
    assert 200 < refusals(tmp_path / "model.json", texts, lambda path: gam.explain(path, data)) < 400


@pytest.mark.filterwarnings("ignore")
def test_an_ebms_export(tmp_path):
    data = pd.DataFrame({"a": [1.0, 2, 3, 4] * 10, "b": list("xy") * 20})
    ebm = ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, max_rounds=2, interactions=1).fit(
        data, data.a > 2
    )
    texts = damaged(ebm.to_jsonable(detail="interpretable"), 300)
    assert 100 < refusals(tmp_path / "ebm.json", texts, lambda path: gam.explain(path, data[:2])) < 300


def test_scorecards(tmp_path):
    rng, data = random.Random(0), pd.DataFrame({"age": [30], "income": [5], "region": ["EU"]})
    places = (rng.randrange(21, len(CARD)) for _ in range(300))
    texts = (CARD[:k] + rng.choice([*'-+<>=[](),."\n9e', "", "inf", "1e999"]) + CARD[k + 1 :] for k in places)
    assert (
        100 < refusals(tmp_path / "card.csv", texts, lambda path: gam.explain(path, data, threshold=0)) < 300
    )


def test_causal_models(tmp_path):
    (tmp_path / "graph.txt").write_text(GRAPH)
    data = simulate(200, 0)
    stored = causal.fit(tmp_path / "graph.txt", data, target="label", intervene=["digit"], classifier="table")
    texts = damaged(json.loads(stored.path("model.json").read_text()), 250)
    assert (
        100
        < refusals(tmp_path / "model.json", texts, lambda path: causal.ask(path, data[:2], set={"digit": 1}))
        < 250
    )


def test_label_studio(tmp_path):
    texts = damaged(label_studio(), 300)
    assert (
        20
        < refusals(tmp_path / "tasks.json", texts, lambda path: read_study(path, None, None, Design()))
        < 300
    )


def test_results(tmp_path):
    run = causal.check([("a", "b")], intervene=["a"]).save(tmp_path / "run")
    texts = damaged(json.loads(run.to_json()), 300)
    assert 100 < refusals(run.folder / "result.json", texts, proofglass.verify) < 300
