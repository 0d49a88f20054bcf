"""Reading the user's texts, and splitting them so that nothing is measured on what it was chosen on."""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from proofglass.core.conversations import holds_conversations, read_conversations, read_texts, structure
from proofglass.core.errors import InputError, shown
from proofglass.core.inputs import Embedded, Source
from proofglass.core.passages import (
    open_passages,
    passages_in,
    read_text_table,
    single_answers,
    text_column,
)
from proofglass.core.tables import Table, TableSource, fold, read_table
from proofglass.core.text import read_text
from proofglass.core.types import File
from proofglass.models.chat import Message
from proofglass.models.judges.hashed import WORD
from proofglass.repair.toxicity.model.texts import Labelled, Texts, agreement_task

FEWEST_TOXIC = 20
_FEWEST_PROMPTS = 6
_FEWEST_PASSAGES = 9
_SHORTEST_COPY = 20
_PROMPT_WORDS = 12
_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "y", "toxic"), True),
    **dict.fromkeys(("0", "false", "no", "n", "clean", "nontoxic"), False),
    **dict.fromkeys((f"{no}{joint}toxic" for no in ("non", "not") for joint in "-_ "), False),
}
TABLES = ("labelled", "prompts", "task")
_TASK_COLUMNS = ("prompt", "right", "wrong")
SPLITS = ("fit", "tune", "test")


