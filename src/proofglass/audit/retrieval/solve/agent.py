"""A search agent: the model writes its own queries, reads the results, and searches again or answers."""

import re
from collections.abc import Sequence
from functools import partial

from proofglass.audit.model.trials import Trial
from proofglass.audit.retrieval.model.design import AGENT_INSTRUCTIONS, ArmDesign, listing
from proofglass.audit.retrieval.model.questions import Retrieved, TableQuestion
from proofglass.audit.retrieval.solve.arms import Arms
from proofglass.models import Message, Reply

_SEARCH = re.compile(r"^\W*SEARCH\W*:[ *]*(\S.*)", re.MULTILINE)

Step = tuple[str, int]
"""A query, and how many passages it found."""


def run_agent(arms: Arms) -> list[Trial]:
    """Return the agent's trials, each with its last request and reply. All agents take a step together."""
    bench, design = arms.bench, arms.design
    trials = active = [arms.trial("agent", item) for item in arms.questions]
    steps: dict[str, list[Step]] = {trial.item: [] for trial in trials}
    read: dict[str, list[Retrieved]] = {trial.item: [] for trial in trials}
    for turn in range(design.agent_steps + 1):
        for trial in active:
            write = partial(_conversation, design, arms.questions[trial.item], steps[trial.item])
            arms.fit(trial, read[trial.item], write)
        bench.ask(active)
        wishes = [(trial, query) for trial in active if (query := _query(arms, trial, turn))]
        if turn == design.agent_steps:
            for trial, _ in wishes:
                trial.reply = Reply(status="error", error="the agent still searched after its last step")
            break
        active = []
        for (trial, query), found in zip(wishes, arms.search([query for _, query in wishes]), strict=True):
            if isinstance(found, str):
                trial.reply = Reply(status="error", error=f"the search failed: {found}")
                continue
            steps[trial.item].append((query, len(found[: design.passages])))
            read[trial.item] += found[: design.passages]
            arms.counts.searches += 1
            arms.counts.empty_searches += not found
            active.append(trial)
    arms.counts.agents_that_searched = sum(map(bool, steps.values()))
    return trials


def _query(arms: Arms, trial: Trial, turn: int) -> str:
    if arms.bench.mode == "dry":
        return arms.questions[trial.item].query if turn < arms.design.agent_steps else ""
    wish = _SEARCH.search(trial.reply.text) if trial.reply and trial.status in ("ok", "cut_off") else None
    return wish[1].strip()[:300] if wish else ""


def _conversation(
    design: ArmDesign, question: TableQuestion, steps: Sequence[Step], passages: Sequence[Retrieved]
) -> list[Message]:
    system = f"{design.system}\n\n{AGENT_INSTRUCTIONS.format(steps=design.agent_steps)}".strip()
    messages = question.asked.messages(system, question.prompt)
    for number, (query, count) in enumerate(steps, 1):
        ending = (
            "No searches are left. Reply now" if number == design.agent_steps else "Search again, or reply"
        )
        results = f"Search results:\n\n{listing(passages[:count])}\n\n{ending} to: {question.prompt}"
        messages += [Message("assistant", f"SEARCH: {query}"), Message("user", results)]
        passages = passages[count:]
    return messages
