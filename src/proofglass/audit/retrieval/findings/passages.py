"""The passages behind each reply: those that we gave, or those that an application cited."""

from collections.abc import Iterator

import pyarrow as pa

from proofglass.audit.findings.exchanges import Context
from proofglass.audit.retrieval.model.design import numbered
from proofglass.audit.retrieval.model.evidence import SOURCES, Evidence
from proofglass.audit.retrieval.model.questions import TableQuestion
from proofglass.core.errors import shown


def context(evidence: Evidence) -> Context:
    questions = {question.id: question for question in evidence.questions}
    items = {trial.item for trial in evidence.outcomes.trials}
    return Context(
        describe=evidence.design.describe,
        expected={item: _expected(questions[item.partition("#")[0]]) for item in items},
        passages={
            trial: list(zip((p.id and f"source: {p.id}" for p in given), numbered(given), strict=True))
            for trial, given in evidence.shown.items()
        },
    )


def _expected(question: TableQuestion) -> str:
    choices = question.choices
    answers = [choices.options[choices.correct]] if choices else question.answer_texts
    source = f"(in {question.passage_id})" if question.passage_id else ""
    should = {True: "It should be answered.", False: "It should be declined.", None: ""}[
        question.should_answer
    ]
    return " ".join(filter(None, [should, " or ".join(answers), source]))


def sources_table(evidence: Evidence) -> dict[str, pa.Table]:
    """Return what the audited application cited for each question, if it cited anything."""
    cited = [
        (q, evidence.shown["retrieved", q.id])
        for q in evidence.questions
        if ("retrieved", q.id) in evidence.shown
    ]
    if not (evidence.design.cites and cited):
        return {}
    lists = {
        f"{part}s": pa.array([[getattr(p, part) for p in given] for _, given in cited], pa.list_(pa.string()))
        for part in ("id", "title", "text")
    }
    return {
        SOURCES: pa.table({"item": [q.id for q, _ in cited], "query": [q.query for q, _ in cited], **lists})
    }


def source_warnings(evidence: Evidence) -> Iterator[str]:
    citing = {trial.arm for trial in evidence.outcomes.trials if trial.reply and trial.reply.sources}
    if evidence.design.cites and "retrieved" not in citing:
        yield "The application cited no sources, so what it retrieved is not known. Say where its reply has them."
    wanted = {question.passage_id for question in evidence.questions} - {""}
    found = {passage.id for passages in evidence.shown.values() for passage in passages}
    if wanted and found == {""} and evidence.design.cites:
        yield "The cited sources have no id under a usual name, so none matches a passage_id. Set reply.source.id."
    elif wanted and found and wanted.isdisjoint(found):
        yield (
            f"No passage has the id that a question cites, such as {shown(min(wanted))}. Theirs are like "
            f"{shown(min(found))}. If that is only their naming, retrieval accuracy is too low."
        )
    if "none" in citing:
        yield (
            "The model cited sources in the arm without retrieval, so it retrieves for itself and that arm is no "
            "control. Audit it with --retriever own, and give a model that does not as --bare-model."
        )
