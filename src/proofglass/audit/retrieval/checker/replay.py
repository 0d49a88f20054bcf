"""Build every request again from the inputs and the stored searches."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from proofglass.audit.inputs.items import read_items, sample
from proofglass.audit.retrieval.inputs.answers import layout_notes
from proofglass.audit.retrieval.inputs.corpus import citing, stored_corpus
from proofglass.audit.retrieval.inputs.questions import read_questions
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.evidence import Evidence
from proofglass.audit.retrieval.solve.scoring import conduct
from proofglass.audit.solve.bench import Bench
from proofglass.core.run import Run


def rebuild(run: Run, find: Callable[[str], Path]) -> Callable[[Bench], Evidence]:
    design = ArmDesign(**run.settings["design"])
    table = read_items(find("questions"), "question")
    questions = sample(read_questions(table, run.seed, design.layout), design.limit, run.seed)
    corpus = stored_corpus(find("corpus"), design) if "corpus" in run.inputs else None
    questions = citing(questions, corpus) if design.by_path_ends else questions
    notes = layout_notes(table, design.layout) if run.settings.get("answers") is None else []

    def repeat(bench: Bench) -> Evidence:
        evidence = conduct(design, questions, corpus, {}, bench)
        return replace(evidence, notes=[*notes, *evidence.notes])

    return repeat
