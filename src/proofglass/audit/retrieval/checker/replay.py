"""Build every request again from the inputs and the stored searches."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from proofglass.audit.inputs.items import read_items, sample
from proofglass.audit.retrieval.inputs.corpus import read_corpus
from proofglass.audit.retrieval.inputs.questions import read_questions
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.evidence import Evidence
from proofglass.audit.retrieval.solve.scoring import conduct
from proofglass.audit.solve.bench import Bench
from proofglass.core.run import Run


def rebuild(run: Run, find: Callable[[str], Path]) -> Callable[[Bench], Evidence]:
    design = ArmDesign(**run.settings["design"])
    questions = read_questions(read_items(find("questions"), "question"), run.seed, design.layout)
    corpus = read_corpus(find("corpus")) if "corpus" in run.inputs else None
    return partial(conduct, design, sample(questions, design.limit, run.seed), corpus, {})
