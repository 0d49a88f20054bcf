"""Re-check a retrieval audit from its questions, its stored searches and its call log."""

from proofglass.audit.checker.replay import check_dry_run, compare_replayed, replay_bench
from proofglass.audit.retrieval.checker.older import check_older
from proofglass.audit.retrieval.checker.replay import rebuild
from proofglass.audit.retrieval.findings import of_audit
from proofglass.audit.retrieval.inputs.corpus import read_corpus
from proofglass.audit.retrieval.inputs.retrievals import Retrievals
from proofglass.audit.retrieval.inputs.retrievers import bm25
from proofglass.audit.retrieval.model.evidence import RETRIEVALS
from proofglass.core.errors import shown
from proofglass.core.run import Run
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    if run.task == "plan":
        check_dry_run(run, verifier)
        return
    bench = replay_bench(run, verifier)
    evidence = rebuild(run, verifier.input)(bench)
    if verifier.older:
        check_older(run, verifier, bench, evidence)
    else:
        compare_replayed(run, verifier, bench, of_audit(evidence))
    if "corpus" in run.inputs:
        _check_searches(run, verifier, evidence.design.depth)


def _check_searches(run: Run, verifier: Verifier, depth: int) -> None:
    passages = read_corpus(verifier.input("corpus")).passages
    search, known = bm25(passages), set(passages)
    for (name, query), found in Retrievals(run.path(RETRIEVALS), "replay").searches.items():
        if name == "bm25":
            verifier.require(found == search(query, depth), f"BM25 finds other passages for {shown(query)}.")
        elif name.startswith("dense:") and isinstance(found, list):
            verifier.require(known.issuperset(found), f"A passage for {shown(query)} is not in the corpus.")
