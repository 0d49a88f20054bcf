"""Reading passages of text, and the optional tables."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from proofglass.core.errors import InputError
from proofglass.core.passages import open_passages, passages_in, read_text_table
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.core.types import File

TABLES = ("topics", "crossed", "entities", "entity_prompts")
PROMPT_COLUMNS = ("attribute", "template")


class TextFiles(NamedTuple):
    files: dict[str, Path]
    """By their names as a run's inputs."""
    passages: list[str]


def open_texts(text: File | Sequence[File]) -> TextFiles:
    given = [text] if isinstance(text, str | PathLike) else text
    if not (paths := [Path(file).expanduser() for file in given]):
        raise InputError("--text", "", "no file was given", "Name a file with one passage on each line")
    files = {f"text{number}" if number > 1 else "text": path for number, path in enumerate(paths, 1)}
    return TextFiles(files, read_passages(paths))


def read_passages(files: Sequence[Path]) -> list[str]:
    """Return the distinct lines of text files, and the texts or conversations of tables."""
    passages: dict[str, None] = {}
    for path in files:
        if not (found := passages_in(open_passages(path))):
            raise InputError(path, "", "it holds no text", "Give a file with one passage on each line")
        passages |= dict.fromkeys(found)
    return list(passages)


def open_table(name: str, source: TableSource) -> Table:
    """Read one of the optional `TABLES`."""
    if name in ("topics", "crossed"):
        return read_text_table(source, name=name)
    return read_table(source, name=name, expect=PROMPT_COLUMNS if name == "entity_prompts" else ())
