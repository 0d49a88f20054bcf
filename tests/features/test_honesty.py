"""No score on text that a dictionary was trained on, and faults in the solver that `verify` must find."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

import proofglass
from proofglass import features
from proofglass.features.inputs import session
from proofglass.features.model.outcomes import METRICS
from proofglass.features.solve import browsing, overlap, steering
from tests.features import tiny


@pytest.fixture
def compare(world):
    return partial(
        features.compare, world.model, layer=1, coders={"sae": world.sae.folder}, examples=100, features=2
    )


def test_trained_passages_are_left_out_whatever_file_they_come_in(world, compare, tmp_path):
    trained, fresh = world.train.read_text().splitlines(), tiny.passages(40, seed=9)
    (tmp_path / "mixed.txt").write_text("\n".join([line.replace(" ", "  ") for line in trained] + fresh))
    run = compare(tmp_path / "mixed.txt")
    held_out = world.sae.table("outcomes").query("metric == 'sparsity'")["weight"]
    assert run.claim("sae/explained_variance").n == len(held_out) + 40
    assert f"{300 - len(held_out)} texts were left out" in run.warnings[0] and proofglass.verify(run).ok


def test_with_too_little_left_only_that_dictionary_is_unknown(world, compare, tmp_path):
    lines = world.train.read_text().splitlines()
    (tmp_path / "more.txt").write_text("\n".join([*lines, "aan bel kix"]))
    run = compare(tmp_path / "more.txt", topics=pd.DataFrame({"text": lines, "topic": ["a", "b"] * 150}))
    for metric in ("explained_variance", "sparse_probing"):
        assert "trained on this text" in run.claim(f"sae/{metric}").reason
        assert run.claim(f"ff/{metric}").status == "measured"
    assert proofglass.verify(run).ok


def test_a_dictionary_that_names_only_its_files_is_not_scored_on_them(world, compare, tmp_path):
    dictionary = features.load_dictionary(world.sae.folder)
    features.save_dictionary(
        replace(dictionary, origin={**dictionary.origin, "passages": ""}), tmp_path / "sae"
    )
    run = compare([world.train, world.test], coders={"sae": tmp_path / "sae"})
    assert run.claim("sae/sparsity").n == 300 and "not its passages" in run.warnings[1]


def failures(run):
    return " ".join(proofglass.verify(run).failures)


def test_verify_finds_bugs_in_a_comparison(world, compare, monkeypatch):
    best, sample = overlap.best_matches, session.sample_corpus
    monkeypatch.setattr(overlap, "best_matches", lambda ours, theirs: best(ours, -theirs))
    monkeypatch.setattr(session, "sample_corpus", lambda *a, tokens, **k: sample(*a, tokens=tokens - 1, **k))
    monkeypatch.setitem(METRICS, "tpp", METRICS["tpp"]._replace(nothing=0.5))
    found = failures(compare(world.test, tokens=900))
    assert "The overlap" in found and '900 for "tokens"' in found and '"nothing/tpp"' in found


def test_verify_finds_a_bug_in_steering(world, monkeypatch):
    holding = steering.holding
    monkeypatch.setattr(steering, "holding", lambda *arguments: holding(*arguments[:-1], -arguments[-1]))
    run = features.steer(world.model, "aan bel", layer=1, feature=3, strength=500, max_tokens=4)
    assert failures(run) == "The steered continuation of row 0 is not what the model gives."


def test_verify_finds_cards_that_the_page_lacks(world, monkeypatch):
    monkeypatch.setattr(browsing, "_anonymous", lambda card, pieces: {"item": "item-1", "contexts": []})
    assert "/shown" in failures(features.browse(world.model, world.test, layer=1, blind=True, features=3))
