import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.data import DATA
from proofglass.core.errors import MissingExtraError

# Test processes run side by side, so numerical libraries must not each take every core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


TORCH_EXTRA = ("torch", "transformers", "peft")


class Module(pytest.Module):
    """A file of tests, which is skipped if it imports a module of the torch extra that is not installed."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            match error.__cause__:
                case ModuleNotFoundError(name=name) | MissingExtraError(args=(name, _)):
                    if name in TORCH_EXTRA and not importlib.util.find_spec(name):
                        pytest.skip("needs the torch extra")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def public_data():
    """Find a file or a folder of the public data sets, or skip the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip("needs the public data set")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def credit(tmp_path_factory):
    """The dossiers of the example: a release, and three models held against it."""
    import proofglass

    folder, examples = tmp_path_factory.mktemp("credit"), Path(__file__).parents[1] / "examples/credit"
    release = proofglass.gate.run(examples / "plan.toml", first_release=True, out=folder / "release")
    plans = {"same": "plan.toml", "better": "better.toml", "worse": "worse.toml"}
    later = {
        name: proofglass.gate.run(examples / plan, against=release, out=folder / name)
        for name, plan in plans.items()
    }
    return {"release": release, **later}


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


@pytest.fixture(scope="session", autouse=True)
def claims_are_declared():
    """Hold every run that any test makes to the claim ids that its command declares, by which plans are checked."""
    from proofglass.core.commands import running
    from proofglass.core.work import Work

    store, strangers = Work.store, set()

    def checked(*arguments, **options):
        run = store(*arguments, **options)
        if call := running.get(None):
            strangers.update(
                (call.command.name, c.id) for c in run.claims if not call.command.can_claim(c.id)
            )
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Work, "store", checked)
        yield
    assert not strangers, "add these to the command's claims"
