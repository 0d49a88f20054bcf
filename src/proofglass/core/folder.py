"""The run folder on disk: its lock, and replacing a finished run without a moment of loss.

A run in progress holds `.unfinished.json`. A run that replaces a finished one is built in `.next`, which
is renamed to `.ready` when whole. That rename is the commit: whoever opens the folder next finishes the move.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from proofglass.core.errors import InputError
from proofglass.core.record import RESULT, read_record

LOCK = ".lock"
UNFINISHED = ".unfinished.json"
NEXT = ".next"
READY = ".ready"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The operating system frees the lock when its holder dies."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            folder, "", "another process is using this run", "Wait for it, or choose another --out"
        ) from None
    try:
        complete_replacement(folder)
        yield
    finally:
        lock.release()


def is_run(folder: Path) -> bool:
    """Tell a run, finished or not, from a folder that merely has a file called result.json."""
    if (folder / UNFINISHED).exists() or (folder / READY).exists():
        return True
    try:
        read_record(folder / RESULT)
    except InputError:
        return False
    return True


def is_finished(folder: Path) -> bool:
    return (folder / RESULT).exists() and not (folder / UNFINISHED).exists()


def is_empty(folder: Path) -> bool:
    return all(entry.name == LOCK for entry in folder.iterdir())


def clear(folder: Path) -> None:
    """Remove what an unfinished run left. Its marker goes last, so the folder stays known as a run."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == UNFINISHED):
        if entry.name != LOCK:
            remove(entry)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def complete_replacement(folder: Path) -> None:
    """Move a committed replacement into place. Safe to repeat after a crash at any point."""
    ready = folder / READY
    if not ready.exists():
        return
    if (ready / RESULT).exists():
        if (folder / RESULT).exists():
            # Only the old run's own files go: notes that the user keeps beside them stay.
            for name in read_record(folder / RESULT).files:
                if (folder / name).parent.resolve().is_relative_to(folder.resolve()):
                    remove(folder / name)
            (folder / RESULT).unlink()
        files = [path.relative_to(ready) for path in ready.rglob("*") if path.is_file()]
        for file in sorted(files, key=lambda file: file == Path(RESULT)):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (ready / file).replace(folder / file)
    shutil.rmtree(ready)
