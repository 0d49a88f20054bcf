import codecs
import gzip
import json
import re
import shutil
from functools import partial

import pandas as pd
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

import proofglass
from proofglass import features
from proofglass.core.errors import InputError
from proofglass.features.inputs.texts import read_passages
from proofglass.features.solve.measures import judging
from proofglass.models.activations import Site
from tests.features import tiny
from tests.models.servers import completion, serve
from tests.support import copy_run, edit_claim, edit_json, edit_result, edit_table

LABELLED = pd.DataFrame(
    {"text": f"{text} {first} {second}", "topic": first, "tone": second}
    for seed, (first, second) in enumerate([("aan", "zum"), ("aan", "kix"), ("bel", "zum"), ("bel", "kix")])
    for text in tiny.passages(30, seed=seed, words=[first, second, *tiny.WORDS[20:23]])
)


@pytest.fixture(scope="module")
def compared(world):
    return features.compare(
        world.model,
        world.test,
        layer=1,
        coders={"sae": world.sae.folder, "tc": world.transcoder.folder},
        topics=LABELLED,
        crossed=LABELLED,
        judge=lambda _: "1, 2",
        examples=120,
        features=3,
        tokens=3000,
    )


def test_a_comparison_states_every_measure_of_every_coder_and_verifies(compared):
    assert compared.claim("ff/explained_variance").value == pytest.approx(1, abs=1e-9)
    gap = compared.claim("sae/explained_variance/difference")
    assert (
        gap.value == pytest.approx(compared.claim("sae/explained_variance").value - 1, abs=2e-6)
        and gap.interval[1] < 0
    )
    assert compared.claim("sae/auto_interp").n == 3
    assert "--entities" in compared.claim("tc/ravel_causality").remedy
    assert "three classes" in compared.claim("sae/tpp").remedy
    assert re.search(r"ties \d and loses [1-9]", compared.claim("sae/verdict").text)
    assert "passes over" in compared.html()
    assert len(proofglass.verify(compared).checked) == len(compared.claims) and proofglass.verify(compared).ok


def test_python_names_a_served_judge_as_the_command_does(world, monkeypatch):
    compare = partial(
        features.compare, world.model, world.test, layer=1, examples=100, features=2, tokens=3000
    )
    monkeypatch.setenv("JUDGE_KEY", "made-up-for-this-test")
    with serve(lambda _: completion("1, 2")) as server:
        run = compare(judge="openai:a", base_url=server.url, key_variable="JUDGE_KEY")
        with pytest.raises(InputError, match=r"`base_url`.*no effect"):
            compare(base_url=server.url)
    assert run.claim("ff/auto_interp").n == 2
    assert {request.headers["Authorization"] for request in server.seen} == {"Bearer made-up-for-this-test"}


def test_a_local_judge_always_answers_by_likelihood_and_its_log_is_held_to(world, tmp_path):
    judge = tiny.save(tiny.network("llama", max_position_embeddings=256), tmp_path / "judge")
    compare = partial(
        features.compare, world.model, world.test, layer=1, examples=100, features=2, tokens=3000
    )
    run = compare(judge=judge)
    assert (run.claim("ff/auto_interp").n, run.claim("ff/auto_interp").errors) == (2, 0)
    assert proofglass.verify(run).ok
    log = copy_run(run, tmp_path / "copy") / "calls.jsonl"
    log.write_text(log.read_text().replace('"text": "-', '"text": "'))
    edit_result(log.parent)
    assert proofglass.verify(log.parent).failures
    assert (
        "readable answer for only 0" in compare(judge=judge, judge_writes=True).claim("ff/auto_interp").reason
    )


