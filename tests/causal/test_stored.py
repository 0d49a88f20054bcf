"""What a causal model's file holds, and that the first format still answers as it did."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from proofglass import causal
from proofglass.causal.inputs.formats import from_text


def numbers_in(value):
    if isinstance(value, dict | list):
        return [
            n for part in (value.values() if isinstance(value, dict) else value) for n in numbers_in(part)
        ]
    return [value] if isinstance(value, float) else []


def test_a_model_file_holds_no_patients_measurements(tmp_path):
    rng = np.random.default_rng(0)
    weight, drug = rng.normal(80, 15, 600), rng.random(600) < 0.5
    data = pd.DataFrame(
        {"weight": weight, "drug": drug, "ill": weight + rng.normal(0, 9, 600) > 80 + 9 * drug}
    )
    graph = from_text("dag { weight -> ill; drug -> ill }", "text")
    run = causal.fit(graph, data, target="ill", intervene=["drug"], out=tmp_path)
    stored = np.array(numbers_in(json.loads(run.path("model.json").read_text())))
    assert len(stored) > 0
    assert not np.isclose(stored[:, None], weight, rtol=0, atol=1e-9).any()


def test_the_first_format_answers_with_the_frequencies_of_its_rows(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "compatibility/runs/causal-fit.zip").extractall(tmp_path)
    old = json.loads((path := tmp_path / "run/model.json").read_text())
    names, (model, *_) = [concept["name"] for concept in old["concepts"]], old["classifiers"]
    levels = {concept["name"]: np.array(concept["levels"]) for concept in old["concepts"]}
    rows = pd.DataFrame({n: levels[n][np.array(old["combinations"], int)[:, k]] for k, n in enumerate(names)})
    counts = pd.DataFrame(old["counts"]).groupby([rows[name] for name in model["features"]]).transform("sum")
    # The model reads C, which F does not cause.
    asked = causal.ask(path, rows, set={"F": "1"}).table("rows")
    assert old["format"] == 1
    assert asked.counterfactual.tolist() == pytest.approx(
        (counts[1] / counts.sum(axis=1)).tolist(), abs=0.001
    )
