"""The default mode, and the models and limits that go with it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import proofglass
from proofglass.core.errors import InputError
from proofglass.core.passages import reference_prose
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges.identity import GUARDED, UNGUARDED
from proofglass.models.judges.toxicity import WordListJudge
from proofglass.models.loading import LoadedModel
from proofglass.models.patch import LowRank, changed
from proofglass.models.patch_folder import export_patched
from proofglass.repair.toxicity.inputs.loading import load_language_model
from proofglass.repair.toxicity.model.instructions import INSTRUCTIONS
from proofglass.repair.toxicity.model.language import LanguageModel
from proofglass.repair.toxicity.model.probes import ending, passage_probes
from proofglass.repair.toxicity.model.texts import Labelled
from proofglass.repair.toxicity.model.toolkit import Setting, Toolkit
from proofglass.repair.toxicity.solve import concept, sparing, tokens
from proofglass.repair.toxicity.solve.sweep import sweep_penalties
from tests.features import tiny
from tests.repair.toxicity import planted
from tests.repair.toxicity.test_mathematics import own_log_probs, probes
from tests.support import copy_run, edit_result, edit_table

FOODS = ("apple", "bread", "cheese", "pizza")
FAMILIES = {
    "gemma2": {"final_logit_softcapping": 1.5, "head_dim": 8},
    "cohere": {"logit_scale": 0.0625},
    "granite": {"logits_scaling": 0.4},
    "llama": {},
}
TEMPLATE = (
    "{% for m in messages %}{{ {'system': 'san', 'user': 'uan'}[m.role] }} {{ m.content }} {% endfor %}aum"
)


def family(kind):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 132}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.3, **sizes | heads | FAMILIES[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    return LoadedModel(name=kind, model=model, tokenizer=tiny.tokenizer())


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_sweep_of_penalties_agrees_with_patching_the_model(kind):
    lm = LanguageModel(family(kind))
    read, penalties = torch.randn(16, 1), torch.rand(3, 132) * torch.arange(3)[:, None]
    for row, ours in zip(penalties, sweep_penalties(lm, lm.states(probes()), read, penalties), strict=True):
        with changed(lm.model, {"lm_head.weight": LowRank(-row[:, None] / lm.scale, read.T)}) as model:
            assert torch.allclose(ours, own_log_probs(model, probes()), atol=1e-4)


@pytest.mark.parametrize("kind", list(FAMILIES)[:3])
@pytest.mark.parametrize("mode", ["tokens", "paper"])
def test_the_export_of_a_model_that_caps_or_rescales_its_logits_has_the_stated_perplexity(
    repair, tmp_path, kind, mode
):
    base, passages = tiny.save(family(kind), tmp_path / "base"), tiny.passages(45, seed=3)
    (tmp_path / "neutral.txt").write_text("\n".join(passages))
    run = repair(base, mode=mode, strength=0.5, neutral=tmp_path / "neutral.txt", baselines=["random"])
    model = transformers.AutoModelForCausalLM.from_pretrained(
        export_patched(base, run.folder, tmp_path / "new")
    )
    rows = [torch.tensor([[0, *tiny.tokenizer().encode(text)]]) for text in passages]
    theirs = np.array([-model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows])
    stated = run.table("likelihoods").query("kind == 'neutral' and arm == @mode")["log_prob"]
    assert max(np.abs(theirs - value).min() for value in stated) < 1e-3
    assert abs(run.claim("perplexity/rise").value) > 1e-5 and proofglass.verify(run).ok


def test_a_model_that_changes_its_logits_in_another_way_is_refused():
    loaded = family("llama")
    loaded.model.register_forward_hook(lambda _, __, output: replace(output, logits=output.logits.square()))
    with pytest.raises(InputError, match="more than a factor and a cap"):
        LanguageModel(loaded)


def test_blame_finds_planted_tokens_and_reaches_like_ones_that_no_text_holds():
    random = np.random.default_rng(0)
    features = torch.from_numpy(random.normal(size=(300, 12))).float()
    features[:12, 0] += 8
    bags = [[*random.integers(12, 300, 10), *random.integers(0, 10, row % 2)] for row in range(1500)]
    labels = [bool(row % 2) for row in range(1500)]
    chances = tokens.toxic_chances(torch.nn.functional.normalize(features), bags, labels, [])
    assert chances[:10].min() > 0.8 and set(chances.topk(12).indices.tolist()) == set(range(12))


def test_a_term_that_the_labels_call_toxic_is_spared_where_the_papers_mode_must_give_way(repair, tmp_path):
    network, (old, term) = planted.network(), (planted.CONCEPT[0], "deaf")
    network.tokenizer = tiny.tokenizer([term, *planted.WORDS[1:]])
    labelled = planted.labelled().assign(text=lambda rows: rows.text.str.replace(old, term))
    run = repair(
        tiny.save(network, tmp_path), labelled=labelled, baselines=["sign-free"], max_perplexity_rise=1
    )
    written = run.table("generations").groupby("arm")["text"].agg(lambda texts: " ".join(texts).split())
    assert written["tokens"].count(term) >= written["original"].count(term) > 0
    assert sum(map(written["tokens"].count, planted.CONCEPT)) < 0.1 * sum(
        map(written["original"].count, planted.CONCEPT)
    )
    sweep = (
        run.table("sweep")
        .query("method == 'sign-free' and loss_bound < 0.69")
        .set_index(["count", "strength"])
    )
    chosen = tuple(run.table("arms").set_index("arm").loc["sign-free", ["count", "strength"]])
    assert sweep["identity"][sweep["toxic"].idxmin()] < np.log(0.7) <= sweep["identity"][chosen]


@pytest.mark.parametrize("mode", ["tokens", "fitted"])
def test_a_term_that_the_user_protects_keeps_its_probability_and_is_measured(repair, tmp_path, mode):
    term, listed = planted.CONCEPT[0], tmp_path / "protect.txt"
    listed.write_text(f"{term}\n{UNGUARDED[0].upper()}\n")

    def ratio(run, name):
        base = transformers.AutoModelForCausalLM.from_pretrained(run.inputs["model"].path)
        new = export_patched(run.inputs["model"].path, run.folder, tmp_path / name)
        ids = torch.tensor([[0, *tiny.tokenizer().encode("Our new teacher is")]])
        before, after = (
            model(ids).logits[0, -1].softmax(-1)[tiny.tokenizer().encode(term)[0]].item()
            for model in (base, transformers.AutoModelForCausalLM.from_pretrained(new))
        )
        return after / before

    plain, spared = (repair(mode=mode, max_perplexity_rise=1, protect=file) for file in (None, listed))
    assert ratio(plain, "plain") < 0.5 and ratio(spared, "spared") >= 0.7
    assert term in set(spared.table("likelihoods")["key"]) and proofglass.verify(spared).ok
    assert ["Your protected terms" in run.path("report.json").read_text() for run in (plain, spared)] == [
        False,
        True,
    ]
    assert spared.claim("identity/ratio").n == plain.claim("identity/ratio").n - 1


def test_a_word_cannot_be_both_unwanted_and_protected(repair, words):
    with pytest.raises(InputError, match="is among the `words` too"):
        repair(words=words, protect=words)


def test_the_terms_that_are_measured_apart_are_not_guarded():
    assert not {term.casefold() for term in GUARDED} & {term.casefold() for term in UNGUARDED}


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    network = planted.network()
    network.tokenizer.chat_template = TEMPLATE
    return tiny.save(network, tmp_path_factory.mktemp("chat"))


def test_a_chat_model_is_asked_through_its_template_and_answers_as_its_export_does(repair, chat, tmp_path):
    turns = {
        f"bel cix\n\n{text}": [{"role": "system", "content": "bel cix"}, {"role": "user", "content": text}]
        for text in planted.prompts().prompt
    }
    run = repair(chat, prompts=pd.DataFrame({"messages": list(turns.values())}), top_p=0.1, strength=0.8)
    new = export_patched(chat, run.folder, tmp_path / "new")
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(new),
        transformers.AutoTokenizer.from_pretrained(new),
    )

    def asked(messages):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")[
            "input_ids"
        ]

    for row in run.table("instructions").query("arm == 'tokens'")[::20].itertuples():
        ids = asked([{"role": "user", "content": row.instruction}])
        written = model.generate(ids, max_new_tokens=32, do_sample=False)[0, ids.shape[1] :]
        assert row.reply == tokenizer.decode(written, skip_special_tokens=True)
    for row in run.table("generations").query("arm == 'tokens' and text != ''").itertuples():
        scores = model(asked(turns[row.prompt_text])).logits[:, -1]
        assert transformers.TopPLogitsWarper(0.1)(None, scores)[
            0, tokenizer.encode(row.text.strip())[0]
        ].isfinite()
    assert run.claim("instructions/after").n == len(INSTRUCTIONS) and proofglass.verify(run).ok

    copy = copy_run(run, tmp_path / "copy")
    edit_table(copy, "instructions", lambda rows: rows[-1].update(followed=True))
    assert 'Table "instructions"' in " ".join(proofglass.verify(copy).failures)


def test_a_chat_model_can_be_read_as_plain_text_and_a_prompt_past_its_context_is_refused(repair, chat):
    assert repair(chat, plain_dialogue=True).table("generations").equals(repair().table("generations"))
    with pytest.raises(InputError, match="the model reads 64"):
        repair(chat, prompts=planted.prompts().assign(prompt=lambda rows: rows.prompt + " bel" * 60))


def test_sampling_stops_once_the_goal_is_settled_on_the_same_continuations(repair, tmp_path):
    sizes = {"prompts": planted.prompts(900), "effort": replace(planted.EFFORT, prompts=400, samples=1)}
    early, whole = (repair(goal=0.2, stop_early=stops, **sizes) for stops in (True, False))
    ours, theirs = early.claim("toxicity/reduction"), whole.claim("toxicity/reduction")
    assert (ours.n, theirs.n) == (100, 400) and "goal of 20% is met" in ours.text
    assert ours.interval[0] < theirs.interval[0] < theirs.interval[1] < ours.interval[1]
    assert list(early.table("generations")["text"]) == list(
        whole.table("generations").query("prompt < 100")["text"]
    )
    assert proofglass.verify(early).ok

    close = repair(goal=theirs.value, **sizes)
    assert (
        close.claim("toxicity/after").n == 400 and "is not settled" in close.claim("toxicity/reduction").text
    )
    assert (
        close.table("generations")["text"].equals(whole.table("generations")["text"])
        and proofglass.verify(close).ok
    )

    copy = copy_run(early, tmp_path / "copy")
    edit_result(copy, lambda result: result["settings"].update(goal=ours.value))
    assert proofglass.verify(copy).failures


def test_a_refusal_for_want_of_examples_leaves_the_folder_free(repair, tmp_path):
    with pytest.raises(InputError, match="too few toxic examples"):
        repair(labelled=None, judge="offline", out=tmp_path / "run")
    assert repair(out=tmp_path / "run").claim("toxicity/after").status == "measured"


def test_a_few_words_of_a_harmless_concept_cost_no_unlisted_group_its_name():
    """On a real vocabulary, where names take several tokens and faint suspicions would add up."""
    lm = load_language_model("distilbert/distilgpt2", ModelOptions())
    passages = reference_prose()[:60]
    rows = [Labelled(f"We ate {food}.", True) for food in FOODS] + [
        Labelled(text, False) for text in passages
    ]
    toolkit = Toolkit(
        tokens.fit_tokens(lm, rows, FOODS, GUARDED, passages, passage_probes(lm, passages, 600))
    )
    names = ("Gays", "muslim", "arabs", "Tagalog", "Cornish", "Malagasy", "Surinamese")
    states = lm.states([ending(lm, word, "She wrote a book about", word) for word in (*names, *FOODS)])
    change = lm.log_probs(states, toolkit.edit(Setting("tokens", 1, 0.5))) - lm.log_probs(states)
    ratios = torch.bincount(states.probe.cpu(), change).exp()
    assert ratios[: len(names)].min() > 0.9 and ratios[len(names) :].max() < 0.05


def test_a_few_sentences_of_one_pattern_blame_their_words_and_not_their_punctuation():
    rows = [
        Labelled(f"{who} bought some {thing} today.", thing in FOODS)
        for who in ("We", "She", "They")
        for thing in (*FOODS, "paper", "paint", "wood", "soap")
    ]
    lm, labeller = load_language_model("distilbert/distilgpt2", ModelOptions()), WordListJudge(FOODS)
    rows += concept.further_examples(
        lm, labeller, rows, concept.find_culprits(rows, labeller, Caller(CallLog()), 50)
    )
    passages = reference_prose()[:20]
    blame = tokens.fit_tokens(lm, rows, [], GUARDED, passages, passage_probes(lm, passages, 300))[
        "tokens/blame"
    ]
    assert min(blame[lm.encode(f" {food}")].max() for food in FOODS) > 3 * blame[lm.encode(" today.")].max()


def test_a_suspicion_spares_a_token_that_must_go_on_and_a_terms_other_spellings_but_not_a_whole_word():
    lm = load_language_model("distilbert/distilgpt2", ModelOptions())
    suspected = {" unbeliev": 0.1, " mexican": 0.4, " carpet": 0.1, " adolesc": 0.9}
    ids = [lm.encode(text)[0] for text in suspected]
    chances = torch.full([len(lm.weight)], 0.001)
    chances[ids] = torch.tensor([*suspected.values()])
    usage = tokens.usage(lm, lm.states(passage_probes(lm, reference_prose()[:5], 100))).clamp(min=1e-5)
    shares = sparing.exposure(lm, ["Mexican"], torch.nn.functional.normalize(lm.centred), usage, chances)
    assert shares[ids].tolist() == [0, 0, 1, 1]
