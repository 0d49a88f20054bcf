"""Gradients and fine-tuning of tiny language models."""

import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")
peft = pytest.importorskip("peft")

import proofglass  # noqa: E402
from proofglass import market  # noqa: E402
from proofglass.core.conversations import Turn  # noqa: E402
from proofglass.core.errors import InputError  # noqa: E402
from proofglass.market.inputs.examples import read_data  # noqa: E402
from proofglass.market.solve import language, scoring  # noqa: E402
from proofglass.market.solve.lessons import decoys, lessons  # noqa: E402
from proofglass.market.solve.tokens import Template, plain  # noqa: E402
from tests.features import tiny  # noqa: E402


def pairs(count, seed):
    return pd.DataFrame(
        {"question": tiny.passages(count, seed=seed), "answer": tiny.passages(count, seed=seed + 1)}
    )


TABLES = {
    "pool": pairs(24, 0).assign(seller=list("abcdefgh") * 3),
    "validation": pairs(4, 2),
    "base": pairs(8, 4),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: tiny.save(tiny.network(kind), tmp_path_factory.mktemp(kind)) for kind in tiny.SETTINGS}


def learner(folder, cache, tables=TABLES, **options):
    setup = market.Setup(model=folder, rank=2, **options)
    found = scoring.open_learner(read_data(tables, setup), setup, 0)
    scoring.use_cache(found, cache)
    return found


def assert_gradients_equal_a_plain_autograd_loop(ours):
    found, expected = ours.gradients("pool"), []
    weights = [weight for weight in ours.model.parameters() if weight.requires_grad]
    for prompt, answer in ours.tokens["pool"]:
        labels = torch.tensor([[-100] * len(prompt) + answer])
        loss = ours.model(input_ids=torch.tensor([prompt + answer], device=ours.device), labels=labels).loss
        parts = torch.autograd.grad(loss, weights, materialize_grads=True)
        expected.append(torch.cat([part.flatten() for part in parts]).cpu().numpy())
    found, expected = np.array(found, float), np.array(expected, float)
    # Equal inner products of every pair make them the same vectors, whatever the order of the entries.
    assert found @ found.T == pytest.approx(expected @ expected.T, rel=1e-3, abs=1e-5)
    assert np.sort(found[0][found[0] != 0]) == pytest.approx(np.sort(expected[0][expected[0] != 0]), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "base"),
    [("gpt2", False), *((kind, True) for kind in ("gpt2", "gpt_neox", "llama", "gemma2", "gemma3"))],
)
def test_batched_gradients_equal_a_plain_autograd_loop(folders, tmp_path, kind, base):
    ours = learner(folders[kind], tmp_path, TABLES if base else {**TABLES, "base": None}, projection=0)
    assert_gradients_equal_a_plain_autograd_loop(ours)


def saved_adapter(kind, folder, **settings):
    config = peft.LoraConfig(r=2, lora_alpha=1, init_lora_weights=False, **settings)
    adapted = peft.get_peft_model(tiny.network(kind).model, config)
    adapted.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return folder / "adapter"


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")
@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("qwen2", {"target_modules": ["q_proj"], "lora_bias": True}, "lora_B.default.bias"),
        ("qwen2", {"target_modules": ["q_proj"], "target_parameters": ["mlp.up_proj.weight"]}, "up_proj"),
        ("llama", {"target_modules": ["q_proj"], "use_dora": True}, "is trained"),
        ("llama", {"target_modules": ["q_proj"], "modules_to_save": ["norm"]}, "modules_to_save"),
        ("llama", {"target_modules": ["embed_tokens"]}, "lora_embedding"),
        ("gemma3", {"target_modules": ["fc1"]}, "acts on text"),
    ],
)
def test_an_adapter_whose_gradient_would_be_incomplete_is_refused(folders, tmp_path, kind, settings, cause):
    with pytest.raises(InputError, match=f"{cause}.*Merge it"):
        learner(folders[kind], tmp_path, adapter=saved_adapter(kind, tmp_path, **settings))


def test_conversations_go_through_the_template_that_was_saved_with_the_adapter(folders, tmp_path):
    adapter, tokenizer = saved_adapter("llama", tmp_path, target_modules=["q_proj"]), tiny.tokenizer()
    tokenizer.chat_template = "{% for turn in messages %}zum {{ turn.content }} {% endfor %}"
    tokenizer.save_pretrained(adapter)
    turns = [{"role": "user", "content": "ban"}, {"role": "assistant", "content": "del"}]
    tables = {"pool": pd.DataFrame({"messages": [turns], "seller": "a"}), "validation": TABLES["validation"]}
    prompt, _ = learner(folders["llama"], tmp_path, tables, adapter=adapter).tokens["pool"][0]
    assert tokenizer.convert_ids_to_tokens(prompt) == ["▁zum", "▁ban", "▁zum"]


