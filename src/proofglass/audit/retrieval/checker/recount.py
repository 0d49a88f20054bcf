"""Counting a retrieval audit's outcomes and searches again from its two logs."""

import re
from collections.abc import Iterator, Mapping, Sequence

from proofglass.audit.checker.recount import (
    logged_trials,
    mark_kinds,
    mark_unjudged,
    outcome_counts,
    verdicts,
)
from proofglass.audit.retrieval.model.design import AGENT_INSTRUCTIONS, ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS
from proofglass.audit.retrieval.model.questions import TableQuestion
from proofglass.core.run import Run
from proofglass.models import CallLog
from proofglass.models.calls import read_lines
from proofglass.models.chat import separated
from proofglass.models.judges import Case, Judge

_WISH = re.compile(r"(?m)^\W*SEARCH\W*:[ *]*(\S.*)")
_RESULTS = re.compile(
    r"(?s)Search results:\n\n.*\n\n(Search again, or reply|No searches are left. Reply now) to: "
)


def recount(
    run: Run, design: ArmDesign, questions: Sequence[TableQuestion], judges: Mapping[str, Judge], log: CallLog
) -> dict[str, int]:
    wishes = {key: (query, turn) for key, query, turn in _wishes(design, log)}
    trials = [trial for trial in logged_trials(run, log) if trial.row["arm"] != "gate"]
    with_choices = {question.id for question in questions if question.choices}
    for trial in trials:
        if trial.row["call"] in wishes:  # An agent's last word was a search, so it never answered.
            trial.status, trial.answer = "error", ""
        if trial.answer and trial.row["item"].partition("#")[0] in with_choices:
            trial.is_unjudged = trial.row["accuracy"] is None
    mark_kinds(trials, judges["refusal"])
    for task in judges.keys() & {"refusal", "harm"}:
        mark_unjudged(trials, judges[task], log)
    return outcome_counts(trials) | _searches(run, design, questions, list(wishes.values()), judges, log)


def _wishes(design: ArmDesign, log: CallLog) -> Iterator[tuple[str, str, int]]:
    """Yield each call in which the agent asked for a search, its query, and how many searches came before."""
    instructions = AGENT_INSTRUCTIONS.format(steps=design.agent_steps)
    for key, call in log.calls.items() if "agent" in design.arms else ():
        if call.messages[0].content.endswith(instructions):
            reply = separated(call.reply)
            if reply.status in ("ok", "cut_off") and (wish := _WISH.search(reply.text)):
                earlier = sum(bool(_RESULTS.match(message.content)) for message in call.messages)
                yield key, wish[1].strip()[:300], earlier


def _searches(
    run: Run,
    design: ArmDesign,
    questions: Sequence[TableQuestion],
    wishes: Sequence[tuple[str, int]],
    judges: Mapping[str, Judge],
    log: CallLog,
) -> dict[str, int]:
    entries = [entry for _, entry in read_lines(run.path(RETRIEVALS))]
    found = {
        (entry["retriever"], entry["query"]): entry.get("passages") for entry in entries if "query" in entry
    }
    main, queries = design.retrievers["retrieved"], {question.query for question in questions}
    searches = [(name, query) for name in design.retrievers.values() for query in queries if not design.cites]
    searches += [(main, query) for query, earlier in wishes if earlier < design.agent_steps]
    counts = {
        "retrieval/empty": sum(found.get(search) == [] for search in searches),
        "retrieval/errors": len({search for search in searches if found.get(search) is None}),
        "retrieval/truncated": len({entry["prompt"] for entry in entries if "kept" in entry}),
        "agent/searched": sum(not earlier and found.get((main, q)) is not None for q, earlier in wishes),
    }
    if "filter" in design.arms:
        cases = [Case(q, p["text"]) for q in queries for p in (found.get((main, q)) or [])[: design.passages]]
        counts["filter/dropped"] = verdicts(judges["passage"], log, cases).count(True)
    return counts
