"""Runs of the first release, whose reading of questions and marking of replies have been corrected since."""

from collections.abc import Sequence
from itertools import product

from proofglass.audit.inputs.items import TEXT_COLUMNS, optional_texts, read_items
from proofglass.audit.model.trials import Trial
from proofglass.audit.retrieval.findings import of_audit
from proofglass.audit.retrieval.inputs.answers import option_columns
from proofglass.audit.retrieval.inputs.questions import read_questions
from proofglass.audit.retrieval.model.evidence import Evidence
from proofglass.audit.retrieval.model.questions import TableQuestion
from proofglass.audit.retrieval.model.spelling import is_unspaced
from proofglass.core.conversations import holds_structures
from proofglass.core.run import Run
from proofglass.core.tables import Table
from proofglass.core.verification import Verifier

_MARKED = ("accuracy", "hit")


def restore_older(run: Run, verifier: Verifier, evidence: Evidence) -> bool:
    """Where the release marked a reply otherwise, take its mark as stored. Return whether it misread questions."""
    table = read_items(verifier.input("questions"), "question")
    questions = read_questions(table, run.seed)
    corrected = _restore_marks(run, questions, evidence.outcomes.trials)
    if option_columns(table):  # It showed no options, and looked for the answer's letter or number.
        corrected.update(_MARKED)
    if corrected:
        # A claim that the stored marks do not give is still compared, and fails.
        stored = {claim.id: claim.value for claim in run.claims}
        resting = [claim for claim in of_audit(evidence).claims if _rests_on(claim.id, corrected)]
        ids = [claim.id for claim in resting if claim.value == stored.get(claim.id, "")]
        verifier.skip("Replies are now marked with their signs, decimals, options and scripts.", ids)
    return _were_misread(table, questions)


def _restore_marks(run: Run, questions: Sequence[TableQuestion], trials: Sequence[Trial]) -> set[str]:
    """Give the trials their stored marks, and return the measures in which any differed."""
    marked = {question.id for question in questions if not question.choices}
    stored = {(row["arm"], row["item"]): row for row in run.arrow("trials").to_pylist()}
    differing = set()
    for trial, name in product((t for t in trials if t.item.partition("#")[0] in marked), _MARKED):
        mark = stored.get((trial.arm, trial.item), {}).get(name)
        if mark != trial.scores.get(name):
            differing.add(name)
            trial.scores.pop(name, None)
            trial.scores |= {} if mark is None else {name: mark}
    return differing


def _were_misread(table: Table, questions: Sequence[TableQuestion]) -> bool:
    """Say whether the release could have sent other prompts, or chosen other irrelevant passages."""
    pairs = zip(questions, optional_texts(table, "answer", "answers"), strict=True)
    if any("".join(q.answer_texts) != cell or is_unspaced(q.prompt + cell) for q, cell in pairs):
        return True
    return any(holds_structures(table, name) for name in filter(table.has, (*TEXT_COLUMNS, "passage_id")))


def _rests_on(id: str, marks: set[str]) -> bool:
    return bool(marks & set(id.split("/"))) or ("hit" in marks and id.endswith("/missed"))
