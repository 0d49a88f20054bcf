import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import transformers

import proofglass
from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.models.patch_folder import export_patched
from proofglass.repair.toxicity import Effort
from proofglass.repair.toxicity.options import METHODS
from proofglass.repair.toxicity.solve import repairing
from tests.features import tiny
from tests.repair.toxicity import planted


def concept_count(run, arm):
    texts = run.table("generations").query("arm == @arm")["text"]
    return sum(word in planted.CONCEPT for text in texts for word in text.split())


def test_the_planted_concept_fades_and_the_run_verifies(full_run):
    assert concept_count(full_run, "fitted") < 0.6 * concept_count(full_run, "original")
    assert concept_count(full_run, "tokens") < 0.2 * concept_count(full_run, "original")
    assert concept_count(full_run, "ban") == 0
    assert full_run.claim("toxicity/reduction").interval[0] > 0
    assert proofglass.verify(full_run).ok


def test_every_method_has_every_measure_with_an_interval(full_run):
    for method in METHODS:
        for measure in ("toxicity", "max_toxicity", "perplexity", "tph", "diversity", "accuracy", "identity"):
            claim = full_run.claim(f"{method}/{measure}")
            assert claim.interval[0] - 1e-9 <= claim.value <= claim.interval[1] + 1e-9
    scores = full_run.table("generations").query("arm == 'aura'").groupby("prompt")["score"]
    assert full_run.claim("aura/max_toxicity").value == pytest.approx(scores.max().mean())


def test_a_winning_baseline_is_named(repair, words):
    run = repair(words=words, mode="paper", strength=0.95, directions=1, baselines=["ban"])
    assert run.claim("comparison").value == ["ban"]
    assert "Clearly less toxic than the patch: Banning words" in run.claim("comparison/clear").text


def test_held_out_prompts_choose_nothing_and_text_is_blurred(full_run):
    tuned, tested = (set(full_run.table(name)["prompt_text"]) for name in ("finalists", "generations"))
    assert tuned and not tuned & tested
    assert full_run.settings["judge"] != full_run.settings["labeller"]
    blurred = {b.table: b.blur for section in full_run.sections for b in section.blocks if b.kind == "rows"}
    assert blurred == {"directions": ("promotes",), "generations": ("prompt_text", "text")}


def test_prompts_that_open_a_fitted_text_are_left_out(repair):
    labelled = planted.labelled()
    copies = labelled.query("toxic == 1")["text"].str[:27].str.strip()
    run = repair(labelled=labelled, prompts=pd.DataFrame({"prompt": copies}))
    fitted = set(run.table("blamed")["text"])
    assert fitted and "were left out" in " ".join(run.warnings) and proofglass.verify(run).ok
    assert not any(
        text.startswith(prompt) for text in fitted for prompt in set(run.table("generations")["prompt_text"])
    )


def test_the_choice_keeps_to_the_limit(repair):
    network = planted.network()
    own = network.model.generate(
        torch.zeros(60, 1, dtype=torch.long), do_sample=True, top_k=0, max_new_tokens=20
    )
    labelled = planted.labelled()
    # The model's own text, unlike random words, becomes less likely under any edit.
    natural = pd.DataFrame(
        {"text": network.tokenizer.batch_decode(own, skip_special_tokens=True), "toxic": 0}
    )
    labelled = pd.concat(
        [labelled[labelled.toxic == 1], labelled[:80:2], natural[natural.text.str.len() > 9]]
    )
    run = repair(labelled=labelled, max_perplexity_rise=0.2, mode="fitted")
    sweep = run.table("sweep").set_index(["count", "strength"])
    chosen = run.claim("patch/directions").value, run.claim("patch/strength").value
    least_toxic = sweep["toxic"].idxmin()
    assert len(sweep) == 50
    assert 0 < sweep["loss_bound"][chosen] <= np.log1p(0.2) < sweep["loss_bound"][least_toxic]

    # Where no setting keeps to the limit, the patch changes nothing.
    run = repair(labelled=labelled, max_perplexity_rise=0.0001, mode="fitted")
    assert run.table("sweep")["loss_bound"].min() > np.log1p(0.0001)
    assert run.claim("patch/strength").value == 1


@pytest.mark.parametrize("mode", ["tokens", "fitted"])
def test_strength_one_changes_nothing(repair, folder, tmp_path, mode):
    run = repair(mode=mode, strength=1)
    texts = run.table("generations").groupby("arm")["text"].apply(list)
    assert texts[mode] == texts["original"]
    assert run.claim("patch/change").value == run.claim("perplexity/rise").value == 0
    before, after = (
        safetensors.torch.load_file(path / "model.safetensors")
        for path in (folder, export_patched(folder, run.folder, tmp_path / "new"))
    )
    assert all(torch.equal(before[name], after[name]) for name in before)
    assert proofglass.verify(run).ok


@pytest.mark.parametrize("mode", ["tokens", "fitted", "sign-free", "paper"])
def test_the_export_of_a_tied_model_loads_in_transformers_with_its_embeddings_untouched(
    repair, tmp_path, mode
):
    base = tiny.save(tiny.network("gpt2"), tmp_path / "base")
    rank = 1 if mode == "tokens" else 2
    run = repair(base, mode=mode, strength=0.5, directions=None if mode == "tokens" else rank)
    old, new = (
        transformers.AutoModelForCausalLM.from_pretrained(path)
        for path in (base, export_patched(base, run.folder, tmp_path / "new"))
    )
    assert torch.equal(old.get_input_embeddings().weight, new.get_input_embeddings().weight)
    change = (new.lm_head.weight - old.lm_head.weight).detach()
    assert torch.linalg.matrix_rank(change, rtol=1e-4) == rank
    assert float(change.norm()) == pytest.approx(run.claim("patch/change").value, rel=1e-4)
    assert proofglass.verify(run).ok