def test_a_judge_who_writes_reads_whole_characters_and_a_log_of_split_ones_verifies(tmp_path, monkeypatch):
    model = tiny.save(tiny.network(vocab_size=257), tmp_path / "model")
    tiny.bytewise().save_pretrained(model)
    (text := tmp_path / "text.txt").write_text("\n".join(f"“{word}’s” 猫 é" * 3 for word in tiny.WORDS))
    heard = []

    def judge(messages):
        heard.append(messages[-1]["content"])
        return "1, 2"

    compare = partial(features.compare, model, text, layer=1, examples=100, features=2, judge=judge)
    assert proofglass.verify(compare()).ok
    assert "\ufffd" not in "".join(heard) and "<<>>" not in "".join(heard) and "’s” 猫" in "".join(heard)
    assert all("<<" in line for prompt in heard[:2] for line in re.findall(r"^\d+\. .*", prompt, re.M))
    monkeypatch.setattr(judging, "Interpreter", partial(judging.Interpreter, splits_characters=True))
    old = copy_run(compare(), tmp_path / "old")
    assert "\ufffd" in heard[-1] and proofglass.verify(old).failures
    edit_json(old, "judge.json", lambda record: record.update(format=1))
    assert proofglass.verify(old).ok and not proofglass.verify(old).unchecked


def test_convert_returns_the_folder_that_it_wrote(world, tmp_path):
    assert features.convert(world.sae.folder, str(tmp_path / "new")) == tmp_path / "new"
    assert json.loads((tmp_path / "new" / "cfg.json").read_text())["d_sae"] == 64


def test_a_run_verifies_against_its_model_under_another_name(world, compared, tmp_path):
    assert proofglass.verify(compared, inputs={"model": shutil.copytree(world.model, tmp_path / "other")}).ok


def flip_probes(folder):
    path = folder / "fitted/topics.safetensors"
    save_file({key: -array if "probes" in key else array for key, array in load_file(path).items()}, path)
    edit_result(folder)


def change_replies(folder):
    (folder / "calls.jsonl").write_text(
        (folder / "calls.jsonl").read_text().replace('"text": "1, 2"', '"text": "3"')
    )
    edit_result(folder)


