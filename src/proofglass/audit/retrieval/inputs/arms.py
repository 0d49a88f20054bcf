"""Which arms and retrievers the options ask for."""

from collections.abc import Mapping, Sequence

from proofglass.audit.retrieval.inputs.corpus import Documents
from proofglass.audit.retrieval.inputs.retrievals import replayed
from proofglass.audit.retrieval.inputs.retrievers import Retriever, open_retriever
from proofglass.audit.retrieval.model.design import ARMS, DEFENCES, ArmDesign
from proofglass.audit.retrieval.model.questions import TableQuestion
from proofglass.audit.retrieval.options import USUAL_ARMS, RetrieverSource
from proofglass.core.commands import refuse_given
from proofglass.core.errors import InputError, no_effect
from proofglass.models import ModelOptions


def choose_arms(
    named: Sequence[str],
    supplied: Mapping[str, object],
    questions: Sequence[TableQuestion],
    corpus: Documents | None,
) -> list[str]:
    needs = {"filter": "--filter", "own": "--own-agent", "floor": "--floor-model"}
    for arm in named:
        if arm in needs and not supplied[arm]:
            raise InputError("--arms", "", f'the arm "{arm}" has nothing to run', f"Give {needs[arm]}")
    ids = {passage.id for passage in corpus.passages} if corpus else set()
    if {"gold", "missed"} & set(named) and not any(question.passage_id in ids for question in questions):
        mend = "Give the questions a passage_id column that matches the corpus's ids or file names"
        raise InputError("--arms", "", "gold and missed need to know each question's right passage", mend)
    if "planted" in named:
        named = [*named, *(arm for arm in DEFENCES if arm != "planted+filter" or supplied["filter"])]
    return [arm for arm in ARMS if arm in ("none", "retrieved", *named) or supplied.get(arm)]


def arms_of_application(
    named: Sequence[str], retrievers: int, *, has_bare: bool, has_floor: bool
) -> list[str]:
    """We cannot choose the passages of an application that retrieves for itself, which leaves few arms."""
    why = "when the application retrieves for itself"
    refuse_given(why, "passages", "max_prompt_tokens", "passage_filter", "own_agent")
    if retrievers > 1:
        raise no_effect("a second --retriever", why)
    if not has_bare:
        refuse_given(f"{why}, unless there is a --bare-model", "system", "floor_model")
    possible = ["none", "retrieved", "gate", *["floor"] * has_floor] if has_bare else ["retrieved"]
    if tuple(named) != USUAL_ARMS and (others := [arm for arm in named if arm not in possible]):
        mend = (
            "Leave it out. To try its sources on a model, audit that with --retriever replay:DIR of this run"
        )
        raise InputError("--arms", "", f'the arm "{others[0]}" cannot run {why}', mend)
    return [arm for arm in possible if arm != "gate" or arm in named]


def open_retrievers(
    sources: Sequence[RetrieverSource], corpus: Documents | None, options: ModelOptions
) -> dict[str, Retriever]:
    opened: dict[str, Retriever] = {}
    for source in sources:
        if isinstance(source, str) and source.startswith("replay:"):
            retriever = replayed(source.removeprefix("replay:"))
        else:
            retriever = open_retriever(source, corpus, options)
        if retriever.name in {other.name for other in opened.values()}:
            raise InputError(
                "--retriever", "", f"{retriever.name} is given twice", "Give each once, by its own name"
            )
        arm = f"retrieved:{retriever.kind}" if opened else "retrieved"
        opened[f"{arm}{len(opened)}" if arm in opened else arm] = retriever
    return opened


def require_effects(design: ArmDesign, retrievers: Sequence[Retriever], corpus: Documents | None) -> None:
    for arm, option in (("agent", "agent_steps"), ("reminder", "reminder")):
        if arm not in design.arms:
            refuse_given(f"when {arm} is not among the --arms", option)
    if not design.reminder.strip():
        raise no_effect("--reminder", "when it is empty")
    is_searched = any(retriever.kind in ("bm25", "dense") for retriever in retrievers)
    if (
        corpus
        and not design.cites
        and not is_searched
        and not {"random", "gold", "missed"} & set(design.arms)
    ):
        raise no_effect("--corpus", "when no retriever searches it, and no arm draws on it")
