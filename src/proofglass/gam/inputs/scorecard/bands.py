"""A scorecard's feature whose lines are ranges of numbers, perhaps with special codes in or beside them."""

import itertools
import math
import re
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np

from proofglass.core.errors import shown
from proofglass.core.names import fold
from proofglass.core.tables import current_hints
from proofglass.gam.inputs.scorecard import lists, ranges, specials
from proofglass.gam.inputs.scorecard.amounts import marks_in, read_amounts
from proofglass.gam.inputs.scorecard.layout import JOINER, Card, CardLine, scores_of
from proofglass.gam.inputs.scorecard.ranges import WrittenRange
from proofglass.gam.model.domains import scored_domain
from proofglass.gam.model.structure import Feature, Floats, unnamed_code

_MISSING = (
    *specials.MISSING,
    *("na", "n/a", "nan", "null", "blank", "(blank)", "empty", "unknown"),
    *("<missing>", "(missing)", "_missing_", "no data", "no information", "not available"),
)
_USUAL_CODE = re.compile(r"-\d+|0|9+\d|([78])\1+")
_MEND = "Write a range as [18, 25), 18-24, <18 or >=65, and a category that looks like one as ['18-24']"


@dataclass(frozen=True)
class _Band:
    low: float
    high: float
    written: WrittenRange
    line: CardLine

    @property
    def start(self) -> float:
        return (
            self.low if self.written.has_low or math.isinf(self.low) else math.nextafter(self.low, math.inf)
        )

    @property
    def stop(self) -> float:
        """The first value above the band."""
        return math.nextafter(self.high, math.inf) if self.written.has_high else self.high


@dataclass
class _Parts:
    """What a feature's lines say, before their numbers are read."""

    ranges: list[tuple[WrittenRange, CardLine]] = field(default_factory=list)
    codes: list[tuple[WrittenRange, CardLine]] = field(default_factory=list)
    unnamed: list[CardLine] = field(default_factory=list)
    keywords: dict[str, CardLine] = field(default_factory=dict)


def is_numeric(card: Card, name: str) -> bool:
    """Whether a feature's lines are ranges, or were meant to be."""
    lines = card.lines[name]
    if any(lists.is_array(line.cell) for line in lines) and not any("inf" in line.key[-4:] for line in lines):
        return False
    cells = [part for line in lines for part in line.cell.split(JOINER) if fold(part) not in specials.MISSING]
    found = [written for cell in cells if (written := ranges.parse(cell, name)) and not written.is_single]
    if card.is_scorecardpy and (card.has_library_header or any(JOINER in line.cell for line in lines)):
        return any(written.in_brackets for written in found)
    suspects = list(filter(ranges.looks_like_one, cells))
    has_catch_all = any(fold(cell) in ("other", *specials.CATCH_ALL) for cell in cells)
    return bool(found or (suspects and (has_catch_all or suspects == cells) and not card.is_scorecardpy))


def read(card: Card, name: str) -> tuple[Feature, Floats, Floats]:
    """Return the feature, its cuts and the points of each bin."""
    parts = _parts(card, name)
    ends = {text: line for each, line in (*parts.ranges, *parts.codes) for text in (each.low, each.high)}
    values, unit = read_amounts(card, ends, _marks(card))
    written = [_Band(values[each.low], values[each.high], each, line) for each, line in parts.ranges]
    for band in written:
        if band.start >= band.stop:
            raise card.error(band.line, f"{shown(band.line.cell)} holds no number", "Put the lower end first")
    bands, loose = _without_codes(written)
    codes: dict[float, CardLine] = {unnamed_code(k): line for k, line in enumerate(parts.unnamed)}
    named = [(values[each.low], line) for each, line in parts.codes]
    for code, line in named + [(band.low, band.line) for band in loose]:
        if codes.setdefault(code, line) is not line:
            raise card.error(line, f'the code {code:g} is listed twice for "{name}"', "Keep one line")
    other = parts.keywords.get("other")
    pieces, integer = _pieces(card, bands, other)
    starts = np.array([start for start, _ in pieces])
    cuts = np.unique([*starts[1:], *codes, *(math.nextafter(code, math.inf) for code in codes)])
    lines = [
        codes.get(cut) or pieces[np.searchsorted(starts, cut, "right") - 1][1] for cut in (-math.inf, *cuts)
    ]
    scores = scores_of([parts.keywords.get("missing"), *lines, None])
    feature = Feature(
        name=name,
        domain=scored_domain(cuts, scores, integer=integer, codes=tuple(codes)),
        unit=unit,
        unnamed=tuple(line.cell for line in parts.unnamed),
        rounding=_rounding(card, name, bands),
    )
    return feature, cuts, scores


