"""A wheel and a git URL each install outside the checkout, and run there."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WITHOUT_EXTRAS = """
import sys
from importlib.machinery import PathFinder

class Base(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        absent = name in ("torch", "transformers", "peft", "ray", "xgboost", "lightgbm", "polars")
        return None if absent else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Base
import proofglass
assert proofglass.__file__.startswith(sys.argv[1])
from proofglass.cli import main
main(sys.argv[2:])
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--no-deps", "--quiet"], check=True)


def command(site, *arguments):
    words = [sys.executable, "-c", WITHOUT_EXTRAS, str(site), *arguments]
    return subprocess.run(
        words, cwd=site.parent, env={**os.environ, "PYTHONPATH": str(site)}, capture_output=True, text=True
    )


def test_a_wheel_holds_every_file_and_runs_without_extras(tmp_path):
    pip("wheel", ROOT, "--wheel-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    pip("install", wheel, "--target", site := tmp_path / "site")
    done = command(site, "demo", "--json")
    assert json.loads(done.stdout)["method"] == "gam", done.stderr
    done = command(site, "demo", "gradients")
    assert (done.returncode, done.stderr.count("\n"), 'pip install ".[torch]"' in done.stderr) == (2, 1, True)


def test_a_git_url_installs(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    pip("install", f"git+{ROOT.as_uri()}", "--target", site := tmp_path / "site")
    assert command(site, "demo", "causal").stdout.strip().endswith("report.html")


def test_help_imports_no_numerical_library():
    words = [sys.executable, "-X", "importtime", "-m", "proofglass", "gam", "explain", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "pandas", "pyarrow", "sklearn", "torch", "numba"}
