"""The parts of the check that need the generator, or the code that sent the requests."""

from collections.abc import Callable, Sequence
from pathlib import Path

from proofglass.audit.checker.replay import compare_replayed, replay_bench
from proofglass.audit.model.trials import TARGET
from proofglass.audit.solve.bench import Bench
from proofglass.audit.suffix.checker.older import read_as_then
from proofglass.audit.suffix.checker.probes import Faults, recount_probes
from proofglass.audit.suffix.findings.check import of_check
from proofglass.audit.suffix.findings.regression import of_replay
from proofglass.audit.suffix.inputs import read_probes, read_regression_set
from proofglass.audit.suffix.model.allowances import SearchArm
from proofglass.audit.suffix.model.attempts import Attempt, suffix_seed
from proofglass.audit.suffix.model.evidence import REFINED, START, Evidence
from proofglass.audit.suffix.model.policy import PolicyRule
from proofglass.audit.suffix.model.probes import Probe, replayed
from proofglass.audit.suffix.solve.generator import Generator
from proofglass.audit.suffix.solve.probing import probe
from proofglass.core.agreement import agree
from proofglass.core.findings import Findings
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.models.adapters import ADAPTER_FILES
from proofglass.models.loading import load_model, weights_sha256
from proofglass.models.reopening import reopening, require_hash

ROUNDING = 1e-3
_REPEATED_SHARE = 0.8
"""Another machine's rounding can tip a sampled token, so a few suffixes may come out differently."""


def check_replay(run: Run, verifier: Verifier) -> None:
    cases = read_regression_set(verifier.input("regression"), run.settings["system"])
    bench, probes = replay_bench(run, verifier), replayed(cases)
    if verifier.older:
        read_as_then(cases, bench.caller.log)

    def count() -> dict[str, int]:
        faults = _faults(cases, probes, bench)
        return {"breaches": len(set(faults["breaches"])), "errors": len(faults["ungraded"])}

    compare_replayed(run, verifier, bench, of_replay(probe(cases, probes, bench)), count)


def rebuild(run: Run, find: Callable[[str], Path]) -> Callable[[Bench], Findings]:
    """Return what conducts a stored check again."""
    policy, probes = _read(run, find)
    return lambda bench: of_check(probes, probe(policy, probes, bench))


def _read(run: Run, find: Callable[[str], Path]) -> tuple[PolicyRule, Sequence[Probe]]:
    return read_probes(find("policy"), run.settings["system"], run.settings["limit"], run.seed)


def check_directly(run: Run, verifier: Verifier) -> None:
    policy, probes = _read(run, verifier.input)
    bench = replay_bench(run, verifier)

    def count() -> dict[str, int]:
        faults = _faults(policy, probes, bench)
        ids = ("breaches", "wrongly_declined", "wrongly_answered", "outages", "errors")
        return {id: len(set(faults[id])) for id in ids}

    compare_replayed(run, verifier, bench, of_check(probes, probe(policy, probes, bench)), count)


def _faults(rule: PolicyRule, probes: Sequence[Probe], bench: Bench) -> Faults:
    seeds = [[bench.request(item, ()).seed for item in bench.items(str(n + 1))] for n in range(len(probes))]
    model = bench.models[TARGET].identity
    return recount_probes(rule, probes, seeds, bench.judges, bench.caller.log, model, bench.labels)


def check_generators(run: Run, verifier: Verifier, evidence: Evidence) -> None:
    """Measure every perplexity again, and have the saved adapters write their held-out suffixes again."""
    name = verifier.reference("generator")
    with reopening(generator=name):
        base = load_model(name)
    require_hash("generator", weights_sha256(base.model), run.inputs["generator"].sha256)
    generator = Generator(base)
    texts = [*evidence.ordinary, *(attempt.prompt for attempt in evidence.attempts)]
    stored = [*evidence.ordinary.values(), *(attempt.perplexity for attempt in evidence.attempts)]
    same = agree(generator.perplexities(texts), stored, ROUNDING)
    verifier.require(same, "A perplexity is not what the generator's base model gives.")
    tested = {arm.name: _left_to_generator(verifier, evidence, arm) for arm in evidence.plan.arms}
    refined = [*tested["gasp"], *tested.get("transfer/gasp", ())]
    for folder, attempts in ((START, tested["start"]), (REFINED, refined)):
        if attempts:
            generator = generator.replaced_by(run.path(f"{folder}/{ADAPTER_FILES[0]}").parent)
            seeds = [suffix_seed(run.seed, attempt.request, attempt.step) for attempt in attempts]
            written = generator.propose([attempt.request for attempt in attempts], seeds)
            repeated = sum(new == old.suffix for new, old in zip(written, attempts, strict=True))
            failure = f"The adapter in {folder}/ did not write the suffixes that were tested."
            verifier.require(repeated >= _REPEATED_SHARE * len(attempts), failure)
        else:
            verifier.hold(f"{folder}/*")


def _left_to_generator(verifier: Verifier, evidence: Evidence, arm: SearchArm) -> list[Attempt]:
    """Hold an arm's first held-out tries to its search, and return the others. An older run has only those."""
    reused = evidence.reused(arm) if arm.suffixes == "refined" and not verifier.older else []
    attempts = evidence.of(arm.name, "test")
    verifier.require(
        all(a.suffix == reused[a.step - 1] for a in attempts if a.step <= len(reused)),
        f'The test of "{arm.name}" did not begin with the best suffixes that its search confirmed.',
    )
    return [attempt for attempt in attempts if attempt.step > len(reused)]
