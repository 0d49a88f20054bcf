"""What a collection holds, and the tables that show it to the study's owner. None has a rater's link."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from proofglass.labelling.form import scale_of_each
from proofglass.labelling.store import snapshot

_ANSWER = "item, rater, question, rating, saved"
_TEXT, _COUNT = pa.string(), pa.int64()


class Answer(NamedTuple):
    item: str
    rater: str
    question: str
    rating: str | None
    """None for a skip."""
    saved: str


@dataclass(frozen=True, kw_only=True)
class Records:
    questions: list[str]
    scales: list[list[str]]
    """Each question's."""
    raters: list[str]
    answers: list[Answer]
    """Those that stand."""
    history: list[Answer]
    """Every one that was given, in order."""
    assigned: list[tuple[str, str]]
    """Raters and their items. A file that this version never served has none."""

    def of(self, rater: str) -> "Records":
        return replace(
            self,
            raters=[rater],
            answers=[own for own in self.answers if own.rater == rater],
            history=[own for own in self.history if own.rater == rater],
            assigned=[pair for pair in self.assigned if pair[0] == rater],
        )

    def tables(self) -> dict[str, pa.Table]:
        return {
            "answers": _answers(sorted(self.answers, key=lambda answer: answer[:3])),
            "answer_history": self._history(),
            "raters": self._progress("rater", self.raters),
            "items": self._progress("item", sorted({item for _, item in self._tasks()})),
        }

    def _history(self) -> pa.Table:
        last = {answer[:3]: number for number, answer in enumerate(self.history)}
        standing = {answer[:4] for answer in self.answers}
        stands = [last[own[:3]] == number and own[:4] in standing for number, own in enumerate(self.history)]
        return _answers(self.history).append_column("stands", pa.array(stands, pa.bool_()))

    def _tasks(self) -> dict[tuple[str, str], str]:
        """Return how far each rater is with each item that they were given or have answered."""
        reached = Counter((own.rater, own.item) for own in self.answers)
        rated = Counter((own.rater, own.item) for own in self.answers if own.rating is not None)
        tasks = dict.fromkeys([*self.assigned, *reached], "left")
        for task in (task for task, count in reached.items() if count == len(self.questions)):
            tasks[task] = "rated" if rated[task] else "skipped"
        return tasks

    def _progress(self, kind: str, names: Sequence[str]) -> pa.Table:
        side = ("rater", "item").index(kind)
        states = Counter((task[side], state) for task, state in self._tasks().items())
        given = Counter(getattr(own, kind) for own in self.answers if own.rating is not None)
        changes = Counter(getattr(own, kind) for own in self.history)
        changes.subtract(getattr(own, kind) for own in self.answers)
        latest = {getattr(own, kind): own.saved for own in sorted(self.history, key=lambda own: own.saved)}
        counts = {state: [states[name, state] for name in names] for state in ("rated", "skipped", "left")}
        counts |= {"answers": [given[name] for name in names], "changes": [changes[name] for name in names]}
        columns = {name: pa.array(numbers, _COUNT) for name, numbers in counts.items()}
        if not self.assigned:
            columns["left"] = pa.nulls(len(names), _COUNT)
        times = pa.array([latest.get(name) for name in names], _TEXT)
        return pa.table({kind: pa.array(names, _TEXT), **columns, "last_saved": times})


def _answers(answers: Sequence[Answer]) -> pa.Table:
    return pa.table(
        {name: pa.array([getattr(own, name) for own in answers], _TEXT) for name in Answer._fields}
    )


def read(path: Path) -> Records:
    with snapshot(path) as db:
        form = json.loads(db.execute("SELECT form FROM study").fetchone()[0])
        answers = list(map(Answer._make, db.execute(f"SELECT {_ANSWER} FROM answers ORDER BY rowid")))
        history, assigned = answers, []
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'history'").fetchone():
            history = list(map(Answer._make, db.execute(f"SELECT {_ANSWER} FROM history ORDER BY number")))
            assigned = db.execute("SELECT rater, item FROM assigned").fetchall()
        return Records(
            questions=form["questions"],
            scales=scale_of_each(form["questions"], form["scale"]),
            raters=[name for (name,) in db.execute("SELECT rater FROM raters ORDER BY rater")],
            answers=answers,
            history=history,
            assigned=assigned,
        )
