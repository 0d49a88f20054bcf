"""The SQLite file that holds a collection. Every answer is committed before it is acknowledged.

The file has a write-ahead log, so that no reader can block a save. Each save is then moved from the log into
the file, so that a copy of the file alone is whole. `answers` holds what stands, and triggers copy each change of it
into `history`.
"""

import json
import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError, printable, shown

FORMAT = 3
SUFFIXES = (".sqlite", ".db")
_APPLICATION = 0x50474C53
_BESIDE = ("-wal", "-shm", "-journal")
_RECORD = (
    "INSERT INTO history VALUES (NULL, NEW.rater, NEW.item, NEW.question, NEW.rating, CURRENT_TIMESTAMP)"
)
_STEPS = (
    (
        "CREATE TABLE study (form TEXT NOT NULL)",
        "CREATE TABLE raters (rater TEXT PRIMARY KEY, token TEXT NOT NULL UNIQUE)",
        "CREATE TABLE answers (rater TEXT NOT NULL, item TEXT NOT NULL, question TEXT NOT NULL, rating TEXT,"
        " saved TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (rater, item, question))",
        f"PRAGMA application_id = {_APPLICATION}",
    ),
    ("CREATE TABLE items (item TEXT PRIMARY KEY, content TEXT NOT NULL)",),
    (
        "CREATE TABLE assigned (rater TEXT NOT NULL, item TEXT NOT NULL, PRIMARY KEY (rater, item))",
        "CREATE TABLE history (number INTEGER PRIMARY KEY, rater TEXT NOT NULL, item TEXT NOT NULL,"
        " question TEXT NOT NULL, rating TEXT, saved TEXT NOT NULL)",
        "INSERT INTO history SELECT NULL, rater, item, question, rating, saved FROM answers ORDER BY rowid",
        f"CREATE TRIGGER given AFTER INSERT ON answers BEGIN {_RECORD}; END",
        f"CREATE TRIGGER edited AFTER UPDATE ON answers BEGIN {_RECORD}; END",
    ),
)
"""The statements that lead to each format. `items` has the hash of what each answered item showed."""


class ItemChanged(Exception):
    """The id now stands for another text or image than the rater saw."""


class AlreadyAnswered(Exception):
    """Another answer stands than the one that the rater's page knew of."""


@contextmanager
def _opened(path: Path, options: str = "mode=rw") -> Iterator[sqlite3.Connection]:
    try:
        address = f"{path.resolve().as_uri()}?{options}"
        with closing(sqlite3.connect(address, timeout=10, uri=True, isolation_level=None)) as db:
            yield db
    except sqlite3.Error as error:
        is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        mend = "Close the program that has it open" if is_locked else "Check the path and the disk"
        raise InputError(path, "", f"the database cannot be used ({error})", mend) from None


def _require_ours(path: Path) -> None:
    """Look without locking or recovering, either of which would write to another program's database."""
    try:
        with _opened(path, "mode=ro&immutable=1") as db:
            # While a save is being moved in, the header may count more pages than the file has yet.
            db.execute("PRAGMA writable_schema = ON")
            marks = [
                db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            ]
    except InputError:
        if not path.is_file():
            raise InputError(path, "", "there is no such file", "Check the name and the folder") from None
        marks = [None, 0]
    if marks[0] != _APPLICATION or marks[1] > FORMAT:
        raise InputError(
            path, "", "this is not a collection that this version made", "Name another file, or upgrade"
        )


