"""Choosing what goes into a packed file: the run's own files, its steps', and their inputs."""

import os
import shlex
import zipfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path

from proofglass.core import packs
from proofglass.core.errors import InputError, printable, suggest
from proofglass.core.files import sha256, visible_files
from proofglass.core.inputs import locate, locate_named
from proofglass.core.pairing import NOT_DATA
from proofglass.core.record import REPORT, RESULT, STEPS
from proofglass.core.run import Run, load
from proofglass.core.secrets import without_secrets
from proofglass.core.text import read_json, read_toml
from proofglass.gate.earlier import EARLIER
from proofglass.gate.inputs import PLAN

_OF_A_MODEL = (".safetensors", ".json", ".txt", ".model", ".jinja", ".tiktoken")


def write_pack(run: Run, target: Path, without_data: bool, moved: Mapping[str, str | PathLike[str]]) -> None:
    if target.exists():
        raise InputError(target, "", "this already exists", "Delete it, or choose another --out")
    if without_data and run.method != "gate":
        mend = "Pack it whole, or make it a step of a plan and pack the dossier of `proofglass run`"
        raise InputError("--without-data", "", "it leaves out a dossier's steps, and this is one run", mend)
    if without_data and _may_quote_cases(run):
        mend = "Make the dossiers with this release, and without --show-cases"
        raise InputError(
            run.folder, "", "it, or what it keeps of the last release, may show personal data", mend
        )
    names = read_json(run.path(PLAN))["results"] if run.method == "gate" else ()
    runs = {"": run, **{name: load(run.folder / STEPS / name) for name in names}}
    places = (f"{start}{STEPS}/{name}" for name in names for start in ("", f"{EARLIER}/"))
    left_out = [place for place in places if without_data and _may_hold_people(run.folder / place)]
    members, inputs = dict[str, Path](), dict[str, str]()
    folders, moved = dict[Path, str](), {**packs.packed_inputs(run), **moved}
    known = [f"{step}/{name}".lstrip("/") for step, own in runs.items() for name in own.inputs]
    for name in moved.keys() - known:
        raise InputError("--input", "", f'the run has no input "{name}"', suggest(name, known))
    for step, own in runs.items():
        if f"{STEPS}/{step}" in left_out:
            continue
        members |= {f"{STEPS}/{step}/{name}" if step else name: path for name, path in _own_files(own)}
        for name in own.inputs:
            key = f"{step}/{name}".lstrip("/")
            if (path := _place(own, name, key, moved)) is not None:
                # A run notes what it skipped by the file's name, so that stays.
                inputs[key] = folders.setdefault(path, f"{packs.PACKED}/{len(folders) + 1}/{path.name}")
                members |= _input_files(path, inputs[key], is_model=own.inputs[name].kind == "named")
    kept = {name: path for name, path in members.items() if not packs.is_left_out(name, left_out)}
    packs.write(target, kept, inputs, left_out)


def _may_quote_cases(run: Run) -> bool:
    """Of the last release only the result is kept, where a warning can quote a cell."""
    last = [load(run.folder / EARLIER)] if run.settings.get("against") else []
    return any(
        each.settings.get("show_cases") is not False for each in (run, *(r for r in last if r.warnings))
    )


def _may_hold_people(folder: Path) -> bool:
    return folder.is_dir() and any(name not in NOT_DATA for name in load(folder).inputs)


def _own_files(run: Run) -> Iterator[tuple[str, Path]]:
    yield RESULT, run.folder / RESULT
    for name, digest in run.files.items():
        if not (run.folder / name).is_file() or sha256(run.folder / name) != digest:
            mend = (
                "Draw it again with `proofglass report`"
                if name == REPORT
                else "Restore it, or make the run again"
            )
            raise InputError(
                run.folder / name, "", "this is missing, or has changed since the run was made", mend
            )
        yield name, run.path(name)


def _place(run: Run, name: str, key: str, moved: Mapping[str, str | PathLike[str]]) -> Path | None:
    """Return an input that must travel. One inside the run does anyway, and a hub's model is known by its hash."""
    record, origin = run.inputs[name], run._record.origin
    if record.kind == "embedded" or not record.sha256:
        return None
    if record.kind == "named" and key not in moved and not os.path.isabs(record.path):
        return None
    found = (
        locate(record, run.folder, origin)
        if record.kind == "file"
        else locate_named(record, run.folder, origin)
    )
    path, mend = Path(moved.get(key) or found or record.path), f"Pass --input {key}=PATH"
    if not path.exists():
        raise InputError(path, "", f'the input "{key}" is not there', mend)
    if record.kind == "file" and sha256(path) != record.sha256:
        raise InputError(
            path, "", f'the input "{key}" has changed since the run was made', f"{mend} with the old one"
        )
    if path.suffix == ".toml" and any(without_secrets(text) != text for text in _texts(read_toml(path))):
        raise InputError(
            path, "", "this input holds a key", "Name a variable in its place, and make the run again"
        )
    return path


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str):
        yield value


def _input_files(path: Path, member: str, is_model: bool) -> dict[str, Path]:
    """Of a model's folder only what `verify` would load is sent, and so no code and no pickle."""
    if not path.is_dir():
        return {member: path}
    names = (
        name
        for name in visible_files(path)
        if not is_model or ("/" not in name and name.endswith(_OF_A_MODEL))
    )
    return {f"{member}/{name}": path / name for name in names}


def described(path: Path) -> str:
    """Say what the file holds, and what its reader will not be able to re-check."""
    with zipfile.ZipFile(path) as archive:
        manifest = packs.Manifest.model_validate_json(archive.read(packs.MANIFEST))
    lines = [f"Wrote {path}", f"SHA-256:  {sha256(path)}"]
    if steps := [place.removeprefix(f"{STEPS}/") for place in manifest.left_out if place.startswith(STEPS)]:
        lines.append(f"Left out, with their data: the steps {', '.join(steps)}.")
        lines.append("Their results, and so the decision, cannot be re-checked from this file.")
    else:
        lines.append("It holds all the data that the run read. --without-data leaves that out.")
    return "\n".join(map(printable, [*lines, f"Re-check: proofglass verify {shlex.quote(str(path))}"]))
