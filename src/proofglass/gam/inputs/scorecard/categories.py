"""A scorecard's feature whose lines list categories."""

from proofglass.core.errors import shown
from proofglass.core.names import fold
from proofglass.gam.inputs.scorecard import lists, specials
from proofglass.gam.inputs.scorecard.layout import Card, CardLine, scores_of
from proofglass.gam.model.structure import Domain, Feature, Floats, category_cuts


def read(card: Card, name: str) -> tuple[Feature, Floats, Floats]:
    """Return the feature, its cuts and the points of each bin."""
    lines, has_arrays = card.lines[name], any(lists.is_array(line.cell) for line in card.lines[name])
    is_optbinning, is_scorecardpy = card.is_optbinning(name), card.is_scorecardpy
    # Neither library has a catch-all, so in their tables "other" is a category like the rest.
    is_typed = not (is_optbinning or is_scorecardpy or card.has_library_header)
    catch_all = (*specials.CATCH_ALL, "other") if is_typed else ()
    found: dict[str, tuple[str, CardLine]] = {}
    keywords: dict[str, CardLine] = {}
    codes = []
    for line in lines:
        if has_arrays and line.cell.startswith(("[", "<")):
            labels = lists.members(card, line, line.cell)
        elif has_arrays and "]" in line.cell and not line.key.startswith("special"):
            raise card.error(line, f"{shown(line.cell)} is not a whole list", "Write it as ['rent', 'own']")
        elif is_optbinning and line is not lines[-1]:
            label, listed = specials.codes_of(card, line)
            labels = [label] if listed is None else listed
            codes += labels
        else:
            labels = []
            for part in lists.joined(card, line):
                # scorecardpy writes its own keyword in lower case, and "Missing" may be a category beside it.
                is_keyword = fold(part) in (*specials.MISSING, *catch_all)
                if not is_keyword or (is_scorecardpy and part not in specials.MISSING):
                    labels.append(part)
                elif keywords.setdefault("other" if fold(part) in catch_all else "missing", line) is not line:
                    raise _twice(card, line, name, part or "missing")
        for label in labels:
            key = fold(label) if is_typed else label
            if key in found and not (is_optbinning and label in codes):
                raise _twice(card, line, name, label)
            found[key] = label, line
    names, scored = [label for label, _ in found.values()], [line for _, line in found.values()]
    if "other" in keywords and keywords["other"].key == "other":
        names, scored = [*names, keywords["other"].cell], [*scored, keywords["other"]]
    elif "other" in keywords:
        names, scored = [*names, "(any other)"], [*scored, keywords["other"]]
    if not (values := tuple(float(k) for k, label in enumerate(names) if label not in codes)):
        raise card.error(lines[0], f'"{name}" has no values', "List its categories or ranges")
    special = tuple(float(k) for k, label in enumerate(names) if label in codes)
    domain = Domain(values=values, codes=special, missing="missing" in keywords)
    scores = scores_of([keywords.get("missing"), *scored, keywords.get("other")])
    return Feature(name=name, domain=domain, categories=tuple(names)), category_cuts(len(names)), scores


def _twice(card: Card, line: CardLine, name: str, label: str) -> Exception:
    return card.error(line, f'{shown(label)} is listed twice for "{name}"', "Keep one line")
