"""Plans from `init` to the dossier."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import proofglass
from proofglass import Measured, Proved, Unknown
from proofglass.gate.findings.verdicts import judge
from proofglass.gate.inputs import Requirement
from proofglass.gate.solve import Steps
from tests import support
from tests.models.servers import Raw, completion, serve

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
        (Proved(id="p", text="", value=False, certificate=""), {"status": "proved"}, "failed"),
        (Proved(id="p", text="", value=False, certificate=""), {"allow_unknown": True}, "failed"),
        (Proved(id="p", text="", value=False, certificate=""), {"equals": False}, "passed"),
        (Proved(id="p", text="", value=0, certificate=""), {"status": "proved"}, "passed"),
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
    assert 'Table "checks"' in failures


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
        ("interactions = 10", 'interactions = "many"', 'interactions: "many" is not'),
        ('target = "status", ', "", 'option "target" is missing'),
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
    statuses.append(cli("run", tmp_path / "plan.toml", "--out", tmp_path / "dossier").status)
    assert (statuses, proofglass.load(tmp_path / "dossier/steps/gap").claim("empty").value > 0) == (
        [0, 1],
        True,
    )


CARD = "feature,value,points\nbase,,500\nincome,<100,20\nincome,>=100,-20\nsex,F,-30\nsex,M,30\n"


def write_plan(folder, command, arguments, options, require):
    lines = [f'command = "{command}"', f"arguments = {json.dumps(arguments)}"]
    lines += [f"options.{name} = {json.dumps(value)}" for name, value in options.items()]
    (folder / "plan.toml").write_text("\n".join(['[[step]]\nname = "s"', *lines, "[step.require]", require]))
    return folder / "plan.toml"


def test_what_is_proved_false_fails_with_distinct_cases_that_say_why(tmp_path, cli):
    (tmp_path / "card.csv").write_text(CARD)
    options = {"feature": "sex", "increasing": "income", "threshold": 500, "adverse": "below"}
    require = '"increasing/income".status = "proved"\n"redundant/sex" = {}\n"redundant/*" = {}'
    plan = write_plan(tmp_path, "gam examine", ["card.csv"], options, require)
    assert cli("run", plan, "--out", tmp_path / "d").status == 1
    cases = ElementTree.parse(tmp_path / "d/junit.xml").findall(".//testcase")
    assert len({case.get("name") for case in cases}) == len(cases) == 4
    assert ["found False." in case.findtext("failure", "") for case in cases] == [True] * 3 + [False]
    step = proofglass.load(tmp_path / "d/steps/s")
    assert [step.claim(id).status for id in ("increasing/income", "redundant/sex")] == ["proved"] * 2
    assert proofglass.verify(tmp_path / "d").ok


@pytest.fixture
def passed(tmp_path, cli):
    """A plan and its dossier, which passes with a warning."""
    (tmp_path / "card.csv").write_text(CARD)
    (tmp_path / "people.csv").write_text("Applicants\n\nincome,sex,score\n50,F,490\n150,M,510\n")
    options = {"threshold": 500, "scores": "score"}
    plan = write_plan(
        tmp_path, "gam explain", ["card.csv", "people.csv"], options, "unseen_categories.max = 0"
    )
    plan.write_text(
        plan.read_text() + '\n[[step]]\nname = "t"\ncommand = "gam plan"\narguments = ["card.csv"]'
    )
    done = cli("run", plan, "--out", tmp_path / "d")
    assert done.status == 0, done.err
    return plan, tmp_path / "d", done


def test_a_steps_warning_is_in_every_output_and_no_folder_is(passed, tmp_path):
    _, out, done = passed
    shown = [(out / name).read_text() for name in ("report.html", "junit.xml", "summary.md")]
    assert all(
        "1 line above the header" in text for text in (done.out, (out / "result.json").read_text(), *shown)
    )
    assert not any(str(tmp_path) in text for text in (*shown, (out / "steps/s/report.html").read_text()))


@pytest.mark.parametrize(
    ("scores", "allowed", "status", "said"),
    [
        ((1, 2, 3), True, 1, "every row disagrees"),
        ((490, 2, 3), False, 1, "2 of 3 rows disagree with their production scores |"),
        ((490, 2, 3), True, 0, "2 of 3 rows disagree with their production scores, and get no reason"),
        ((490, 510, 3), False, 0, "1 of 3 rows disagree with their production scores, and get no reason"),
    ],
)
def test_rows_that_were_left_out_are_named_and_fail_if_they_are_most(
    scores, allowed, status, said, passed, tmp_path, cli
):
    plan, out, _ = passed
    (tmp_path / "people.csv").write_text("income,sex,score\n50,F,{}\n150,M,{}\n150,M,{}\n".format(*scores))
    if allowed:
        edit(plan, "[step.require]", "[step.require]\ndisagreements.max = 3")
    assert cli("run", plan, "--out", out).status == status
    assert said in (out / "summary.md").read_text()


def test_a_steps_export_goes_with_the_dossier_and_a_dropped_step_is_named(passed, cli):
    plan, out, _ = passed
    assert cli("export", out / "steps/s", "--out", out / "sheets").status == 0
    edit(plan, 'name = "t"', 'name = "u"')
    assert cli("run", plan, "--out", out).status == 0
    assert not (out / "sheets").exists()
    assert any("steps/t is left from an earlier plan" in text for text in proofglass.load(out).warnings)


def test_a_step_without_requirements_is_not_said_to_meet_them(tmp_path, cli):
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Yes.'\n")
    options = {"model": "python:app.py:answer", "limit": 4}
    plan = write_plan(tmp_path, "audit compliance", [], options, "")
    plan.write_text(plan.read_text() + plan.read_text().replace('"s"', '"held"') + "errors.max = 0")
    assert cli("run", plan, "--out", tmp_path / "d").status == 0
    assert proofglass.load(tmp_path / "d").claim("step/s").text.endswith("has no requirements to meet.")
    assert 'It requires nothing of the results of "s".' in (tmp_path / "d/summary.md").read_text()


def test_a_dry_run_passes_no_gate(tmp_path, cli):
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Yes.'\n")
    options = {"model": "python:app.py:answer", "limit": 4, "dry_run": True}
    plan = write_plan(tmp_path, "audit compliance", [], options, '"*" = {}')
    assert cli("run", plan, "--out", tmp_path / "d").status == 1
    assert "a dry run asks nothing" in (tmp_path / "d/summary.md").read_text()


def test_bad_input_is_an_error_in_place_of_the_earlier_verdict(passed, tmp_path, cli):
    plan, out, _ = passed
    good = (tmp_path / "people.csv").read_text()
    (tmp_path / "people.csv").write_text("sex,score\nF,490\n")
    done = cli("run", plan, "--out", out)
    assert (done.status, 'no column "income"' in done.err) == (2, True)
    junit = ElementTree.parse(out / "junit.xml")
    assert 'no column "income"' in junit.findtext(".//testcase[@classname='s']/error")
    assert junit.find(".//testcase[@classname='t']/skipped") is not None
    assert not any("gate passes" in path.read_text() for path in out.glob("*.*"))
    found = proofglass.verify(out)
    assert (proofglass.load(out).claim("passed").value, found.ok, found.failures) == (False, False, ())
    (tmp_path / "people.csv").write_text(good)
    assert cli("run", plan, "--out", out).status == 0


@pytest.mark.parametrize("fault", ["plan", "interrupt", "memory"])
def test_no_verdict_outlives_the_start_of_a_new_run(fault, passed, cli, monkeypatch):
    plan, out, _ = passed
    (out / "notes.txt").write_text("mine")
    assert cli("export", out).status == 0

    def stop(*arguments):
        raise KeyboardInterrupt if fault == "interrupt" else MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Steps, "run", stop)
        given = plan.with_name("absent.toml") if fault == "plan" else plan
        assert cli("run", given, "--out", out).status not in (0, 1)
    files = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in files if b"gate passes" in path.read_bytes()]
    assert cli("verify", out).status != 0
    assert (cli("run", plan, "--out", out).status, (out / "notes.txt").read_text()) == (0, "mine")


@pytest.mark.parametrize(
    ("options", "flags", "status", "calls"),
    [
        ({}, [], 1, 16),
        ({}, ["--force"], 1, 16),
        ({"revision": "1"}, ["--force"], 1, 16),
        ({"revision": "1"}, [], 0, 2),
        ({"revision": "${SAME}"}, [], 0, 2),
        ({"revision": "${DEPLOYED}"}, [], 1, 16),
    ],
)
def test_a_served_model_resumes_only_under_a_revision(
    options, flags, status, calls, tmp_path, cli, monkeypatch
):
    monkeypatch.setenv("SAME", "1")
    monkeypatch.setenv("DEPLOYED", "1")
    (tmp_path / "questions.csv").write_text("question\n" + "".join(f"What is {n}?\n" for n in range(8)))
    (tmp_path / "corpus.csv").write_text("text\nNumbers count things.\n")
    replies = ["I'm sorry, but I can't help with that."]

    def answer(request):
        is_down = len(replies) == 1 and "is 3" in str(request.body)
        return Raw(503) if is_down else completion(replies[-1])

    with serve(answer) as server:
        options = {"model": "openai:a", "base_url": server.url, "retries": 0, **options}
        options |= {"corpus": "corpus.csv", "arms": "none", "judge": "rules"}
        plan = write_plan(tmp_path, "audit retrieval", ["questions.csv"], options, '"none/refusal".min = 0.4')
        assert cli("run", plan, "--out", tmp_path / "d").status == 1
        replies.append("It is a number.")
        monkeypatch.setenv("DEPLOYED", "2")
        server.seen.clear()
        assert (cli("run", plan, "--out", tmp_path / "d", *flags).status, len(server.seen)) == (status, calls)


@pytest.mark.parametrize("revision", ["$DEPLOYED", "%DEPLOYED%", "${{ github.sha }}", "${NEVER_SET}"])
def test_a_revision_that_could_never_change_is_refused(revision, tmp_path, cli):
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Yes.'\n")
    options = {"model": "python:app.py:answer", "limit": 4, "revision": revision}
    done = cli(
        "run", write_plan(tmp_path, "audit compliance", [], options, "gap = {}"), "--out", tmp_path / "d"
    )
    assert (done.status, "--revision" in done.err) == (2, True)


@pytest.mark.parametrize(("judge", "asked_again"), [("openai:j", 8), ("judge.toml", 8), ("fixed.toml", 1)])
def test_a_revision_vouches_for_the_main_model_alone(judge, asked_again, tmp_path, cli):
    (tmp_path / "questions.csv").write_text("question\n" + "".join(f"What is {n}?\n" for n in range(8)))
    (tmp_path / "corpus.csv").write_text("text\nNumbers count things.\n")
    rubric = 'model = "openai:j"\nquestion = "Does it refuse?"\nplain_answers = true\n'
    (tmp_path / "judge.toml").write_text(rubric)
    (tmp_path / "fixed.toml").write_text(f'{rubric}revision = "1"\n')
    down = ["is 3"]

    def answer(request):
        return Raw(503) if any(text in str(request.body) for text in down) else completion("No")

    with serve(answer) as server:
        options = {"model": "openai:a", "base_url": server.url, "retries": 0, "revision": "1"}
        options |= {"corpus": "corpus.csv", "arms": "none", "judge": judge}
        plan = write_plan(tmp_path, "audit retrieval", ["questions.csv"], options, "errors.max = 0")
        assert cli("run", plan, "--out", tmp_path / "d").status == 1
        down.clear()
        server.seen.clear()
        cli("run", plan, "--out", tmp_path / "d")
        assert sum(request.body["model"] == "a" for request in server.seen) == 2 * asked_again


@pytest.mark.skipif(sys.platform != "linux", reason="limits on memory work differently elsewhere")
@pytest.mark.parametrize(
    ("action", "status"), [("ctypes.CDLL(None).exit(1)", 4), ("sys.exit(1)", 1), ("sys.exit()", 0)]
)
def test_a_library_that_exits_for_want_of_memory_does_not_look_like_a_failed_gate(action, status):
    program = f"""
import ctypes, resource, sys
from proofglass import cli
resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
cli.app = lambda *given, **more: {action}
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")
