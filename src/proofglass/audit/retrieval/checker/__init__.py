"""Re-check a retrieval audit from its questions, its stored searches and its call log."""

from functools import partial
from itertools import chain

from proofglass.audit.checker.replay import check_dry_run, compare_replayed, replay_bench
from proofglass.audit.retrieval.checker.credits import check_credits
from proofglass.audit.retrieval.checker.older import restore_older
from proofglass.audit.retrieval.checker.recount import recount
from proofglass.audit.retrieval.checker.replay import rebuild
from proofglass.audit.retrieval.findings import of_audit
from proofglass.audit.retrieval.inputs.corpus import holds_structured_rows, stored_corpus
from proofglass.audit.retrieval.inputs.retrievals import Retrievals
from proofglass.audit.retrieval.inputs.retrievers import bm25
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS
from proofglass.core.bm25 import has_marks
from proofglass.core.errors import shown
from proofglass.core.findings import as_arrow
from proofglass.core.run import Run
from proofglass.core.verification import Unavailable, Verifier


def check(run: Run, verifier: Verifier) -> None:
    if run.task == "plan":
        check_dry_run(run, verifier)
        return
    bench = replay_bench(run, verifier)
    evidence = rebuild(run, verifier.input)(bench)
    has_odd_corpus = (
        verifier.older and "corpus" in run.inputs and holds_structured_rows(verifier.input("corpus"))
    )
    misread = verifier.older and restore_older(run, verifier, evidence)
    findings = of_audit(evidence)
    credited = sum(int(claim.value) for claim in findings.claims if claim.id == "mitigations")
    # The separate code knows only the tests of scores as judged.
    credited = 0 if bench.labels else credited
    compare_replayed(
        run,
        verifier,
        bench,
        findings,
        partial(recount, run, evidence.design, evidence.questions, bench.judges, bench.caller.log),
        misread=misread or has_odd_corpus,
        independent="mitigations" if credited else "",
        corrected="mitigations" + " retrieval/truncated" * any(evidence.counts.was_cut.values()),
    )
    if credited:
        check_credits(run, verifier, as_arrow(findings.tables["comparisons"]), credited)
    if has_odd_corpus:
        raise Unavailable("An earlier release searched the JSON syntax in this corpus as text.")
    if "corpus" in run.inputs:
        _check_searches(run, verifier, evidence.design)


def _check_searches(run: Run, verifier: Verifier, design: ArmDesign) -> None:
    passages = stored_corpus(verifier.input("corpus"), design).passages
    search, known = bm25(passages), set(passages)
    searches = Retrievals(run.path(RETRIEVALS), "replay").searches
    texts = chain((f"{p.title} {p.text}" for p in passages), (query for _, query in searches))
    is_corrected = verifier.older and any(map(has_marks, texts))
    if is_corrected:
        verifier.skip("BM25 has been corrected since this run, which split words at their marks.")
    for (name, query), found in searches.items():
        if name == "bm25" and not is_corrected:
            is_same = found == search(query, design.depth)
            verifier.require(is_same, f"BM25 finds other passages for {shown(query)}.")
        elif name.partition(":")[0] in ("bm25", "dense") and isinstance(found, list):
            verifier.require(known.issuperset(found), f"A passage for {shown(query)} is not in the corpus.")
