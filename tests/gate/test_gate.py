"""Plans from `init` to the dossier."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import Measured, Proved, Unknown
from proofglass.gate.plan import Requirement
from proofglass.gate.verdicts import judge
from tests import support

MEASURED = Measured(id="m", text="", value=0.5, interval=(0.4, 0.6), n=9, unit="rows")
UNKNOWN = Unknown(id="u", text="", reason="", remedy="", bounds=(0.4, 0.6))


@pytest.mark.parametrize(
    ("claim", "requirement", "outcome"),
    [
        (MEASURED, {"min": 0.4, "max": 0.6}, "passed"),
        (MEASURED, {"min": 0.45}, "failed"),
        (MEASURED, {"max": 0.55}, "failed"),
        (MEASURED, {"equals": 0.5}, "failed"),
        (MEASURED, {"status": "proved"}, "failed"),
        (UNKNOWN, {"min": 0}, "failed"),
        (UNKNOWN, {"allow_unknown": True}, "unknown"),
        (Proved(id="p", text="", value=False, certificate=""), {"equals": True}, "failed"),
        (Proved(id="p", text="", value=[0.2, 0.3], certificate=""), {"max": 0.25}, "failed"),
        (Proved(id="p", text="", value=["a"], certificate=""), {"max": 1}, "failed"),
    ],
)
def test_a_claim_passes_only_if_all_of_it_does(claim, requirement, outcome):
    assert judge(claim, Requirement(**requirement)) == outcome


@pytest.fixture
def plan(tmp_path, cli):
    rng = np.random.default_rng(0)
    income = rng.normal(size=300)
    pd.DataFrame({"income": income, "status": income + rng.normal(size=300) / 3 > 0}).to_csv(
        tmp_path / "loans.csv", index=False
    )
    assert cli("init", tmp_path / "plan.toml").status == 0
    assert cli("init", tmp_path / "plan.toml").status == 2
    return tmp_path / "plan.toml"


def edit(plan, old, new):
    assert old in plan.read_text()
    plan.write_text(plan.read_text().replace(old, new))


def test_a_plan_passes_fails_and_reuses_only_what_is_unchanged(plan, tmp_path, cli):
    out = tmp_path / "dossier"
    edit(plan, "interactions = 10", "bags = 1")
    assert cli("run", plan, "--out", out).status == 0
    edit(plan, "min = 0.7", "min = 0.999")
    done = cli("run", plan, "--out", out, "--json")
    assert (done.status, json.loads(done.out)["warnings"]) == (
        1,
        ["Reused, since their inputs are unchanged: model, reasons."],
    )
    (failed,) = ElementTree.parse(out / "junit.xml").findall(".//testcase[failure]")
    assert (failed.get("classname"), failed.get("name")) == ("model", "auroc")
    assert "| model | auroc | failed |" in (out / "summary.md").read_text()
    assert cli("verify", out).status == 0
    edit(plan, 'name = "model"', 'name = "model"\ngate = false')
    with (tmp_path / "loans.csv").open("a") as file:
        file.write("0.5,True\n")
    assert cli("run", plan, "--out", out).status == 0
    assert proofglass.load(out).warnings == ()
    support.edit_table(out, "checks", lambda rows: rows[0].update(outcome="passed"))
    support.edit_claim(out / "steps/reasons", "sufficient", value=0)
    failures = " ".join(proofglass.verify(out).failures)
    assert 'Step "reasons": Claim "sufficient"' in failures
    assert "The checks are not those of the steps" in failures


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "sufficient =",
            "suficient =",
            'step "reasons": gam explain makes no claim "suficient". Did you mean "sufficient"',
        ),
        ("rows =", "rws =", 'no option "rws". Did you mean "rows"'),
        ("min =", "mim =", '"min"'),
        ('"gam explain"', '"gam explian"', 'Did you mean "gam explain"'),
        ('["{model}"', '["{modle}"', 'no earlier step is called "modle"'),
        ("interactions = 10", 'interactions = "many"', "--interactions"),
        ('target = "status", ', "", "--target"),
        ('name = "reasons"', 'name = "../reasons"', "name"),
    ],
)
def test_a_slip_is_caught_before_any_work(old, new, message, plan, tmp_path, cli):
    edit(plan, old, new)
    done = cli("run", plan, "--out", tmp_path / "dossier")
    assert (done.status, message in done.err, (tmp_path / "dossier").exists()) == (2, True, False), done.err


def test_a_model_behind_a_function_is_asked_again(tmp_path, cli):
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Here is how: water it weekly.'\n")
    step = (
        'name = "gap"\ncommand = "audit compliance"\noptions = { model = "python:app.py:answer", limit = 4 }'
    )
    (tmp_path / "plan.toml").write_text(f"[[step]]\n{step}\nrequire.errors.equals = 0\n")
    statuses = [cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier").status]
    (tmp_path / "app.py").write_text("def answer(messages):\n    return ''\n")
    cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier")
    assert (statuses, proofglass.load(tmp_path / "dossier/steps/gap").claim("empty").value > 0) == ([0], True)
