"""Lines for a missing value, for special codes and for whatever is not listed."""

import re

from proofglass.core.errors import shown
from proofglass.core.tables import current_hints
from proofglass.gam.inputs.scorecard import lists
from proofglass.gam.inputs.scorecard.layout import Card, CardLine

MISSING = ("", "missing")
CATCH_ALL = (
    "others",
    "else",
    "otherwise",
    "all other",
    "all others",
    "any other",
    "anything else",
    "everything else",
)


def codes_of(card: Card, line: CardLine) -> tuple[str, list[str] | None]:
    """Return the name of a line of special codes, and the codes, or None if nothing says which they are."""
    if listed := re.fullmatch(r"(.*?)\s*(?::\s*(.+)|\((.+)\))", line.cell, re.DOTALL):
        name, text = listed[1], listed[2] or listed[3]
    else:
        name, text = line.cell, current_hints().get("special", "")
        if line.count == 0 and not text:
            return name, []
        if line.key != "special" and text != "none":
            if text:
                problem = f"--read special does not say which codes belong to {shown(name)}"
                raise card.error(line, problem, f"Write them in the card, as in {shown(f'{name}: -9, -7')}")
            return name, None
    if text.startswith("["):
        return name, lists.members(card, line, text)
    return name, [] if text == "none" else [code.strip() for code in re.split("[,;]", text)] if text else None


def require_unused(card: Card, line: CardLine) -> None:
    """Refuse a line of numeric codes that training rows had, since they would be scored as amounts."""
    if line.count > 0:
        problem = f"{line.count:,.0f} training rows had special codes, and the table does not say which"
        mend = f"Write them in the card, as in {shown(f'{line.cell}: -9, -7')}, or pass --read special=-9,-7"
        raise card.error(line, problem, mend)