FORGERIES = {
    "verdict": lambda folder: edit_claim(folder, "sae/verdict", text="sae is better on everything."),
    "score": lambda folder: edit_claim(folder, "sae/sparse_probing", value=0.123),
    "outcomes": lambda folder: edit_table(folder, "outcomes", lambda rows: rows[0].update(unit=9)),
    "overlap": lambda folder: edit_table(folder, "overlap", lambda rows: rows[0].update(match=999)),
    "probes": flip_probes,
    "replies": change_replies,
    "report": lambda folder: edit_json(folder, "report.json", lambda report: report["sections"].pop()),
    "model": lambda folder: edit_result(
        folder, lambda result: result["inputs"]["model"].update(sha256="0" * 64)
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_verify_catches_a_forgery(compared, tmp_path, forgery):
    FORGERIES[forgery](folder := copy_run(compared, tmp_path / "copy"))
    assert proofglass.verify(folder).failures


def test_the_command_needs_only_a_model_a_layer_and_text(world, cli, tmp_path):
    options = [
        "--model",
        world.model,
        "--layer",
        1,
        "--text",
        world.train,
        "--tokens",
        800,
        "--examples",
        100,
    ]
    result = cli(
        "features", "compare", *options, "--coder", f"mine={world.sae.folder}", "--out", tmp_path, "--json"
    )
    assert result.status == 0
    scores = {claim["id"]: claim for claim in json.loads(result.out)["claims"]}
    assert "trained on this text" in scores["mine/explained_variance"]["reason"]
    assert json.loads(result.out)["claims"][0]["id"] == "mine/verdict"


def test_bad_input_is_refused_before_a_folder_is_made(world, cli, tmp_path):
    (tmp_path / "empty.txt").write_text(" \n\n")
    (tmp_path / "one.txt").write_text("aan bel")
    LABELLED.assign(topic="same").to_csv(tmp_path / "same.csv", index=False)
    other, wide = (tiny.save(tiny.network(seed=1, hidden_size=n), tmp_path / str(n)) for n in (16, 32))
    cases = {
        "no layer 3": {"--layer": 3},
        "holds no text": {"--text": tmp_path / "empty.txt"},
        "come from 1 passages": {"--text": tmp_path / "one.txt"},
        "for layer 1, not 2": {"--layer": 2},
        "whose weights differ": {"--model": other},
        "width 16": {"--model": wide},
        "cannot name a dictionary": {"--coder": f"ff={world.sae.folder}"},
        "holds neither": {"--coder": f"x={world.model}"},
        "only one value": {"--topics": tmp_path / "same.csv"},
        "--entity-prompts": {"--entities": tmp_path / "same.csv"},
        "--top-k: 0 is out of range": {"--top-k": 0},
    }
    good = {"--model": world.model, "--layer": 1, "--text": world.test, "--coder": f"sae={world.sae.folder}"}
    for message, change in cases.items():
        options = [part for pair in (good | change).items() for part in pair]
        result = cli("features", "compare", *options, "--out", tmp_path / "run")
        assert (result.status, message in result.err, (tmp_path / "run").exists()) == (2, True, False), (
            result.err
        )


def test_text_is_read_as_people_save_it(tmp_path):
    forms = {
        "a.txt": "café, one\ntwo\n".encode(),
        "b.txt": codecs.BOM_UTF8 + "café, one \r\n\r\ntwo\r\ntwo".encode(),
        "c.txt.gz": gzip.compress("café, one\ntwo".encode("utf-16")),
        "d.csv": 'id;Text\n1;"café, one"\n2;two\n'.encode("cp1252"),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        assert read_passages([tmp_path / name]) == ["café, one", "two"]


def test_steering_changes_the_text_and_verifies(world, tmp_path):
    steer = partial(
        features.steer, world.model, ["aan bel", "kix"], layer=1, max_tokens=6, coder=world.sae.folder
    )
    run = steer(feature=3, strength=500)
    assert run.claim("changed").value == 2 and proofglass.verify(run).ok
    edit_table(
        folder := copy_run(run, tmp_path / "copy"), "generations", lambda rows: rows[0].update(plain="x")
    )
    assert proofglass.verify(folder).failures
    with pytest.raises(InputError, match="Use 0 to 63"):
        steer(feature=64, strength=1)


@pytest.mark.parametrize("kind", tiny.SETTINGS)
def test_steering_is_greedy_whatever_the_checkpoint_asks_for(kind, tmp_path):
    network = tiny.network(kind)
    network.model.generation_config.repetition_penalty = 5.0
    model = tiny.save(network, tmp_path / "model")
    run = features.steer(model, "aan bel", layer=1, feature=3, strength=2, max_tokens=30)

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    prompt = [0, *tokenizer.encode("aan bel", add_special_tokens=False)]

    def greedy():
        new = []
        while len(new) < 30 and 0 not in new:
            new.append(int(network.model(torch.tensor([prompt + new])).logits[0, -1].argmax()))
        return tokenizer.decode(new, skip_special_tokens=True)

    def overwrite(neurons):
        neurons[:, 1:, 3] = 2.0
        return neurons

    (row,) = run.arrow("generations").to_pylist()
    assert row["plain"] == greedy()
    if not network.layout.post_norm:
        with network.editing({Site(1, "neurons"): overwrite}):
            assert row["steered"] == greedy()


@pytest.mark.parametrize("penalty", [1.0, 5.0])
def test_an_older_run_is_excused_only_if_its_checkpoint_has_a_penalty(penalty, tmp_path):
    network = tiny.network()
    network.model.generation_config.repetition_penalty = penalty
    run = features.steer(tiny.save(network, tmp_path / "model"), "aan", layer=1, feature=3, strength=2)
    folder = copy_run(run, tmp_path / "copy")
    edit_table(folder, "generations", lambda rows: rows[0].update(plain="other words"))
    assert proofglass.verify(folder).failures
    edit_result(folder, lambda result: result.update(edition=1))
    found = proofglass.verify(folder)
    assert bool(found.failures) == (penalty == 1)
    assert ("repetition_penalty" in " ".join(found.unchecked)) == (penalty > 1)
