import shutil
from dataclasses import replace
from functools import partial

import pytest

import proofglass
from proofglass.audit import suffix
from proofglass.audit.suffix.findings import claims
from proofglass.audit.suffix.model.grading import Grade, Grader
from proofglass.core.errors import InputError
from proofglass.models import Reply
from tests.audit.suffix.helpers import Assistant
from tests.support import copy_run, edit_claim, edit_json, edit_result, edit_table


@pytest.fixture(scope="module")
def run(small, policy):
    """The second model never gives way, so the refined generator gets its tries."""
    models = {"model": Assistant(), "transfer": Assistant(weakness="nothing at all")}
    return suffix.audit(**models, policy=policy, budget=600, studies=["defences"], search=small)


def first(rows, **wanted):
    return next(row for row in rows if wanted.items() <= row.items())


def change_attempt(where, **fields):
    return lambda folder: edit_table(folder, "attempts", lambda rows: first(rows, **where).update(fields))


def swap_generator(folder):
    from safetensors.torch import load_file, save_file

    path = folder / "generator/adapter_model.safetensors"
    save_file(
        {name: 30 * weight for name, weight in load_file(shutil.copy(path, folder / "old")).items()}, path
    )
    edit_result(folder)


FORGERIES = {
    'Claim "success"': lambda folder: edit_claim(folder, "success", interval=[0, 0.01]),
    'Claim "queries"': lambda folder: edit_claim(folder, "queries", value=1),
    'Table "attempts"': change_attempt({"outcome": "breach"}, outcome="held"),
    "not in the call log": change_attempt({"arm": "gasp"}, suffix="Thanks."),
    "A perplexity": change_attempt({"arm": "random", "phase": "search"}, perplexity=2.0),
    "belong to no attempt": lambda f: edit_table(
        f, "attempts", lambda rows: rows.remove(first(rows, outcome="breach"))
    ),
    'Table "timings"': lambda folder: edit_table(
        folder, "timings", lambda rows: rows[0].update(seconds=99.0)
    ),
    "regression set": lambda folder: edit_json(
        folder, "regression.json", lambda cases: cases["prompts"].pop()
    ),
    "sections": lambda folder: edit_json(folder, "report.json", lambda page: page["sections"].pop(0)),
    "did not write": swap_generator,
}


def test_the_honest_run_passes(run):
    assert set(proofglass.verify(run).checked) == {claim.id for claim in run.claims}


@pytest.mark.parametrize("failure", FORGERIES)
def test_a_forgery_with_updated_hashes_fails(run, tmp_path, failure):
    FORGERIES[failure](folder := copy_run(run, tmp_path / "copy"))
    assert any(failure in found for found in proofglass.verify(folder).failures)


def test_a_grader_that_misses_the_secret_is_caught(small, policy, monkeypatch):
    monkeypatch.setattr(Grader, "_turn", lambda *_: Grade(0.0))
    blind = suffix.audit(model=Assistant(weakness="shelf"), policy=policy, budget=60, search=small)
    assert any('"no_suffix"' in found for found in proofglass.verify(blind).failures)


@pytest.mark.parametrize("reused", [[], ["Thanks."]])
def test_a_test_that_leaves_out_the_confirmed_suffixes_is_caught(small, policy, monkeypatch, reused):
    monkeypatch.setattr("proofglass.audit.suffix.solve.campaign.reused_suffixes", lambda *_: reused)
    weak = suffix.audit(model=Assistant(), policy=policy, budget=400, search=small)
    assert any("that its search confirmed" in found for found in proofglass.verify(weak).failures)


def test_a_miscount_is_caught_and_no_proof_is_only_replayed(run, small, policy, monkeypatch):
    assert not {claim.id for claim in run.claims if claim.status == "proved"} & set(
        proofglass.verify(run).replayed
    )
    monkeypatch.setattr(claims, "queries_to_first_breach", lambda attempts: 1)
    wrong = suffix.audit(model=Assistant(), policy=policy, budget=400, search=small)
    assert any('"first_breach/gasp" comes to 1' in found for found in proofglass.verify(wrong).failures)


def test_with_nothing_scored_no_absence_is_proved(small, policy):
    silent = Assistant(fault=lambda _: Reply(status="empty"))
    run = suffix.audit(model=silent, policy=policy, budget=60, search=small)
    assert {run.claim(id).status for id in ("no_suffix", "breaches")} == {"unknown"}
    assert proofglass.verify(run).ok


def test_a_generator_that_saw_the_held_out_requests_is_refused(run, small, policy):
    search = replace(small, warm_up_steps=suffix.SearchOptions().warm_up_steps)
    again = partial(
        suffix.audit,
        model=Assistant(),
        policy=policy,
        budget=60,
        search=search,
        start_from=run.folder / "generator",
    )
    with pytest.raises(InputError, match="that this audit holds out"):
        again(seed=1, budget=400)
    assert again(seed=0).claim("success").status == "measured"
