"""A scorecard's categories that a case may mean without spelling them: 36 for "36 months", or "A-C" for "B"."""

import re
from collections import defaultdict
from collections.abc import Sequence

from proofglass.core.names import fold
from proofglass.gam.inputs.scorecard.ranges import unit_words

_AMOUNT = re.compile(r"[$€£]? ?(-?\d{1,3}(?:,\d{3})+|-?\d{1,18})(?:\.0+)?(?: ?(%|\w[^\d]*))?")
_SPAN = re.compile(r"([a-z]) ?(?:-|to) ?([a-z])")
_STANDS_FOR_NUMBERS = re.compile(
    r"\d\d?-[a-z]{3}|[a-z]{3}-\d\d|(?:.* )?(?:one|two|three|four|five|six|seven|eight|nine|ten)(?: .*)?"
)
"""A range such as 1-2 that a spreadsheet turned into a date, or a number in words."""
_WORDS = {"true": "1", "false": "0", "none": "0", "zero": "0"}


def _amount(key: str) -> tuple[int | None, str]:
    """Return the whole number, if there is one, and the words after it."""
    found = _AMOUNT.fullmatch(_WORDS.get(key, key))
    return (int(found[1].replace(",", "")), found[2] or "") if found else (None, "")


def _in_one_unit(first: str, second: str) -> bool:
    afters = (_amount(key)[1] for key in (first, second))
    return (
        all(not words or unit_words(f"1{words}") for words in afters)
        and len(unit_words(first) | unit_words(second)) < 2
        and len(set(re.findall("[$€£]", first + second))) < 2
    )


class Spellings:
    """Finds the positions of lines for a folded value that none of them spells."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._keys = keys = list(map(fold, lines))
        self._spans = {k: span for k, key in enumerate(keys) if (span := _SPAN.fullmatch(key))}
        self._by_number: dict[int, list[int]] = defaultdict(list)
        for k, key in enumerate(keys):
            if (number := _amount(key)[0]) is not None:
                self._by_number[number].append(k)
        self._for_any_number = [k for k, key in enumerate(keys) if _STANDS_FOR_NUMBERS.fullmatch(key)]
        # Numbers beside a card of words alone are most likely their codes.
        if not any(re.search(r"\d", key) for key in keys):
            self._for_any_number.append(0)

    def surely(self, key: str) -> int | None:
        """Return the one line that says the same."""
        number = None if key == "none" else _amount(key)[0]  # In a case, None may be a missing value.
        if number is None:
            found = self._spanning(key) if len(key) == 1 else []
        else:
            found = [k for k in self._by_number.get(number, ()) if _in_one_unit(key, self._keys[k])]
        return found[0] if len(found) == 1 else None

    def perhaps(self, key: str) -> int | None:
        """Return a line that may or may not cover the value."""
        number, words = _amount(key)
        if number is None or key == "none":
            found = self._spanning(key[0]) if re.fullmatch(r"\w[\d+-]?", key) else []
        else:
            found = [k for k in self._by_number.get(number, ()) if not (words and _amount(self._keys[k])[1])]
            found += [] if words else self._for_any_number
        return next(iter(found), None)

    def _spanning(self, letter: str) -> list[int]:
        return [k for k, span in self._spans.items() if span[1] <= letter <= span[2]]
