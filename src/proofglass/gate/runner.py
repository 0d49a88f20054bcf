"""Running a plan's steps, and reusing those that provably need not run again."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from proofglass import registry
from proofglass.core import folder as disk
from proofglass.core.errors import InputError
from proofglass.core.files import sha256, write_bytes
from proofglass.core.run import Out, Run, load
from proofglass.core.tables import current_hints
from proofglass.core.text import read_toml
from proofglass.core.work import start
from proofglass.gate.outputs import documents, dossier
from proofglass.gate.plan import Step, read_plan
from proofglass.gate.verdicts import check_step, gate_claims

Command = Callable[[list[str]], object]
PLAN = "plan.json"
_KEY = ".key"


def run_plan(path: Path, parse: Command, execute: Command, *, seed: int, out: Out, force: bool) -> Run:
    """Run each step as a command in the plan's folder. `force` runs every step again."""
    plan, home = read_plan(read_toml(path), path, parse), Path(str(out)).resolve()
    if disk.is_finished(home) and load(home).method != "gate" and not force:
        raise InputError(home, "", "this holds another kind of run", "Choose another --out")
    with start(
        "gate",
        "run",
        inputs={},
        settings={},
        limits={"plan": path.resolve()},
        seed=seed,
        out=home,
        force=disk.is_finished(home) or force,
    ) as work:
        runs, checks, reused = dict[str, Run](), [], []
        with contextlib.chdir(path.resolve().parent):
            for step in plan.step:
                folder, folders = (
                    home / "steps" / step.name,
                    {name: str(run.folder) for name, run in runs.items()},
                )
                if step.patch:
                    step = _patched(step, runs[step.patch], home / "models", execute)
                hints = [f"{key}={value}" for key, value in current_hints().items()]
                words = step.model_copy(
                    update={"options": {"seed": seed, "read": hints, **step.options}}
                ).words(folders)
                key = json.dumps([words, metadata.version("proofglass"), [_digest(word) for word in words]])
                if not force and _is_current(folder, key):
                    reused.append(step.name)
                else:
                    (folder / _KEY).unlink(missing_ok=True)
                    end = words.index("--")
                    execute([*words[:end], f"--out={folder}", "--force", *words[end:]])
                    write_bytes(folder / _KEY, key.encode())
                runs[step.name] = load(folder)
                checks += check_step(step, runs[step.name], registry.verify(folder) if step.verify else None)
        claims = gate_claims(plan, checks, runs)
        record = {
            "plan": plan.model_dump(),
            "results": {name: sha256(run.folder / "result.json") for name, run in runs.items()},
        }
        return work.finish(
            f"{plan.title}: {'passed' if claims[0].value else 'failed'}",
            claims,
            tables={"checks": pa.Table.from_pylist(list(map(asdict, checks)))},
            artefacts={PLAN: json.dumps(record, indent=1), **documents(plan, claims[0].text, checks)},
            sections=dossier(checks, runs),
            warnings=[f"Reused, since their inputs are unchanged: {', '.join(reused)}."] * bool(reused),
        )


def _digest(word: str) -> str | None:
    """Hash a word that names a file or folder, such as a model's, which a run may record only by its weights."""
    path = word.partition("=")[2] if word.startswith("--") else word
    try:
        return sha256(Path(path)) if path and Path(path).exists() else None
    except OSError:
        return None


def _is_current(folder: Path, key: str) -> bool:
    """Whether the same command made this run, from local files that have not changed since.

    A served model or one on a hub can change under its name, and a copied input has no file to compare with.
    """
    if not (disk.is_finished(folder) and (folder / _KEY).exists() and (folder / _KEY).read_text() == key):
        return False
    run, words = load(folder), json.loads(key)[0]
    for record in run.inputs.values():
        path = Path(record.path)
        by_folder = (
            record.kind == "named" and path.is_dir() and any(word.endswith(record.path) for word in words)
        )
        if not (by_folder or (record.kind == "file" and path.exists() and sha256(path) == record.sha256)):
            return False
    intact = all(
        (folder / name).is_file() and sha256(folder / name) == digest for name, digest in run.files.items()
    )
    return intact and "calls.jsonl" not in run.files


def _patched(step: Step, repair: Run, models: Path, execute: Command) -> Step:
    """Return the step with a patched copy of its model."""
    base, patch = str(step.options["model"]), repair.path("patch.safetensors")
    name = hashlib.sha256(json.dumps([base, _digest(base), sha256(patch)]).encode()).hexdigest()[:12]
    target = models / f"{step.patch}-{name}{Path(base).suffix * Path(base).is_file()}"
    if not target.exists():
        models.mkdir(exist_ok=True)
        execute(["patch", "apply", f"--model={base}", f"--out={target}", "--", str(patch)])
    return step.model_copy(update={"options": {**step.options, "model": str(target)}})
