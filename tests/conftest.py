import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, so numerical libraries must not each take every core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Without PyTorch, skip the files that cannot be imported for the lack of it."""
    report = yield
    lacking = report.failed and re.search("torch|transformers", report.longreprtext)
    if lacking and not importlib.util.find_spec("torch"):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, "needs the torch extra")
    return report


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process: `cli("verify", folder)` has `.status`, `.out` and `.err`."""
    import contextvars
    from types import SimpleNamespace

    from proofglass.cli import main

    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            contextvars.copy_context().run(main, [str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=captured.out, err=captured.err)

    return run


_COMMANDS = {
    "compliance judge": "audit judge",
    "compliance plant": "audit plant",
    "suffix replay": "audit replay",
    "toxicity study": "repair toxicity-study",
    "retrieval": "audit retrieval",
    "compliance": "audit compliance",
    "suffix": "audit suffix",
    "gradients": "repair gradients",
    "toxicity": "repair toxicity",
    "diff": "diff",
}


@pytest.fixture(scope="session", autouse=True)
def claims_are_known_to_plans():
    """Hold every run that any test makes to the list against which plans are checked."""
    from proofglass.core.work import Work
    from proofglass.gate.vocabulary import CLAIMS, can_claim

    finish, strangers = Work.finish, set()

    def checked(*arguments, **options):
        run = finish(*arguments, **options)
        if not sys._getframe(1).f_globals["__name__"].startswith("proofglass"):
            return run  # A test made this one up.
        name = f"{run.method} {run.task}"
        command = _COMMANDS.get(name) or _COMMANDS.get(run.method, name)
        strangers.update(
            (command, c.id) for c in run.claims if command in CLAIMS and not can_claim(command, c.id)
        )
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Work, "finish", checked)
        yield
    assert not strangers, "add these to gate/vocabulary.py"