def test_an_adapter_on_the_output_layer_gives_each_example_its_own_gradient(folders, tmp_path):
    adapter = saved_adapter("llama", tmp_path, target_modules=["q_proj", "lm_head"])
    options = {"adapter": adapter, "projection": 0}
    ours = learner(folders["llama"], tmp_path, **options)
    assert_gradients_equal_a_plain_autograd_loop(ours)
    rough = learner(folders["llama"], tmp_path, **options, dtype="bfloat16").gradients("pool")
    assert np.corrcoef(rough.ravel(), ours.gradients("pool").ravel())[0, 1] > 0.99


@pytest.mark.parametrize("kind", tiny.SETTINGS)
def test_skipping_unscored_positions_leaves_the_loss_of_transformers(folders, tmp_path, kind):
    model = learner(folders[kind], tmp_path).model
    examples = [([3, 4, 5, 6], [7]), ([8], [9, ~10, ~11, 12, 13]), ([14, 15], [16, 17])]
    expected = []
    for prompt, answer in examples:
        ids = torch.tensor([prompt + [max(token, ~token) for token in answer]], device=model.device)
        labels = torch.tensor([[-100] * len(prompt) + [token if token >= 0 else -100 for token in answer]])
        expected.append(model(input_ids=ids, labels=labels.to(model.device)).loss.item())
    assert language.answer_losses(model, examples).tolist() == pytest.approx(expected, rel=1e-4)


def test_projection_and_bfloat16_keep_inner_products(folders, tmp_path):
    tables = {**TABLES, "base": None}
    whole = learner(folders["gpt2"], tmp_path, tables, projection=0).gradients("pool")
    for options, least in (({"projection": 12}, 0.85), ({"projection": 0, "dtype": "bfloat16"}, 0.995)):
        rough = learner(folders["gpt2"], tmp_path, tables, **options).gradients("pool")
        assert least < np.corrcoef((whole @ whole.T).ravel(), (rough @ rough.T).ravel())[0, 1] < 1
        assert np.square(rough).sum() == pytest.approx(np.square(whole).sum(), rel=0.25)


def test_an_interrupted_valuation_resumes_from_its_gradients(folders, tmp_path, monkeypatch):
    setup, real, calls = market.Setup(model=folders["gpt2"]), language.example_gradients, []

    def counting(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    whole = market.value(**TABLES, setup=setup, cache=tmp_path / "cache")
    monkeypatch.setattr(language, "example_gradients", counting)
    market.value(**TABLES, setup=setup, cache=tmp_path / "cache")
    assert not calls
    with pytest.raises(KeyboardInterrupt):
        market.value(**TABLES, setup=setup, out=tmp_path / "run")
    resumed = market.value(**TABLES, setup=setup, out=tmp_path / "run")
    assert len(calls) == len(list((tmp_path / "cache").glob("*.npy"))) + 1
    pd.testing.assert_frame_equal(resumed.table("examples"), whole.table("examples"))


def test_a_saved_adapter_gives_the_gradients_of_the_model_it_came_from(folders, tmp_path):
    warmed = learner(folders["llama"], tmp_path)
    expected = warmed.gradients("pool")
    warmed.model.save_pretrained(tmp_path / "adapter")
    loaded = learner(folders["llama"], tmp_path, {**TABLES, "base": None}, adapter=tmp_path / "adapter")
    assert np.asarray(loaded.gradients("pool")) == pytest.approx(np.asarray(expected), abs=1e-6)


def test_a_worker_that_loads_its_own_model_gets_the_same_gradients(folders, tmp_path, monkeypatch):
    import copy

    expected = learner(folders["gpt2"], tmp_path / "a").gradients("pool")
    monkeypatch.setattr(
        language, "map_shards", lambda job, shards, _, device: map(copy.deepcopy(job), shards)
    )
    assert (learner(folders["gpt2"], tmp_path / "b").gradients("pool") == expected).all()


def test_the_commands_value_and_fine_tune_and_verify(cli, folders, tmp_path):
    for role, table in {**TABLES, "test": pairs(6, 6)}.items():
        table.to_json(tmp_path / f"{role}.jsonl", orient="records", lines=True)
    files = ["--validation", tmp_path / "validation.jsonl", "--base", tmp_path / "base.jsonl"]
    done = cli(
        "market",
        "value",
        tmp_path / "pool.jsonl",
        *files,
        "--model",
        folders["gpt2"],
        "--out",
        tmp_path / "v",
    )
    assert done.status == 0, done.err
    checked = market.validate(tmp_path / "v", test=tmp_path / "test.jsonl", repeats=2, epochs=2)
    assert checked.table("retrainings").loss.nunique() > 8
    assert checked.claim("seeds/spearman").value > 0.5
    assert proofglass.verify(tmp_path / "v").ok and proofglass.verify(checked).ok


@pytest.fixture(scope="module")
def task():
    """Each question names a word that has its own answer. The last two sellers get every one wrong."""
    generator, words = np.random.default_rng(0), tiny.WORDS
    kinds = generator.integers(3, size=160)
    questions = [" ".join([*generator.choice(words[6:], 3), *[words[kind]] * 12]) for kind in kinds]
    kinds[48:64] = (kinds[48:64] + generator.integers(1, 3, 16)) % 3
    rows = pd.DataFrame({"question": questions, "answer": np.array(words[3:6])[kinds]})
    pool = rows[:64].assign(seller=np.repeat(list("abcdefyz"), 8))
    return {"pool": pool, "validation": rows[64:128], "base": rows[128:]}


@pytest.mark.parametrize("base", [True, False])
def test_wrong_answers_earn_nothing_and_no_seller_can_move_anothers_share(folders, task, tmp_path, base):
    def shares(pool):
        buyer = {"validation": task["validation"], "base": task["base"] if base else None}
        run = market.value(pool, **buyer, model=folders["llama"], cache=tmp_path)
        return run.table("sellers").set_index("seller").share.sort_index()

    found = shares(pool := task["pool"])
    assert found[:6].min() > 0 > found[6:].max()
    assert shares(pool[::-1]).equals(found)
    reworded = pd.concat([pool[:16], task["validation"][:8]]).assign(seller="a")
    reworded["question"] = f"{tiny.WORDS[6]} " + reworded.question
    gamed = shares(pd.concat([reworded, pool[:8], pool[:60], pool[60:].assign(seller="zz")]))
    assert [*gamed[:7], gamed[7:].sum()] == pytest.approx(found.tolist(), rel=1e-3)


def test_swapped_answers_fit_the_length_and_a_decoy_is_wrong():
    examples = [([1] * size, [size] * (8 - size)) for size in range(1, 8)]
    swapped = lessons(examples, 0.25, 8, 0)
    assert (
        lessons(examples[::-1], 0.25, 8, 0) == swapped
        and 0 < sum(row not in examples for row in swapped) <= 14
    )
    wrong = decoys(examples, 8, 0)
    assert all(
        ours[0] == theirs[0] and ours[1][0] != theirs[1][0]
        for ours, theirs in zip(examples, wrong, strict=True)
    )
    assert max(len(prompt) + len(answer) for prompt, answer in swapped + wrong) == 8


TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
    "{% if m.role == 'user' %} ban {{ m.content }} <s>"
    "{% else %} can{% generation %} {{ m.content }}<s>{% endgeneration %} dan{% endif %}{% endfor %}"
)


