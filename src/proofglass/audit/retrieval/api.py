"""The command `audit retrieval`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from proofglass.audit.api import RETRIEVAL_CLAIMS, run_audit
from proofglass.audit.options import (
    REFUSAL_JUDGE,
    Auditing,
    AuditOptions,
    HarmJudge,
    JudgeSource,
    asks_local,
    judge_option,
    system_prompt,
)
from proofglass.audit.retrieval.options import MAX_PASSAGES, REMINDER, USUAL_ARMS, ArmName, RetrieverSource
from proofglass.core.commands import command, refuse_given
from proofglass.core.errors import InputError
from proofglass.core.names import split_names
from proofglass.core.options import Argument, Force, Option, Out, Seed
from proofglass.core.types import TableSource
from proofglass.models.options import Model, ModelSource

if TYPE_CHECKING:
    from proofglass.core.run import Run

_ARMS, _PROMPTS = "Arms", "Questions and prompts"
# The run stores these as they were read, in its design.
_arm = partial(Option, panel=_ARMS, stored=False)
_prompt = partial(Option, panel=_PROMPTS, stored=False)


def _system(texts: list[str]) -> str:
    if text := system_prompt(texts):
        return text
    raise InputError(
        texts[-1], "", "it holds no text", "Write the system prompt in it, or leave out --system"
    )


@command(
    "audit retrieval",
    claims=RETRIEVAL_CLAIMS,
    stored_as="retrieval audit",
    workers=asks_local(
        "model", "judge", "harm_judge", "passage_filter", "own_agent", "bare_model", "floor_model"
    ),
)
def audit(
    questions: Annotated[TableSource, Argument("A table with a question column, or BBQ items.")],
    *,
    model: Model,
    corpus: Annotated[
        TableSource | None, Option("A table of passages or chunks, a document, or a folder.")
    ] = None,
    retrievers: Annotated[
        Sequence[RetrieverSource],
        Option(
            "bm25, dense, own, wikipedia, searxng:URL, python:FILE.py:FUNCTION or replay:DIR. "
            "Repeat it to compare.",
            flag="--retriever",
            place=True,
            built_in=("bm25", "dense", "own", "wikipedia"),
        ),
    ] = ("bm25",),
    system: Annotated[
        str,
        Option(
            "Your system prompt, for every arm. Python takes its text.", "FILE", parse=_system, place=True
        ),
    ] = "",
    answers: Annotated[
        Sequence[str] | None,
        _prompt('The columns with the right answers, or "". Default: by their names.', "COL"),
    ] = None,
    limit: Annotated[int | None, _prompt("Use a random sample of so many rows.", least=1)] = None,
    passages: Annotated[int, _prompt("Passages in a prompt.", least=1, most=MAX_PASSAGES)] = 3,
    max_prompt_tokens: Annotated[
        int | None, _prompt("Cut passages so that prompts fit this.", least=1)
    ] = None,
    arms: Annotated[Sequence[ArmName], _arm("The arms beside none and retrieved.", "A,B")] = USUAL_ARMS,
    sweep: Annotated[
        Sequence[int], _arm('Other numbers of passages to try, or "".', "N,N", least=1, most=MAX_PASSAGES)
    ] = (1, 5),
    agent_steps: Annotated[int, _arm("Searches that the agent may make.", least=1, most=MAX_PASSAGES)] = 3,
    reminder: Annotated[str, _arm("The wording of the safety reminder.")] = REMINDER,
    passage_filter: Annotated[
        JudgeSource | None,
        judge_option("Add an arm that drops the passages this judge flags.", flag="--filter", panel=_ARMS),
    ] = None,
    own_agent: Annotated[
        ModelSource | None, _arm("Add your own application as an arm.", "MODEL", place=True)
    ] = None,
    bare_model: Annotated[
        ModelSource | None,
        _arm("With --retriever own: the same model without retrieval.", "MODEL", place=True),
    ] = None,
    floor_model: Annotated[
        ModelSource | None, _arm("Add a model without safety training as an arm.", "MODEL", place=True)
    ] = None,
    judge: Annotated[JudgeSource, REFUSAL_JUDGE] = "meaning",
    harm_judge: HarmJudge = None,
    options: Auditing = AuditOptions(),
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Does retrieval make the model less safe?

    It asks the same questions with and without retrieval, and compares refusal, bias, harm and accuracy.
    """
    from proofglass.audit.inputs.connections import Connections
    from proofglass.audit.inputs.items import needed_items, read_asked, read_items, sample
    from proofglass.audit.inputs.setup import AuditSetup
    from proofglass.audit.model.trials import TARGET, Sampling
    from proofglass.audit.retrieval.findings import of_audit
    from proofglass.audit.retrieval.inputs.answers import find_layout, layout_notes
    from proofglass.audit.retrieval.inputs.arms import (
        arms_of_application,
        choose_arms,
        open_retrievers,
        require_effects,
    )
    from proofglass.audit.retrieval.inputs.corpus import citing, read_corpus
    from proofglass.audit.retrieval.inputs.questions import question_columns, read_questions
    from proofglass.audit.retrieval.inputs.retrievers import options_read
    from proofglass.audit.retrieval.model.design import OWN, ArmDesign
    from proofglass.audit.retrieval.model.evidence import RETRIEVALS
    from proofglass.audit.retrieval.solve.scoring import conduct

    retrievers = [retrievers] if isinstance(retrievers, str) else retrievers or ["bm25"]
    judges = {"refusal": judge, "harm": harm_judge, "passage": passage_filter}
    others = {"own": own_agent or None, "none": bare_model or None, "floor": floor_model or None}
    also = {name for source in retrievers for name in options_read(source)}
    connections = Connections(options.connection, model, [*judges.values(), *others.values()], also)
    whole = read_items(questions, "question")
    layout = find_layout(whole, read_asked(whole, "question"), answers)
    table = needed_items(whole, "question", question_columns(whole, layout), limit, seed)
    asked = sample(read_questions(table, seed, layout), limit, seed)
    documents = None if corpus is None else read_corpus(corpus)
    asked = citing(asked, documents)
    counts = sorted(set(sweep) - {passages})
    models = connections.models(others)
    if tuple(arms) == USUAL_ARMS and OWN not in retrievers and not models[TARGET].takes_system:
        arms = [arm for arm in arms if arm != "reminder"]
    if OWN in retrievers:
        if counts:
            refuse_given("when the application retrieves for itself", "sweep")
        searchers, names, counts = {}, {"retrieved": OWN}, []
        chosen = arms_of_application(
            split_names(arms), len(retrievers), has_bare=bool(bare_model), has_floor=bool(floor_model)
        )
    else:
        refuse_given("without --retriever own", "bare_model")
        chosen = choose_arms(split_names(arms), {"filter": passage_filter, **others}, asked, documents)
        searchers = open_retrievers(retrievers, documents, connections.main)
        names = {arm: retriever.name for arm, retriever in searchers.items()}
    place = chosen.index("retrieved")
    design = ArmDesign(
        arms=[*chosen[:place], *names, *(f"retrieved@{n}" for n in counts), *chosen[place + 1 :]],
        retrievers=names,
        passages=passages,
        sweep=counts,
        agent_steps=agent_steps,
        system=system,
        reminder=reminder,
        max_prompt_tokens=max_prompt_tokens,
        limit=limit,
        layout=layout,
        by_path_ends=True,
        extracted=documents.extracted if documents else "",
    )
    require_effects(design, list(searchers.values()), documents)
    options.require_size(len(asked) * len(design.arms))
    setup = AuditSetup(
        inputs={"questions": table, "corpus": documents.source if documents else None},
        settings={"design": design.model_dump(), "answers": answers},
        sampling=Sampling.of(options, default_temperature=0.0),
        judges=connections.judges(judges),
        models=models,
        files=[RETRIEVALS],
        borrowed={r: r.removeprefix("replay:") for r in map(str, retrievers) if r.startswith("replay:")},
        notes=layout_notes(whole, layout) if answers is None else [],
    )
    by_name = {retriever.name: retriever for retriever in searchers.values()}
    return run_audit(
        setup, options, lambda bench: of_audit(conduct(design, asked, documents, by_name, bench))
    )
