"""The ratings that were saved from a blind page, and the page's key."""

from collections.abc import Mapping, Sequence

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.inputs import Embedded
from proofglass.core.run import Run, load
from proofglass.core.tables import Table, fold, read_table
from proofglass.core.types import RunSource, TableSource
from proofglass.features.model.study import RATINGS, Judgement, Study


def load_blind(source: RunSource) -> Run:
    run = source if isinstance(source, Run) else load(source)
    if (run.method, run.task) != ("features", "browse") or not run.settings["blind"]:
        raise InputError(run.folder, "", "this is no blind study", "Name a run of `features browse --blind`")
    return run


def key_of(run: Run) -> Embedded:
    return Embedded(".parquet", run.table_path("features").read_bytes(), run.folder)


def read_ratings(source: TableSource) -> Table:
    table = read_table(source, name="the ratings", expect=["item"])
    return table.keeping(name for name in ("item", "rater", "rating", "guess", "study") if table.has(name))


def read_study(key: Table, coders: Sequence[str], name: str, tables: Sequence[Table]) -> Study:
    """A rater's file may be given twice, or saved again with more in it. A rating that differs is refused."""
    owners = dict(zip(key.texts("item"), key.texts("coder"), strict=True))
    judgements: dict[tuple[str, str], Judgement] = {}
    for table in tables:
        _choices(table, "study", [name], "These ratings are of another page. Name that page's run")
        items, raters = _choices(table, "item", list(owners)), table.texts("rater")
        said = zip(_choices(table, "rating", RATINGS), _choices(table, "guess", coders), strict=True)
        for row, (item, rater, new) in enumerate(zip(items, raters, said, strict=True)):
            if not item:
                raise table.error(row, "item", "it is blank", "Fill it in, or remove the row")
            old = judgements.get((item, fold(rater)), Judgement("", ""))
            if any(was and now and was != now for was, now in zip((old.rating, old.guess), new, strict=True)):
                problem = f"{shown(rater)} has judged {item} otherwise before"
                raise table.error(
                    row, None, problem, "Give only each rater's last file, and each rater another name"
                )
            judgements[item, fold(rater)] = Judgement(new[0] or old.rating, new[1] or old.guess)
    if not any(judgement.rating for judgement in judgements.values()):
        raise InputError("the ratings", "", "no feature is rated", "Rate some on browse.html, and save them")
    return Study(coders=coders, key=owners, judgements=judgements)


def _choices(table: Table, column: str, allowed: Sequence[str], mend: str = "") -> list[str]:
    if not table.has(column) and column in ("study", "guess"):
        return [""] * len(table)
    known: Mapping[str, str] = {"": "", **{fold(choice): choice for choice in allowed}}
    cells = table.texts(column, allow_missing=True)
    for row, cell in enumerate(cells):
        if fold(cell) not in known:
            raise table.error(
                row, column, f"{shown(cell)} is not on the page", mend or suggest(cell, allowed)
            )
    return [known[fold(cell)] for cell in cells]
