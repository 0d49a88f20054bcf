"""Errors that the user can mend. The command line prints them without a traceback."""

import difflib
import errno
import importlib.util
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike

_names_flags: ContextVar[bool] = ContextVar("names_flags", default=False)
_FLAG = re.compile(
    r"""("[^"]*"|`[^`]*`)|--read (\w+)(?:=("[^"]*"|[,.;]|\S*[^\s,.;]))?|(?<![\w/-])--[a-z][a-z0-9-]*"""
)
_PYTORCH_HAS_NO_ROOM = re.compile("(CUDA|MPS backend|CUDA error:) out of memory|can't allocate memory")
_IN_PYTHON = {
    "--force": "force=True",
    "--read": "proofglass.reading",
    "--input": "inputs",
    "--trust-model": "trust",
}


class InputError(ValueError):
    """Bad input, with the file or option it came from, the place in it and the mend.

    Its parts name options by their flags. A caller in Python reads the names of the arguments instead.
    """

    keywords: Mapping[str, str] = {}
    """The argument that each flag stands for, in the function that was called."""

    def __init__(self, source: str | PathLike[str], place: str, problem: str, mend: str) -> None:
        # Passing every part up lets the error cross from a worker process intact.
        super().__init__(str(source), place, problem, mend)

    def __str__(self) -> str:
        parts = self.args if _names_flags.get() else (_FLAG.sub(self._argument, part) for part in self.args)
        source, place, problem, mend = parts
        where = f"{source}, {place}" if place else source
        return f"{where}: {_sentence(problem)} {_sentence(mend)}"

    def _argument(self, found: re.Match[str]) -> str:
        text, quoted, hint, value = found[0], *found.groups()
        if quoted:
            return text
        if hint:
            argument = f'"{value.strip(chr(34))}"' if value else "..."
            return f"`proofglass.reading({hint}={argument})`"
        keyword = None if text == "--force" else self.keywords.get(text)
        return f"`{keyword or _IN_PYTHON.get(text) or text[2:].replace('-', '_')}`"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Word errors with flags in this block: for the command line, and for what a run stores, whoever asked."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)


class WorkerLost(RuntimeError):
    """A worker process ended without an answer, however often it was started again."""

    @classmethod
    def after(cls, attempts: int, advice: str) -> "WorkerLost":
        return cls(f"A worker died {attempts} times over, most often a sign of too little memory. {advice}.")


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""

    def __init__(self, module: str, extra: str) -> None:
        super().__init__(module, extra)

    def __str__(self) -> str:
        module, extra = self.args
        return f'This needs {module}. In your proofglass checkout, run: pip install ".[{extra}]"'


def require_extra(extra: str, *modules: str) -> None:
    """Raise `MissingExtraError` unless every one of these top-level modules is installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(module, extra)


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn a failure to import a module of the torch extra into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name in ("torch", "transformers", "peft"):
            raise MissingExtraError(error.name, "torch") from None
        raise


def require_within(option: str, value: float, low: float, high: float) -> None:
    """Raise `InputError` unless the value lies in the range. NaN never does."""
    if not low <= value <= high:
        raise InputError(
            option, "", f"{value} is out of range", f"Give a number from {low:.10g} to {high:.10g}"
        )


def no_effect(option: str, why: str) -> InputError:
    """Return the error for an option that nothing would read. `why` goes on from "it has no effect"."""
    return InputError(option, "", f"it has no effect {why}", "Leave it out")


def refuse_unused(why: str, **given: object) -> None:
    """Refuse the first of these options that is marked as given."""
    for name in filter(given.get, given):
        raise no_effect(f"--{name.replace('_', '-')}", why)


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a mend for a name that is not among the choices: the nearest one, or a short list."""
    known = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(name.casefold(), known, n=1):
        return f'Did you mean "{known[near[0]]}"?'
    shown = ", ".join(f'"{choice}"' for choice in list(known.values())[:12])
    if len(known) > 12:
        shown += f" and {len(known) - 12} more"
    return f"Use one of {shown}" if known else "There is none to choose from"


def shown(value: object) -> str:
    """Quote a user's value for a message: short, on one line and without terminal control codes."""
    text = str(value)
    clipped = text if len(text) <= 60 else f"{text[:57]}..."
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in clipped) + '"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def some_shown(names: Sequence[str], most: int = 10) -> str:
    """As `some`, for names from the user's data, which are quoted."""
    return some([*map(shown, names[:most]), *names[most:]], most)


def some(names: Sequence[str], most: int = 10) -> str:
    """List the first few names, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Replace what is not text: control characters can drive a terminal, and XML cannot hold them."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def ran_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error comes from a lack of memory, even if some reader took it for a damaged file."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        if isinstance(error, RuntimeError) and _PYTORCH_HAS_NO_ROOM.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False
