"""What the database of `raters collect` knows of its study: the questions, their scales, and who skipped what."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import matches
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
            design = self._completed(design)
        return read_study(self._ratings, raters, items, design, policy=policy)

    def studies(
        self, raters: TableSource | None, items: TableSource | None, design: Design, policy: str | None
    ) -> dict[str | None, Study]:
        """Read every question of collections that have several. Any other study is under None."""
        asked = self._questions()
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

    def items(self) -> list[str]:
        """Return those that were assigned or answered, whether or not they have a rating."""
        assigned = (item for own in self._records.values() for _, item in own.assigned)
        return [*assigned, *(own.item for own in self._answers())]

    def _answers(self) -> list[records.Answer]:
        return [answer for own in self._records.values() for answer in own.answers]

    def _questions(self) -> list[str]:
        return list(dict.fromkeys(question for own in self._records.values() for question in own.questions))

    def _completed(self, design: Design) -> Design:
        design, asked = replace(design, level=design.level or "ordinal"), self._questions()
        if design.scale:
            return design
        meant = matches(design.question, asked) if design.question else asked
        # Where it is not clear which question is meant, reading the ratings says so.
        question = (meant or asked)[0]
        scale = self._scale(question)
        missing = set(map(fold, names_in(design.missing, scale)))
        ratings = [rating for rating in scale if fold(rating) not in missing]
        if design.harmful is not None and len({tuple(self._scale(own)) for own in asked}) > 1:
            design = replace(design, harmful=self._harmful(str(design.harmful), question, ratings))
        return replace(design, scale=ratings)

    def _scale(self, question: str) -> list[str]:
        (first, scale), *others = (
            (path, own.scales[own.questions.index(question)])
            for path, own in self._records.items()
            if question in own.questions
        )
        for path in (path for path, other in others if other != scale):
            raise InputError(
                path, "", f"its scale is not that of {first.name}", "List the ratings with --scale"
            )
        return scale

    def _harmful(self, given: str, question: str, ratings: list[str]) -> str:
        """Return the least harmful rating of one of several questions whose scales differ."""
        asked = self._questions()
        known = [rating for own in asked for rating in self._scale(own)]
        names = names_in(given, known)
        for name in (name for name in names if fold(name) not in map(fold, known)):
            raise InputError("--harmful", "", f"{shown(name)} is not a rating", suggest(name, known))
        own = [name for name in names if fold(name) in map(fold, ratings)]
        if len(names) == len(asked) and (name := names[asked.index(question)]) in own:
            return name
        if len(own) == 1:
            return own[0]
        if len(ratings) == 2 and not own:
            return ratings[1]
        mend = "Give a rating for each question in their order, as in --harmful 3,Yes"
        raise InputError(
            "--harmful", "", f"it is not clear which ratings of {shown(question)} mean harm", mend
        )