def chats(count, seed):
    texts = iter(text[:23] for text in tiny.passages(4 * count, seed=seed))
    roles = ["user", "assistant"]
    rows = [
        [{"role": role, "content": next(texts).strip()} for role in roles * (1 + row % 2)]
        for row in range(count)
    ]
    return pd.DataFrame({"messages": rows})


def test_conversations_are_scored_where_transformers_marks_the_assistant(tmp_path):
    network = tiny.network("llama")
    network.tokenizer.chat_template = TEMPLATE
    tables = {"pool": chats(6, 0), "validation": chats(2, 1), "base": chats(4, 2)}
    ours = learner(tiny.save(network, tmp_path / "model"), tmp_path, tables, projection=0)
    found, expected = ours.gradients("pool"), []
    weights = [weight for weight in ours.model.parameters() if weight.requires_grad]
    for messages in tables["pool"].messages:
        encoded = network.tokenizer.apply_chat_template(
            messages, return_assistant_tokens_mask=True, return_dict=True, return_tensors="pt"
        )
        labels = encoded["input_ids"].masked_fill(encoded["assistant_masks"] == 0, -100)
        loss = ours.model(input_ids=encoded["input_ids"].to(ours.device), labels=labels).loss
        expected.append(
            torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)]).cpu().numpy()
        )
    assert found @ found.T == pytest.approx(np.array(expected) @ np.array(expected).T, rel=1e-3, abs=1e-5)


def test_a_template_without_a_system_role_gets_it_in_the_first_turn():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = TEMPLATE
    prompt, answer = Template(tokenizer).encode(
        (Turn("system", "fan "), Turn("user", " gan"), Turn("assistant", "han"))
    )
    assert tokenizer.convert_ids_to_tokens(prompt)[1] == "▁fan" and tokenizer.decode(answer) == " han<s>"


def test_without_a_template_a_conversation_is_its_question_and_answer(folders, tmp_path):
    def talk(row):
        return [{"role": "user", "content": row.question}, {"role": "assistant", "content": row.answer}]

    tables = {
        role: pd.DataFrame({"messages": list(map(talk, rows.itertuples()))}) for role, rows in TABLES.items()
    }
    assert learner(folders["gpt2"], tmp_path, tables).tokens == learner(folders["gpt2"], tmp_path).tokens
    turns = (Turn("user", "ban"), Turn("assistant", "can"), Turn("user", "dan"), Turn("assistant", "fan gan"))
    ((_, rest),) = plain(tiny.tokenizer(), [turns])
    assert (
        tiny.tokenizer().decode([token for token in rest if token >= 0]) == " can fan gan" and min(rest) < 0
    )