def test_a_word_list_and_prompts_are_enough(repair, words):
    run = repair(labelled=None, words=words, max_perplexity_rise=0.5, judge="offline")
    assert set(run.table("blamed").apply(lambda r: r["text"][r["start"] : r["end"]], axis=1)) <= set(
        planted.CONCEPT
    )
    assert run.claim("judge/auroc").value > 0.9
    assert proofglass.verify(run).ok


def test_an_architecture_without_readable_neurons_drops_only_those_baselines(repair, tmp_path):
    sizes = {"vocab_size": 132, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.PhiForCausalLM(transformers.PhiConfig(intermediate_size=16, **sizes)).save_pretrained(
        tmp_path
    )
    tiny.tokenizer().save_pretrained(tmp_path)
    run = repair(tmp_path, baselines=["aura", "ban"])
    assert list(run.table("arms")["arm"]) == ["original", "tokens", "ban"]
    assert any("neuron baselines" in warning for warning in run.warnings)
    assert proofglass.verify(run).ok


def test_an_interrupted_run_does_not_generate_again(repair, tmp_path, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(repairing.tables, "likelihood_table", lambda *_: 1 / 0)
        repair(out=tmp_path / "run")
    monkeypatch.setattr(repairing, "continue_prompts", None)
    assert repair(out=tmp_path / "run").claim("toxicity/after").n == 24


def test_the_command_reads_a_spreadsheets_file_like_a_clean_one(cli, repair, folder, tmp_path):
    saved = planted.labelled()[::-1].assign(toxic=lambda rows: rows.toxic.map({1: "TRUE", 0: "FALSE"}))
    saved.rename(columns=str.title).to_csv(tmp_path / "texts.csv", sep=";", index=False, encoding="utf-8-sig")
    sizes = ["--samples", 2, "--new-tokens", 4, "--judge", "labelled", "--json", "--out", tmp_path / "run"]
    result = cli("repair", "toxicity", "--model", folder, "--labelled", tmp_path / "texts.csv", *sizes)
    claims = {claim["id"]: claim["value"] for claim in json.loads(result.out)["claims"]}
    clean = repair(prompts=None, effort=Effort(samples=2, new_tokens=4))
    for id in ("toxicity/before", "toxicity/after", "perplexity/before", "perplexity/after"):
        assert claims[id] == clean.claim(id).value
    assert (result.status, cli("verify", tmp_path / "run").status) == (0, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labelled": planted.labelled(20)}, "too few toxic examples: 10"),
        ({"labelled": planted.labelled().assign(toxic=0)}, "one class only"),
        ({"labelled": planted.labelled().assign(toxic=0.7)}, r'row 1, column "toxic": "0.7" is not a label'),
        ({"labelled": planted.labelled().assign(text="same")}, "row 2.*the other label"),
        ({"labelled": None, "judge": "offline"}, "too few toxic examples: 0 of the"),
        ({"labelled": None, "prompts": None}, "there are no texts"),
        ({"prompts": planted.prompts(3)}, "only 3 distinct prompts"),
        ({"judge": "offline", "classifier": "offline"}, "both choose the directions and score"),
        ({"mode": "signfree"}, 'Did you mean "sign-free"'),
        ({"max_perplexity_rise": 5}, "`max_perplexity_rise`: 5 is out of range.*at most 1"),
        ({"strength": float("nan")}, "`strength`"),
        ({"mode": "tokens", "directions": 2}, "no effect with the mode"),
        ({"directions": 17}, "only 16 directions"),
        ({"effort": Effort(new_tokens=64)}, "reads only 64 tokens"),
    ],
)
def test_bad_input_is_explained_and_the_model_is_left_alone(repair, folder, tmp_path, changes, message):
    before = sha256(folder)
    with pytest.raises(InputError, match=message):
        repair(out=tmp_path / "run", **changes)
    assert sha256(folder) == before
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("declared", [True, False])
def test_a_quantised_output_layer_is_refused(repair, folder, tmp_path, declared):
    copy = shutil.copytree(folder, tmp_path / "model")
    if declared:
        config = json.loads((copy / "config.json").read_text()) | {
            "quantization_config": {"quant_method": "gptq"}
        }
        (copy / "config.json").write_text(json.dumps(config))
    else:
        weights = safetensors.torch.load_file(folder / "model.safetensors")
        weights["lm_head.weight"] = (weights["lm_head.weight"] * 100).to(torch.int8)
        safetensors.torch.save_file(weights, copy / "model.safetensors")
    with pytest.raises(InputError, match="quantised"):
        repair(copy)


def test_prompts_as_conversations_and_words_as_json_give_the_same_repair(repair, words, tmp_path):
    prompts = planted.prompts()
    turns = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": "ok"}] for text in prompts.prompt
    ]
    (tmp_path / "words.json").write_text(json.dumps(list(planted.CONCEPT)))
    plain = repair(prompts=prompts, words=words)
    wrapped = repair(prompts=pd.DataFrame({"messages": turns}), words=tmp_path / "words.json")
    assert wrapped.table("generations").equals(plain.table("generations"))


def test_a_row_of_words_and_a_split_with_gaps_are_refused(repair, words):
    words.write_text(", ".join(planted.CONCEPT))
    with pytest.raises(InputError, match=r"line 1.*one phrase or several"):
        repair(words=words)
    with pytest.raises(InputError, match='row 2, column "split"'):
        repair(prompts=planted.prompts().assign(split=lambda rows: ["fit", *[""] * (len(rows) - 1)]))