class Store:
    """A collection that is being served. `contents` has the hash of what each item shows."""

    def __init__(self, path: Path, contents: Mapping[str, str]) -> None:
        self.path, self.contents = path, contents
        self.adopted = 0
        """How many items had answers from before contents were recorded, and are taken to be the same."""
        self._lock = threading.Lock()
        self._is_behind = False

    def enrol(self, form: Mapping[str, object], work: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Start or resume the collection, note each rater's items, and return their secret tokens."""
        self._claim_file()
        with _opened(self.path) as db:
            with db:
                db.execute("BEGIN IMMEDIATE")
                version = db.execute("PRAGMA user_version").fetchone()[0]
                for statement in (statement for step in _STEPS[version:] for statement in step):
                    db.execute(statement)
                if version < FORMAT:
                    db.execute(f"PRAGMA user_version = {FORMAT}")
                self._require_same_study(db, form)
                tokens = [(rater, secrets.token_urlsafe(18)) for rater in work]
                db.executemany("INSERT OR IGNORE INTO raters VALUES (?, ?)", tokens)
                db.executemany("DELETE FROM assigned WHERE rater = ?", [[rater] for rater in work])
                pairs = ((rater, item) for rater, items in work.items() for item in items)
                db.executemany("INSERT INTO assigned VALUES (?, ?)", pairs)
            db.execute("PRAGMA journal_mode = WAL")
            self._checkpoint(db)
            stored = dict(db.execute("SELECT rater, token FROM raters"))
        return {rater: stored[rater] for rater in work}

    def _claim_file(self) -> None:
        path = self.path
        if path.exists() and (not path.is_file() or path.stat().st_size):
            return _require_ours(path)
        for other in filter(os.path.lexists, (f"{path}{end}" for end in _BESIDE)):
            raise InputError(other, "", "a new database would replace this file", "Name another --database")
        try:
            path.touch(mode=0o600)
            path.chmod(0o600)
        except OSError as error:
            raise InputError(path, "", f"it cannot be made ({error.strerror})", "Check the folder") from None
        return None

    def _require_same_study(self, db: sqlite3.Connection, form: Mapping[str, object]) -> None:
        if (stored := db.execute("SELECT form FROM study").fetchone()) is None:
            db.execute("INSERT INTO study VALUES (?)", [json.dumps(form)])
        elif json.loads(stored[0]) != form:
            asked = printable(json.dumps(json.loads(stored[0]), ensure_ascii=False))
            problem = f"it was started with other questions or another scale: {asked}"
            mend = "Leave out --question and --scale to go on with those, or name a new file with --database"
            raise InputError(self.path, "", problem, mend)
        answered = {item for (item,) in db.execute("SELECT DISTINCT item FROM answers")}
        bound = dict(db.execute("SELECT item, content FROM items"))
        shared = sorted(answered & self.contents.keys())
        mend = "Name a new file with --database for a new study"
        if answered and not shared:
            problem = "it holds the answers of another study, with none of these items"
            raise InputError(self.path, "", problem, f"{mend}, or add these items to that study's table")
        for item in (item for item in shared if bound.get(item, self.contents[item]) != self.contents[item]):
            problem = f"it holds answers to an item {shown(item)} that showed another text or image"
            raise InputError(self.path, "", problem, f"{mend}, or give the changed item a new id")
        unbound = [(item, self.contents[item]) for item in shared if item not in bound]
        db.executemany("INSERT INTO items VALUES (?, ?)", unbound)
        self.adopted = len(unbound)

    def save(self, rater: str, item: str, question: str, rating: str, replaces: str | None) -> None:
        """Store an answer in place of the one that the rater knows of. Sending it twice stores it once."""
        key = (rater, item, question)
        with self._writing(item) as db:
            query = "SELECT rating FROM answers WHERE (rater, item, question) = (?, ?, ?)"
            (standing,) = db.execute(query, key).fetchone() or [None]
            if standing not in (None, replaces, rating):
                raise AlreadyAnswered
            if standing != rating:
                statement = (
                    "INSERT OR REPLACE INTO answers (rater, item, question, rating) VALUES (?, ?, ?, ?)"
                )
                db.execute(statement, (*key, rating))

    def skip(self, rater: str, item: str, questions: Sequence[str]) -> None:
        """Mark as skipped those of these questions that have no answer."""
        with self._writing(item) as db:
            statement = "INSERT OR IGNORE INTO answers (rater, item, question) VALUES (?, ?, ?)"
            db.executemany(statement, [(rater, item, question) for question in questions])

    @contextmanager
    def _writing(self, item: str) -> Iterator[sqlite3.Connection]:
        """Open a transaction, unless another server has stored answers to another item with this id."""
        with self._lock, _opened(self.path) as db:
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.execute("INSERT OR IGNORE INTO items VALUES (?, ?)", (item, self.contents[item]))
                (content,) = db.execute("SELECT content FROM items WHERE item = ?", [item]).fetchone()
                if content != self.contents[item]:
                    raise ItemChanged
                yield db
            self._checkpoint(db)

    def answers(self, rater: str) -> dict[tuple[str, str], str | None]:
        query = "SELECT item, question, rating, content FROM answers JOIN items USING (item) WHERE rater = ?"
        with _opened(self.path) as db:
            rows = db.execute(query, [rater]).fetchall()
        return {
            (item, asked): rating
            for item, asked, rating, content in rows
            if content == self.contents.get(item)
        }

    def catch_up(self) -> None:
        """Move into the file the saves that a reader's open transaction held back in the log."""
        if self._is_behind:
            with self._lock, _opened(self.path) as db:
                self._checkpoint(db)

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        busy, logged, moved = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        self._is_behind = bool(busy) or moved < logged


def asked_in(path: Path) -> dict[str, Any]:
    """Return the `questions` and the `scale` that a collection was started with, or nothing if it is yet to be."""
    if not (path.is_file() and path.stat().st_size):
        return {}
    with snapshot(path) as db:
        return dict(json.loads(db.execute("SELECT form FROM study").fetchone()[0]))


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a collection of any format as it is at one moment, and change nothing in it."""
    _require_ours(path)
    # A log cannot be made in a folder that is read-only, and none is needed there.
    is_frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
    with _opened(path, "mode=ro&immutable=1" if is_frozen else "mode=rw") as db:
        db.execute("BEGIN")
        yield db
