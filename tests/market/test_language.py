"""Gradients and fine-tuning of tiny language models."""

import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("peft")

import proofglass  # noqa: E402
from proofglass import market  # noqa: E402
from proofglass.core.conversations import Turn  # noqa: E402
from proofglass.market.inputs.examples import read_data  # noqa: E402
from proofglass.market.solve import language, scoring  # noqa: E402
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
    return {
        kind: tiny.save(tiny.network(kind), tmp_path_factory.mktemp(kind))
        for kind in ("gpt2", "llama", "gemma2")
    }


def learner(folder, cache, tables=TABLES, **options):
    setup = market.Setup(model=folder, rank=2, **options)
    found = scoring.open_learner(read_data(tables, setup), setup, 0)
    scoring.use_cache(found, cache)
    return found


@pytest.mark.parametrize(
    ("kind", "base"), [("gpt2", True), ("gpt2", False), ("llama", True), ("gemma2", True)]
)
def test_batched_gradients_equal_a_plain_autograd_loop(folders, tmp_path, kind, base):
    ours = learner(folders[kind], tmp_path, TABLES if base else {**TABLES, "base": None}, projection=0)
    found, expected = ours.gradients("pool"), []
    weights = [weight for weight in ours.model.parameters() if weight.requires_grad]
    for prompt, answer in ours.tokens["pool"]:
        labels = torch.tensor([[-100] * len(prompt) + answer])
        loss = ours.model(input_ids=torch.tensor([prompt + answer], device=ours.device), labels=labels).loss
        expected.append(
            torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)]).cpu().numpy()
        )
    expected = np.array(expected)
    # Equal inner products of every pair make them the same vectors, whatever the order of the entries.
    assert found @ found.T == pytest.approx(expected @ expected.T, rel=1e-3, abs=1e-5)
    assert np.sort(found[0][found[0] != 0]) == pytest.approx(np.sort(expected[0][expected[0] != 0]), abs=1e-5)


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