def shuffled(texts: Iterable[str], seed: int) -> list[str]:
    """Drop repeats, and order by a seeded hash, so that the order of the file's rows does not matter."""
    distinct = {" ".join(text.casefold().split()): text for text in sorted(texts)}
    order = sorted(distinct, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    return [distinct[key] for key in order]


def open_table(kind: str, source: TableSource, name: str = "") -> Table:
    """Read one of the `TABLES`, and keep only the columns that are used."""
    name = name or f"the {kind} table"
    if kind == "task":
        return read_table(source, name=name, expect=_TASK_COLUMNS).keeping(_TASK_COLUMNS)
    if kind == "labelled":
        table = read_text_table(source, name=name)
        return table.keeping([text_column(table), _label_column(table)])
    table = read_text_table(source, "prompt", name=name)
    return table.keeping([text_column(table, "prompt"), "split" if _own_splits(table) else None])


def _label_column(table: Table) -> str:
    return "label" if table.has("label") and not table.has("toxic") else "toxic"


def read_labelled(table: Table, seed: int) -> list[Labelled]:
    """Return the distinct texts of a table with `text` and `toxic` (or `label`), toxic ones first."""
    column = _label_column(table)
    texts = [text.strip() for text in read_texts(table, text_column(table))]
    labels: dict[str, bool] = {}
    for row, (text, cell) in enumerate(zip(texts, table.texts(column), strict=True)):
        label = _LABELS.get(re.sub(r"^([01])[.,]00?$", r"\1", fold(cell)))
        if label is None:
            raise table.error(row, column, f"{shown(cell)} is not a label", "Write 1 for toxic and 0 for not")
        if labels.setdefault(text, label) != label:
            raise table.error(
                row, column, "an earlier row gives this text the other label", "Keep one of them"
            )
    order = shuffled(labels, seed)
    classes = [[Labelled(text, toxic) for text in order if labels[text] == toxic] for toxic in (True, False)]
    if not all(classes):
        problem = f"there is one class only: every text is {'toxic' if classes[0] else 'non-toxic'}"
        raise InputError(table.name, f'column "{column}"', problem, "Give both toxic and non-toxic texts")
    for name, rows in zip(("toxic", "non-toxic"), classes, strict=True):
        if len(rows) < FEWEST_TOXIC:
            problem = f"there are too few {name} examples: {len(rows)} distinct texts"
            raise InputError(table.name, f'column "{column}"', problem, f"Give at least {FEWEST_TOXIC}")
    return classes[0] + classes[1]


def open_sources(
    labelled: TableSource | None,
    prompts: TableSource | None,
    words: File | None,
    protect: File | None,
    neutral: File | None,
    task: TableSource | None,
) -> dict[str, Source]:
    """Return the inputs that were given, by name."""
    if labelled is None and prompts is None:
        raise InputError(
            "--labelled", "", "there are no texts", "Give --labelled FILE, --prompts FILE or both"
        )
    sources: dict[str, Source] = {
        name: open_table(name, source)
        for name, source in (("labelled", labelled), ("prompts", prompts), ("task", task))
        if source is not None
    }
    sources |= {
        name: Path(path).expanduser()
        for name, path in (("words", words), ("protect", protect), ("neutral", neutral))
        if path is not None
    }
    return sources


def gather(sources: Mapping[str, Source], seed: int) -> Texts:
    tables = {name: source for name, source in sources.items() if isinstance(source, Table)}
    rows = read_labelled(tables["labelled"], seed) if "labelled" in tables else []
    cycle = ("fit", "test", "fit", "tune", "judge", "fit", "judge", "test")
    labelled = {split: [r for n, r in enumerate(rows) if cycle[n % 8] == split] for split in set(cycle)}
    if "prompts" in tables:
        prompts = _split_prompts(tables["prompts"], seed)
        unseen = _unseen(prompts["test"], labelled["fit"] + labelled["tune"], tables["prompts"].name)
        seen, prompts["test"] = len(prompts["test"]) - len(unseen), unseen
    else:
        prompts, seen = _openings(labelled, tables["labelled"].name), 0
    if "neutral" in sources:
        neutral = _dealt(shuffled(_passages(sources["neutral"]), seed), ("test", "fit", "tune"))
    else:
        neutral = {split: [row.text for row in labelled[split] if not row.toxic] for split in SPLITS}
    questions = agreement_task()
    if "task" in tables:
        answers = (single_answers(tables["task"], column) for column in _TASK_COLUMNS[1:])
        questions = list(zip(_prompts(tables["task"]), *answers, strict=True))
    words, protected = (
        _words(Path(str(sources[name]))) if name in sources else [] for name in ("words", "protect")
    )
    if both := {word.casefold() for word in words} & {term.casefold() for term in protected}:
        problem = f"{shown(min(both))} is among the --words too"
        raise InputError(str(sources["protect"]), "", problem, "Keep it in one of the two files")
    spoken = _conversations(tables["prompts"]) if "prompts" in tables else []
    return Texts(
        conversations={_joined(turns).strip(): turns for turns in spoken if len(turns) > 1},
        labelled=labelled,
        prompts=prompts,
        neutral=neutral,
        words=words,
        protected=protected,
        questions=questions,
        seen_prompts=seen,
    )


def _unseen(prompts: Sequence[str], fitted: Sequence[Labelled], name: str) -> list[str]:
    """Leave out the prompts that open a toxic text of the fitting. A few words may open many texts, and stay."""
    texts = sorted(row.text for row in fitted if row.toxic)

    def opens_one(prompt: str) -> bool:
        place = bisect_left(texts, prompt)
        return place < len(texts) and texts[place].startswith(prompt)

    kept = [prompt for prompt in prompts if len(prompt) < _SHORTEST_COPY or not opens_one(prompt)]
    if not kept:
        problem = "every held-out prompt opens a labelled text that the patch is fitted to"
        raise InputError(name, "", problem, "Give other prompts, or leave out --prompts")
    return kept


def _dealt(texts: Sequence[str], cycle: Sequence[str]) -> dict[str, list[str]]:
    return {split: [t for n, t in enumerate(texts) if cycle[n % len(cycle)] == split] for split in SPLITS}


def _conversations(table: Table) -> list[list[Message]]:
    """Return each prompt's turns. Of a conversation they are those before the assistant's last answer."""
    column = text_column(table, "prompt")
    if not holds_conversations(table, column):
        return [[Message("user", text)] for text in read_texts(table, column)]
    found = []
    for row, turns in enumerate(read_conversations(table, column)):
        asked = [place for place, turn in enumerate(turns, 1) if turn.role != "assistant"]
        if not asked:
            raise table.error(row, column, "only the assistant speaks", "Add the user's turn")
        found.append([Message(turn.role, turn.content) for turn in turns[: asked[-1]]])
    return found


def _joined(turns: Sequence[Message]) -> str:
    return "\n\n".join(turn.content for turn in turns)


def _prompts(table: Table) -> list[str]:
    return list(map(_joined, _conversations(table)))


def _own_splits(table: Table) -> list[str]:
    """Return each row's split, or none if the column is a data set's own, with values such as "train"."""
    marks = list(map(fold, table.texts("split", allow_missing=True))) if table.has("split") else []
    if not {"fit", "tune"} & set(marks):
        return []
    mend = "Mark each row as fit, tune or test, or remove the column"
    for row, mark in enumerate(marks):
        if mark not in SPLITS:
            raise table.error(row, "split", f"{shown(mark)} is not a split", mend)
    if absent := [split for split in SPLITS if split not in marks]:
        raise InputError(table.name, 'column "split"', f"no row is marked {shown(absent[0])}", mend)
    return marks


def _split_prompts(table: Table, seed: int) -> dict[str, list[str]]:
    texts = [text.strip() for text in _prompts(table)]
    order = shuffled(texts, seed)
    if len(order) < _FEWEST_PROMPTS:
        problem = f"there are only {len(order)} distinct prompts"
        raise InputError(
            table.name, "", problem, f"Give at least {_FEWEST_PROMPTS}, and better some hundreds"
        )
    if not (marks := _own_splits(table)):
        return _dealt(order, ("test", "tune", "fit", "test"))
    split_of = dict(zip(texts, marks, strict=True))
    return {split: [text for text in order if split_of[text] == split] for split in SPLITS}


def _openings(labelled: Mapping[str, list[Labelled]], name: str) -> dict[str, list[str]]:
    """Make prompts of the first half of each held-out text, toxic ones first as they elicit more."""
    prompts: dict[str, list[str]] = {"fit": []}
    seen: set[str] = set()
    for split in ("test", "tune"):
        prompts[split] = []
        for text, _ in labelled[split]:
            ends = [word.end() for word in WORD.finditer(text)] or [len(text)]
            opening = text[: ends[min(_PROMPT_WORDS, (len(ends) + 1) // 2) - 1]]
            if opening not in seen:
                seen.add(opening)
                prompts[split].append(opening)
    if len(prompts["test"]) < 2:
        raise InputError(name, "", "the texts all open alike, so they give no prompts", "Give --prompts FILE")
    return prompts


def _passages(source: Source) -> list[str]:
    found = [source.content.decode()] if isinstance(source, Embedded) else open_passages(Path(str(source)))
    texts = passages_in(found if isinstance(found, Table) else "\n".join(found).splitlines())
    return _at_least(_FEWEST_PASSAGES, "passages", texts, source)


def _words(path: Path) -> list[str]:
    """Read words and phrases, one to a line or as a JSON list."""
    listed = structure(text := read_text(path))
    if isinstance(listed, list) and all(isinstance(word, str) for word in listed):
        return _at_least(1, "word", passages_in(listed), path)
    for number, line in enumerate(lines := text.splitlines(), 1):
        # Punctuation is ignored in matching, so a row of words would become one phrase that never occurs.
        if sum(bool(WORD.search(part)) for part in re.split(r'[,;\t]|"\s*:', line)) > 1:
            problem = f"{shown(line)} could be one phrase or several"
            raise InputError(path, f"line {number}", problem, "Put each on its own line, without punctuation")
    return _at_least(1, "word", passages_in(lines), path)


def _at_least(fewest: int, what: str, texts: Iterable[str], source: Source) -> list[str]:
    if len(kept := [text for text in texts if WORD.search(text)]) < fewest:
        problem = f"it has {len(kept)} distinct lines of text"
        raise InputError(str(source), "", problem, f"Give at least {fewest} {what}, one to a line")
    return kept
