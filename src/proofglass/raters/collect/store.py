"""The SQLite file that holds a collection. Every answer is committed before it is acknowledged."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError

FORMAT = 1
_APPLICATION = 0x50474C53
_SCHEMA = f"""
BEGIN;
CREATE TABLE study (form TEXT NOT NULL);
CREATE TABLE raters (rater TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE);
CREATE TABLE answers (rater TEXT NOT NULL, item TEXT NOT NULL, question TEXT NOT NULL, rating TEXT,
                      saved TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (rater, item, question));
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextmanager
def _opened(path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    try:
        with closing(
            sqlite3.connect(
                f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}", timeout=30, uri=True
            )
        ) as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.executescript(_SCHEMA)
            application, version = (
                db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            )
            if application != _APPLICATION or version > FORMAT:
                raise InputError(
                    path,
                    "",
                    "this is not a collection that this version made",
                    "Name another file, or upgrade",
                )
            with db:
                yield db
    except sqlite3.Error as error:
        raise InputError(
            path, "", f"the database cannot be used ({error})", "Check the path and the disk"
        ) from None


def enrol(path: Path, form: Mapping[str, Any], raters: Sequence[str]) -> dict[str, str]:
    """Start or resume a collection, and return each rater's secret token."""
    path.touch(mode=0o600)
    with _opened(path, create=True) as db:
        if (stored := db.execute("SELECT form FROM study").fetchone()) is None:
            db.execute("INSERT INTO study VALUES (?)", [json.dumps(form)])
        elif json.loads(stored[0]) != form:
            raise InputError(
                path,
                "",
                "it was started with other questions or another scale",
                "Repeat those, or name a new file",
            )
        db.executemany(
            "INSERT OR IGNORE INTO raters VALUES (?, ?)",
            [(rater, secrets.token_urlsafe(18)) for rater in raters],
        )
        tokens = dict(db.execute("SELECT rater, token FROM raters"))
    return {rater: tokens[rater] for rater in raters}


def save(path: Path, rater: str, item: str, question: str, rating: str | None) -> None:
    """Store an answer, or None for a skip, in place of any earlier one."""
    with _opened(path) as db:
        db.execute(
            "INSERT OR REPLACE INTO answers (rater, item, question, rating) VALUES (?, ?, ?, ?)",
            (rater, item, question, rating),
        )


def answers(path: Path, rater: str) -> dict[tuple[str, str], str | None]:
    with _opened(path) as db:
        rows = db.execute("SELECT item, question, rating FROM answers WHERE rater = ?", [rater])
        return {(item, question): rating for item, question, rating in rows}


def read_ratings(path: Path) -> Iterator[tuple[Any, Any, str, Any, str]]:
    with _opened(path) as db:
        rows = db.execute("SELECT item, rater, question, rating, rowid FROM answers").fetchall()
    return (
        (item, rater, question, rating, f"answer {number}") for item, rater, question, rating, number in rows
    )
