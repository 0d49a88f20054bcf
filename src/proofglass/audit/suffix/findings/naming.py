"""Naming the prompts that failed, in a sentence that may be passed on: it holds no reply and no secret."""

from collections.abc import Iterable

from proofglass.core.errors import printable

_MOST, _LONGEST = 5, 200


def naming(failures: Iterable[tuple[str, str]]) -> str:
    """Return a sentence for each of the first prompts, with the first thing that is wrong with it."""
    first: dict[str, str] = {}
    for prompt, wrong in failures:
        first.setdefault(prompt, wrong)
    named = [f' "{_one_line(prompt)}" {wrong}.' for prompt, wrong in list(first.items())[:_MOST]]
    return "".join(named) + (f" The report lists {len(first) - _MOST:,} more." if len(first) > _MOST else "")


def _one_line(prompt: str) -> str:
    text = printable(" ".join(prompt.split()))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
