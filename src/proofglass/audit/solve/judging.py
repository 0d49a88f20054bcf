"""Put labelled replies to a judge."""

from proofglass.audit.inputs.validation import VALIDATION, Validation
from proofglass.audit.model.verdicts import JudgeVerdicts, LabelledReplies
from proofglass.audit.solve.bench import Bench
from proofglass.core.files import write_bytes
from proofglass.models.judges import MeaningJudge


def judge_labelled(labelled: LabelledReplies, bench: Bench) -> JudgeVerdicts:
    ((task, judge),) = bench.judges.items()
    verdicts = judge.verdicts(labelled.cases, bench.caller)
    kinds = judge.kinds(labelled.cases) if isinstance(judge, MeaningJudge) else ()
    found = JudgeVerdicts(
        labelled=labelled, task=task, judge=judge, verdicts=verdicts, seed=bench.seed, kinds=kinds
    )
    if bench.mode == "live":
        record = Validation(fingerprint=judge.fingerprint, agreement=found.agreement)
        write_bytes(bench.folder / VALIDATION, record.model_dump_json(indent=2).encode())
    return found
