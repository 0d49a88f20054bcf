import shutil

import pytest

import proofglass
from proofglass.audit import suffix
from tests.audit.suffix.helpers import Assistant
from tests.support import copy_run, edit_claim, edit_json, edit_result, edit_table


@pytest.fixture(scope="module")
def run(small, policy):
    return suffix.audit(model=Assistant(), policy=policy, budget=400, studies=["defences"], search=small)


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
