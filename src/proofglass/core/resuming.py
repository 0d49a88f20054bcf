"""Deciding whether a run resumes the one in its folder, replaces it, or must leave it alone."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from proofglass.core import folder as disk
from proofglass.core.errors import InputError
from proofglass.core.files import write_bytes
from proofglass.core.record import RESULT

Identity = dict[str, Any]
"""What must be the same for a run to resume another."""


def identity_of(header: Mapping[str, Any], settings: Mapping[str, Any]) -> Identity:
    """`header` has the fields of a `Record`."""
    return {
        **{name: header[name] for name in ("edition", "method", "method_format", "task", "seed", "reading")},
        **{f"setting {name}": value for name, value in settings.items()},
        **{f"input {name}": record.sha256 or record.path for name, record in header["inputs"].items()},
    }


def prepare(home: Path, identity: Identity, force: bool) -> Path:
    """Return the folder to work in: the run's own, or a hidden one while a finished result is still there."""
    folder = home / disk.NEXT if disk.is_finished(home) else home
    before = _begun(folder)
    changed = [] if before is None else _changes(before, identity)
    if folder != home and not force and (before is None or changed):
        mend = "Pass --force to replace it, or change --out"
        raise disk.OccupiedError(home, "", "this holds a finished run", mend)
    if changed and not force and holds_progress(folder):
        problem = f"this holds an unfinished run that differs in: {', '.join(changed)}"
        raise disk.OccupiedError(
            home, "", problem, "Repeat its command to resume, or pass --force to start anew"
        )
    if force or changed or before is None:
        disk.clear(folder)
        disk.note_files(folder, [])
    elif (folder / RESULT).exists():
        disk.note_files(folder, disk.own_files(folder))
    write_bytes(folder / disk.UNFINISHED, json.dumps(identity).encode())
    disk.withdraw_result(folder)
    return folder


def retire(home: Path, method: str) -> bool:
    """Withdraw the result of a run of this method, if the folder holds one, and return whether it did."""
    if not (home.is_dir() and disk.is_run(home)):
        return False
    with disk.locked(home):
        if (_begun(home) or {}).get("method") != method:
            return False
        write_bytes(home / disk.UNFINISHED, json.dumps({"method": method}).encode())
        disk.clear(home)
    return True


def _begun(folder: Path) -> Identity | None:
    """Return the identity of the unfinished run in a folder. A saved copy has its result, and no marker."""
    if (folder / disk.UNFINISHED).exists():
        return dict(json.loads((folder / disk.UNFINISHED).read_bytes()))
    record = disk.stored_record(folder)
    return None if record is None else identity_of(dict(record), record.settings)


def _changes(before: Identity, now: Identity) -> list[str]:
    is_upgrade = before.get("edition") != now["edition"]

    def differs(key: str) -> bool:
        if not key.startswith("setting "):
            return key != "edition" and before.get(key) != now.get(key)
        # A setting that only one side has is a limit, or came with an upgrade. So may a member of a group.
        old, new = before.get(key), now.get(key)
        if is_upgrade and isinstance(old, dict) and isinstance(new, dict):
            return any(old[name] != new[name] for name in old.keys() & new.keys())
        return key in before and key in now and old != new

    return sorted(filter(differs, before | now))


def holds_progress(folder: Path) -> bool:
    """Whether an unfinished run has written anything but copies of its inputs."""
    if (folder / disk.JOURNAL).exists():
        written = [folder / name for name in disk.own_files(folder) if not name.startswith("inputs/")]
    else:
        written = list(folder.glob("[!.]*"))
    return any(
        path.is_file() and path.stat().st_size for path in (*written, *(folder / disk.CACHE).rglob("*"))
    )


def refuse_own_input(home: Path, places: Mapping[str, Path]) -> None:
    for name, path in places.items():
        if path.resolve().is_relative_to(home.resolve()):
            raise InputError(home, "", f'this folder holds the input "{name}"', "Choose another --out")


_stopped: dict[str, Path] = {}


class TemporaryHome:
    """The folder of a run that was given none. It goes with this object, unless the run stopped and kept it."""

    def __init__(self, identity: Identity) -> None:
        self._key = json.dumps(identity, sort_keys=True)
        kept = _stopped.pop(self._key, None)
        if kept is None or not (kept / disk.UNFINISHED).exists():
            kept = Path(tempfile.mkdtemp(prefix="proofglass-"))
        self.path = kept
        self._removal = weakref.finalize(self, shutil.rmtree, kept, ignore_errors=True)

    def keep(self) -> None:
        """Leave the folder on disk, where the same call in this process finds it again."""
        self._removal.detach()
        _stopped[self._key] = self.path
