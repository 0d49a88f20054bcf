"""A test is skipped only for a reason that is true, and the full run allows only the listed ones."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def outcomes(folder, files, *options):
    """Run files of tests where peft alone of the torch extra is absent, and return the line of counts."""
    shutil.copy(ROOT / "tests/conftest.py", folder)
    (folder / "torch.py").touch()
    (folder / "no_peft.py").write_text("import sys\nsys.modules['peft'] = None")
    for number, text in enumerate(files):
        (folder / f"test_{number}.py").write_text(f"import pytest\n{text}")
    words = ["-q", "-o", f"pythonpath={ROOT}", "-p", "no_peft", "--continue-on-collection-errors", *options]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *words], cwd=folder, capture_output=True, text=True
    )
    return done.stdout.splitlines()[-1].partition(" in ")[0]


def test_only_an_absent_module_of_the_torch_extra_skips_a_file(tmp_path):
    absent = ["import peft", "from proofglass.core.errors import *\nrequire_extra('torch', 'peft')"]
    faults = [
        "import torch_typo",
        "from torch import typo",
        "raise ModuleNotFoundError(name='torch')",
        "raise ValueError('peft torch transformers')",
    ]
    assert outcomes(tmp_path, absent + faults) == "2 skipped, 4 errors"


def test_the_full_run_fails_a_skip_that_is_not_listed(tmp_path):
    files = [
        "def test(): pytest.skip('needs a git checkout')",
        "def test(): pytest.skip('needs something else')",
        "@pytest.mark.skip\ndef test(): pass",
        "pytest.importorskip('peft')",
        "import peft",
    ]
    assert outcomes(tmp_path, files, "-p", "tests.no_skips") == "1 failed, 1 skipped, 3 errors"


def test_a_second_run_leaves_out_only_what_passed_and_needs_no_extra(tmp_path):
    tests = [
        "import pytest\ndef test(): pass\ndef test_more(): pytest.skip('later')\ndef test_bad(): 1 / 0",
        "def test_it_never_imports_pytorch(): pass",
    ]
    first, second = (
        outcomes(tmp_path, tests, "-p", "tests.once", f"--{verb}-passed={tmp_path / 'passed'}")
        for verb in ("list", "skip")
    )
    assert (first, second) == ("1 failed, 2 passed, 1 skipped", "1 failed, 1 passed, 1 skipped, 1 deselected")