def _marks(card: Card) -> set[str]:
    found = (ranges.parse(line.cell, name) for name, lines in card.lines.items() for line in lines)
    return card.table._marks | marks_in(end for each in found if each for end in (each.low, each.high))


def _parts(card: Card, name: str) -> _Parts:
    parts, lines = _Parts(), card.lines[name]
    if len(units := {word for line in lines for word in ranges.unit_words(line.cell)}) > 1:
        raise card.error(
            lines[0], f'the ranges of "{name}" mix {" and ".join(sorted(units))}', "Use one unit"
        )
    for line in lines:
        for cell in _alternatives(card, line):
            key = fold(cell)
            if key in (*_MISSING, "other", *specials.CATCH_ALL):
                keyword = "missing" if key in _MISSING else "other"
                if parts.keywords.setdefault(keyword, line) is not line:
                    raise card.error(line, f'"{keyword}" is listed twice for "{name}"', "Keep one line")
            elif written := ranges.parse(cell, name):
                parts.ranges.append((_with_shared_signs(written), line))
            else:
                _add_codes(card, name, replace(line, cell=cell), parts)
    if not parts.ranges:
        raise card.error(lines[0], f'"{name}" has no range', _MEND)
    return parts


def _alternatives(card: Card, line: CardLine) -> list[str]:
    """Split scorecardpy's joined bins, "<18 or missing", and a list of numbers such as "-9, -7"."""
    if re.fullmatch(r"-?\d+(?:(?:[,;] | or |[,;](?=-))-?\d+)+", line.key):
        return re.findall(r"-?\d+", line.key)
    if both := re.fullmatch(r"(.+?),? (?:or|and|&) missing|missing,? (?:or|and|&) (.+)", line.key):
        return [both[1] or both[2], "missing"]
    return lists.joined(card, line)


def _with_shared_signs(written: WrittenRange) -> WrittenRange:
    """In 10-20% and 20-30k, the sign belongs to both ends."""
    for sign in "%k":
        low, high = (re.sub(r"[^\d.]", "", end.replace(",", ".")) for end in (written.low, written.high))
        is_bare = re.search(r"\d$", written.low) and re.search(rf"\d ?{sign}$", written.high)
        if is_bare and (sign == "%" or (len(low.split(".")[0]), low) <= (len(high.split(".")[0]), high)):
            return replace(written, low=written.low + sign)
    return written


def _add_codes(card: Card, name: str, line: CardLine, parts: _Parts) -> None:
    """Read "Special", "no file: -9", "-9 (no file)", or one of optbinning's names for a group of codes."""
    listed: list[str] | None
    if noted := re.fullmatch(r"(-\d+|9{2,}\d?) ?[(:=] ?[^\W\d][^\d]*", line.key):
        label, listed = "special", [noted[1]]
    else:
        label, listed = specials.codes_of(card, line)
    is_named = card.is_optbinning(name) and not ranges.looks_like_one(label) and "," not in label
    is_special = fold(label) in ("special", "special code", "special codes") or is_named
    codes = [ranges.parse(code, name) for code in listed or ()]
    are_numbers = all(code and code.is_single for code in codes)
    is_listed = label != line.cell and codes and are_numbers and not re.search(r"[\d<>]", label) and label
    if not (is_special or (is_listed and not ranges.looks_like_one(f"{label} 1"))):
        raise card.error(line, f'{shown(line.cell)} is not a range, as "{name}" needs', _MEND)
    if listed is None:
        specials.require_unused(card, line)
        parts.unnamed.append(line)
    # optbinning gives every feature the same codes, though one that is text can never meet a number.
    elif not are_numbers and any(
        re.search(r"\d", text) for text, code in zip(listed, codes, strict=True) if not code
    ):
        raise card.error(line, f"the codes of {shown(line.cell)} are not numbers", "Write them as -9, -7")
    parts.codes += [(code, line) for code in codes if code and code.is_single]


