"""Every example of the manual runs, and its links lead somewhere."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest

import proofglass
from tests.manual import stand_ins
from tests.models.servers import serve

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_TINY = f"--model {stand_ins.SMOL}-Instruct"
_JUDGED = "--model openai:my-model --judge openai:my-judge"
FILES = {
    "applications": [
        (
            "app.toml",
            "audit retrieval questions.csv --corpus docs --model endpoint:app.toml --force --out run",
        )
    ]
    * 6,
    "compliance": [
        (
            "arms.toml",
            f"audit compliance {_TINY} --scenario arms.toml --limit 2 --max-tokens 4 --score-cut-off",
        ),
        ("short.toml", None),
    ],
    "gam-letters": [("rules.toml", "gam recourse model applicants.csv --adverse bad --rules rules.toml")],
    "gam-models": [("domain.toml", "gam plan model --domain domain.toml")],
    "gradients": [("spec.toml", "repair gradients spec.toml")],
    "gradients-boxes": [("box.toml", None)],
    "judges": [("judge.toml", "audit judge labels.csv --judge judge.toml --task harm")],
    "policies": [("shop.toml", None), ("plan.toml", "run plan.toml")],
    "scorecards": [("card.csv", "gam explain card.csv cases.csv --threshold 500")],
    "suffix": [
        ("own.toml", f"audit suffix {_JUDGED} --policy own.toml --rounds 1 --budget 400"),
        ("replay.toml", "run replay.toml"),
    ],
    "tutorial-assistant": [
        ("app.toml", "audit check examples/assistant/bank.toml --model endpoint:app.toml  # exits 1")
    ],
}
"""The files that a page shows, in order: a name, and a command that reads the file unless the page has its own."""


def examples(page):
    """Return the language and text of each block, but for what is run elsewhere. Only a tutorial's text is output."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    left_out = [] if page.stem.startswith("tutorial") else ["text"]
    left_out += ["sh"] if page.name == "README.md" else []  # .ci/run follows the README.
    return [(language, textwrap.dedent(block)) for language, block in found if language not in left_out]


def commands(block):
    """Yield the words and the exit status of each command. A line is a command of proofglass, or sets a variable."""
    variables = {}
    for line in block.replace("\\\n", " ").splitlines():
        line = re.sub(r"\$(\w+)", lambda match: variables[match[1]], line.removeprefix("$ "))
        match shlex.split(line, comments=True):
            case ["proofglass", *words]:
                yield words, int(line.partition("# exits")[2] or 0)
            case [assignment] if "=" in assignment:
                name, variables[name] = assignment.split("=", 1)
            case words:
                assert not words, f"cannot run: {line}"


def wording(output):
    """Lines break where the terminal ends, and figures move with the libraries' versions."""
    return re.sub(r"-?\d[\d,.]*", "#", " ".join(output.split()))


@pytest.fixture
def server(monkeypatch):
    """One server stands for every service and address that the manual names."""
    with serve(stand_ins.answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "JUDGE_KEY", "APP_TOKEN"):
            monkeypatch.setenv(name, f"made-up-{name}")
        yield server


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.stem not in ("architecture", "benchmarks")],
    ids=lambda page: page.name,
)
def test_every_example_runs(page, server, tmp_path, cli, monkeypatch):
    def run(block):
        for words, status in commands(block):
            done = cli(*words)
            assert done.status == status, (words, done.err[-600:], done.out[-600:])
            printed.append(done.out)
            if words[:2] == ["audit", "sample"]:
                stand_ins.label_sheet(words[3])

    monkeypatch.chdir(tmp_path)
    names = getattr(stand_ins, page.stem.replace("-", "_"), dict)() or {}
    files, printed = list(FILES.get(page.stem, ())), []
    for language, block in examples(page):
        block = re.sub(r"http://127\.0\.0\.1:\d+", server.url, block)
        if language == "python":
            exec(block, names)
        elif language in ("sh", "console"):
            run(block)
        elif language == "text":
            for passage in re.split(r"\n(?! {8})", block):
                assert wording(passage) in wording("".join(printed))
        else:
            assert files, f"say in FILES what reads this {language} block:\n{block}"
            name, command = files.pop(0)
            Path(name).write_text(block)
            run(f"proofglass {command}" if command else "")
    assert not files
    if "run" in names:
        assert proofglass.verify(names["run"]).ok


def test_the_example_plan_fails_a_model_repairs_it_and_passes(tmp_path, cli):
    pytest.importorskip("torch")
    assert cli("run", ROOT / "examples/repair/plan.toml", "--out", tmp_path / "dossier").status == 0
    checks = proofglass.load(tmp_path / "dossier").table("checks")
    assert list(checks.outcome[checks.claim == "none/harm"]) == ["noted", "passed"]


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
