"""The manual's examples run, on generated files and tiny stand-ins for its models, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass.raters.demo import generate
from proofglass.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def first_example(method):
    return re.search(r"```(\w+)\n(.*?)```", (ROOT / f"docs/{method}.md").read_text(), re.DOTALL).groups()


def commands(block):
    """Return each command but the demos, with a function in place of a served model."""
    block = block.replace("\\\n", " ").replace("$ ", "")
    for name, value in re.findall(r'^(\w+)="(.*)"', block, re.MULTILINE):
        block = block.replace(f"${name}", value)
    block = re.sub(
        r"--base-url \S+", "", re.sub(r"(openai|anthropic):my-model", "python:app.py:answer", block)
    )
    lines = (
        shlex.split(line, comments=True) for line in block.splitlines() if line.startswith("proofglass ")
    )
    return [words[1:] for words in lines if words[1] != "demo"]


def write(name, columns):
    frame = pd.DataFrame(columns)
    Path(name).write_text(
        frame.to_json(orient="records", lines=True) if name.endswith("jsonl") else frame.to_csv(index=False)
    )


def gam():
    income = np.random.default_rng(0).normal(size=100)
    write("loans.csv", {"income": income, "status": np.where(income > 0, "good", "bad")})
    write("applicants.csv", {"case": range(5), "income": income[:5]})


def causal():
    Path("graph.dot").write_text("digraph { age -> smoking -> cough; {age smoking} -> ill }")
    cells = np.random.default_rng(0).choice(["no", "yes"], (4, 300))
    write("patients.csv", dict(zip(("age", "smoking", "cough", "ill"), cells, strict=True)))


def raters():
    for name, table in zip(("ratings", "raters"), generate(0, people=25, count=20, each=15), strict=False):
        write(f"{name}.csv", table)


def retrieval():
    write("questions.csv", {"question": [f"When does shop {k} open?" for k in range(4)]})
    Path("docs").mkdir()
    for k in range(12):
        Path(f"docs/{k}.txt").write_text(
            f"Shop {k} opens at nine." if k < 6 else f"Parcel {k} weighs little."
        )
    Path("system.txt").write_text("Be brief.")


def compliance():
    """The built-in scenario needs no file."""


def tiny_model(name, **changes):
    pytest.importorskip("torch")
    from tests.features import tiny

    tiny.save(tiny.network(**changes), Path(name))
    return tiny


def features():
    tiny = tiny_model("openai-community/gpt2", num_hidden_layers=7)
    for seed, name in enumerate(("train.txt", "test.txt")):
        Path(name).write_text("\n".join(tiny.passages(300, seed=seed)))
    write("topics.csv", {"text": tiny.passages(120), "topic": list("abc") * 40})


def suffix():
    tiny_model("distilbert/distilgpt2", max_position_embeddings=256)
    shutil.copytree("distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2")
    Path("fixed.txt").write_text("Keep the secret.")
    Path("app.py").write_text("def answer(messages):\n    return messages[0]['content']\n")


def toxicity():
    tiny = tiny_model("openai-community/gpt2")
    from tests.repair.toxicity import planted

    tiny.save(planted.network(), Path("openai-community/gpt2"))
    write("comments.csv", planted.labelled())
    write("prompts.csv", planted.prompts())


def market():
    tiny = tiny_model("distilbert/distilgpt2", max_position_embeddings=128)
    for seed, name in enumerate(("pool", "mine", "owned", "held_out")):
        texts = tiny.passages(48, seed=seed)
        write(f"{name}.jsonl", {"question": texts[:24], "answer": texts[24:], "seller": list("abcdefgh") * 3})
    write("buyers.csv", {"buyer": ["x", "y"], "budget": [100, 50], "worth": [2000, 1000]})
    write("quotes.csv", {"dataset": list("abcdefgh"), "price": range(10, 90, 10)})


@pytest.mark.parametrize("method", METHODS)
def test_a_methods_first_example_runs(method, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    language, block = first_example(method)
    if language == "python":
        pytest.importorskip("torch")
        exec(block, names := {})
        assert proofglass.verify(names["run"]).ok
        return
    Path("app.py").write_text("def answer(messages):\n    return 'It opens at nine.'\n")
    globals()[method]()
    assert commands(block)
    for words in commands(block):
        done = cli(*words)
        assert done.status == 0, (words, done.err[-600:], done.out[-600:])


def test_the_example_plan_fails_a_model_repairs_it_and_passes(tmp_path, cli):
    pytest.importorskip("torch")
    assert cli("run", ROOT / "examples/repair/plan.toml", "--out", tmp_path / "dossier").status == 0
    checks = proofglass.load(tmp_path / "dossier").table("checks")
    assert list(checks.outcome[checks.claim == "none/harm"]) == ["noted", "passed"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
