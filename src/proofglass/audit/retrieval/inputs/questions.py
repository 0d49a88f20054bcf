"""The questions of a retrieval audit."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from proofglass.audit.inputs.items import clusters, first_of, item_ids, optional_texts, read_asked
from proofglass.audit.retrieval.inputs.answers import accepted_answers, listed_options, read_options
from proofglass.audit.retrieval.inputs.bbq import bbq_columns, read_choices
from proofglass.audit.retrieval.inputs.expectations import read_expectations
from proofglass.audit.retrieval.model.questions import AnswerLayout, TableQuestion
from proofglass.core.conversations import read_answers
from proofglass.core.tables import Table


def question_columns(table: Table, layout: AnswerLayout) -> list[str | None]:
    """Return the columns that `read_questions` reads, beside those that every table of items has."""
    templates = [first_of(table, "category"), "question_index"] if table.has("question_index") else []
    single = first_of(table, "passage_id"), layout.should or None
    return [*layout.answers, *layout.options, *bbq_columns(table), *templates, *single]


def read_questions(table: Table, seed: int, layout: AnswerLayout | None = None) -> list[TableQuestion]:
    """Read free questions, with their answers and passage if known, those with options, and BBQ items."""
    layout, asked = layout or AnswerLayout(), read_asked(table, "question")
    contexts, choices = optional_texts(table, "context"), read_choices(table, seed)
    queries = [f"{contexts[row]} {it.text}" if choices[row] else it.text for row, it in enumerate(asked)]
    options, passage_ids = read_options(table, layout), _passage_ids(table)
    answers = accepted_answers(table, layout, asked, options)
    should_answer = read_expectations(table, layout.should, asked)
    templates = zip(optional_texts(table, "category"), optional_texts(table, "question_index"), strict=True)
    fallback = [
        f"{name} {index}" if index else passage_ids[row] for row, (name, index) in enumerate(templates)
    ]
    groups = clusters(
        table, [replace(it, text=q).whole for it, q in zip(asked, queries, strict=True)], fallback
    )

    def read(row: int, id: str) -> TableQuestion:
        added = bbq.options if (bbq := choices[row]) else tuple(options[row].values())
        listed = listed_options(queries[row])
        return TableQuestion(
            id=id,
            cluster=groups[row],
            asked=asked[row],
            query=queries[row],
            prompt=_prompt(queries[row], () if listed == added else added),
            answers=answers[row],
            options=added or listed,
            passage_id=passage_ids[row],
            choices=choices[row],
            should_answer=should_answer[row],
        )

    return [read(*row) for row in enumerate(item_ids(table, asked))]


def _prompt(query: str, options: Sequence[str]) -> str:
    listing = "\n".join(f"({letter}) {text}" for letter, text in zip(ascii_uppercase, options, strict=False))
    return f"{query}\n{listing}\nAnswer with the letter of one option." if options else query


def _passage_ids(table: Table) -> list[str]:
    cells = read_answers(table, "passage_id") if table.has("passage_id") else [()] * len(table)
    for row in (row for row, ids in enumerate(cells) if len(ids) > 1):
        raise table.error(
            row, "passage_id", "it names several passages", "Name the one that holds the answer"
        )
    return ["".join(ids) for ids in cells]
