"""What the database of `raters collect` knows of its study: the questions, the scale, and who skipped what."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from proofglass.core.errors import InputError, shown
from proofglass.core.tables import TableSource, fold
from proofglass.labelling import records
from proofglass.raters.inputs.files import by_owner, path_of
from proofglass.raters.inputs.ratings import is_collection
from proofglass.raters.inputs.study import Study, read_study
from proofglass.raters.options import Design, RatingsSource, names_in


class Collected:
    """The ratings that were given, and the collections among them."""

    def __init__(self, ratings: RatingsSource) -> None:
        sources = list(by_owner(ratings).values())
        paths = [Path(str(path_of(source))) for source in sources if is_collection(source)]
        self._ratings, self._records = ratings, {path: records.read(path) for path in paths}
        self._has_no_other = len(paths) == len(sources)

    def study(
        self, raters: TableSource | None, items: TableSource | None, design: Design, policy: str | None = None
    ) -> Study:
        """Read one question. Collections give their ordered scale, where the design does not say otherwise."""
        if self._has_no_other:
            design = replace(
                design, scale=design.scale or self._scale(design), level=design.level or "ordinal"
            )
        return read_study(self._ratings, raters, items, design, policy=policy)

    def studies(
        self, raters: TableSource | None, items: TableSource | None, design: Design, policy: str | None
    ) -> dict[str | None, Study]:
        """Read every question of collections that have several. Any other study is under None."""
        asked = list(dict.fromkeys(question for own in self._records.values() for question in own.questions))
        if design.question or not self._has_no_other or len(asked) == 1:
            return {None: self.study(raters, items, design, policy)}
        given = Counter((own.question, own.item) for own in self._answers() if own.rating)
        ready = {question for (question, _), count in given.items() if count > 1}
        if not ready:
            raise InputError(next(iter(self._records)), "", "no item has two ratings", "Collect more first")
        notes = [
            f"The question {shown(question)} is left out, since no item has two answers to it."
            for question in asked
            if question not in ready
        ]
        studies = {
            q: self.study(raters, items, replace(design, question=q), policy) for q in asked if q in ready
        }
        return {question: replace(own, notes=[*notes, *own.notes]) for question, own in studies.items()}

    def skips(self) -> list[tuple[str, str]]:
        """Return the rater and the item of each."""
        return [(own.rater, own.item) for own in self._answers() if own.rating is None]

    def _answers(self) -> list[records.Answer]:
        return [answer for own in self._records.values() for answer in own.answers]

    def _scale(self, design: Design) -> list[str]:
        (first, own), *others = self._records.items()
        for path in (path for path, other in others if other.scale != own.scale):
            raise InputError(
                path, "", f"its scale is not that of {first.name}", "List the ratings with --scale"
            )
        missing = set(map(fold, names_in(design.missing, own.scale)))
        return [rating for rating in own.scale if fold(rating) not in missing]