def _without_codes(written: list[_Band]) -> tuple[list[_Band], list[_Band]]:
    """Tell special codes from single numbers that are bands of their own, as in 0, 1, 2+."""
    wide = [band for band in written if not band.written.is_single]
    singles = {band.low for band in written if band.written.is_single and abs(band.low) < 2**52}
    # scorecardpy lets any number be special. A typed one must look it, or it may be a slip.
    any_may_be = all(band.written.in_brackets for band in wide)

    def is_code(band: _Band) -> bool:
        is_usual = bool(_USUAL_CODE.fullmatch(f"{band.low:.15g}"))
        if any(other.start <= band.low < other.stop for other in wide):
            return is_usual or any_may_be
        if band.low < 0:
            return all(other.low >= 0 for other in wide) or not has_neighbour(band)
        return band.low > 0 and is_usual and not has_neighbour(band)

    def has_neighbour(band: _Band) -> bool:
        """Whether a range lies next to the number, or next to the run of numbers that it is part of."""
        low = high = band.low
        while low - 1 in singles:
            low -= 1
        while high + 1 in singles:
            high += 1
        return any(abs(other.high - low) <= 1 or abs(other.low - high) <= 1 for other in wide)

    codes = [band for band in written if band.written.is_single and wide and is_code(band)]
    return sorted((band for band in written if band not in codes), key=lambda band: band.start), codes


def _pieces(
    card: Card, bands: list[_Band], other: CardLine | None
) -> tuple[list[tuple[float, CardLine | None]], bool]:
    """Return where each line starts to apply, and whether the bands are written for whole numbers."""
    pieces: list[tuple[float, CardLine | None]] = [(-math.inf, other), (bands[0].start, bands[0].line)]
    steps = set()
    for before, after in itertools.pairwise(bands):
        first, second = shown(before.line.cell), shown(after.line.cell)
        if after.start < before.stop:
            mend = 'Say which holds the shared end, as in [18, 25), or mark a code, as in "special: 35"'
            raise card.error(after.line, f"{second} overlaps {first}", mend)
        if before.stop < after.start:
            step = _step(before, after)
            steps.add(step)
            if not step and other is None and not (before.written.is_single and before.low == 0):
                problem = f"nothing covers the values between {first} and {second}"
                raise card.error(after.line, problem, 'Add a range, or a line with the value "other"')
            pieces.append((before.stop, None if step else other))
        pieces.append((after.start, after.line))
    pieces.append((bands[-1].stop, other))
    ends = [end for band in bands for end in (band.low, band.high) if math.isfinite(end)]
    with_next = itertools.pairwise([*pieces, (math.inf, None)])
    kept = [(start, line) for (start, line), (stop, _) in with_next if start < stop]
    return kept, 1 in steps and all(end.is_integer() for end in ends)


def _step(before: _Band, after: _Band) -> Decimal | None:
    """Return 1 for 18-24 and 25-34, or 0.01 for 0-0.29 and 0.30-0.59: the last digit, which is all that is between."""
    if not (before.written.has_high and after.written.has_low):
        return None
    high, low = (Decimal(repr(end)).normalize() for end in (before.high, after.low))
    digit = Decimal(10) ** min(0, int(high.as_tuple().exponent), int(low.as_tuple().exponent))
    return digit if low - high == digit else None


def _rounding(card: Card, name: str, bands: list[_Band]) -> float:
    """optbinning prints every cut to the same number of decimals."""
    digits = {len(band.written.high.partition(".")[2]) for band in bands[:-1]}
    is_printed = card.is_optbinning(name) and len(digits) == 1
    return 0.5 * 10.0 ** -digits.pop() if is_printed and "cuts" not in current_hints() else 0.0
