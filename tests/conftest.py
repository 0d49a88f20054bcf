import os
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes run side by side, so numerical libraries must not each take every core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
