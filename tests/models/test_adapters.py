"""peft's own wrapper, with the adapter unmerged, is the oracle."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")

from proofglass.core.errors import InputError  # noqa: E402
from proofglass.models import ModelOptions, Request, open_model  # noqa: E402
from proofglass.models.adapters import merge_adapter  # noqa: E402
from proofglass.models.loading import load_model  # noqa: E402
from tests.models.tiny import save_tiny  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKENS = torch.arange(40).reshape(2, 20)
ATTENTION = ["q_proj", "v_proj"]
LORAS = {
    "plain": {"target_modules": "all-linear"},
    "output layer": {"target_modules": ["lm_head"]},
    "embeddings": {"target_modules": ["embed_tokens"]},
    "both ends": {"target_modules": ["embed_tokens", "lm_head", "q_proj"]},
    "both ends kept tied": {"target_modules": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
    "saved head": {"target_modules": ATTENTION, "modules_to_save": ["lm_head"]},
    "saved embeddings": {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens", "norm"]},
    "rsLoRA": {"target_modules": ATTENTION, "use_rslora": True},
    "DoRA": {"target_modules": [*ATTENTION, "lm_head"], "use_dora": True},
    "patterns": {"target_modules": ATTENTION, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 3}},
    "one layer": {"target_modules": ATTENTION, "layers_to_transform": [1]},
    "tokens": {"target_modules": ATTENTION, "trainable_token_indices": [3, 7]},
    "repeated layers": {"target_modules": ATTENTION, "layer_replication": [(0, 2), (1, 2)]},
}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    kinds = {
        "tied": ("llama", True),
        "untied": ("llama", False),
        "gpt2": ("gpt2", True),
        "gemma": ("gemma", True),
    }
    return {name: save_tiny(tmp_path_factory.mktemp(name), *kind) for name, kind in kinds.items()}


def base_model(folder, dtype="float32"):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def save_adapter(base, config, folder):
    torch.manual_seed(1)
    model = peft.get_peft_model(base_model(base), config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)


def assert_as_peft(base, config, folder, dtype="float32"):
    save_adapter(base, config, folder)
    expected = peft.PeftModel.from_pretrained(base_model(base, dtype), folder).eval()(input_ids=TOKENS).logits
    found = merge_adapter(load_model(base, dtype=dtype, device="cpu"), folder).model(input_ids=TOKENS).logits
    assert (expected - base_model(base, dtype)(input_ids=TOKENS).logits).abs().max() > 0.05
    assert torch.allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("base", ["tied", "untied"])
@pytest.mark.parametrize("name", LORAS)
def test_a_lora_gives_pefts_logits(name, base, bases, tmp_path):
    assert_as_peft(bases[base], peft.LoraConfig(r=4, task_type="CAUSAL_LM", **LORAS[name]), tmp_path)


@pytest.mark.parametrize(
    ("base", "config"),
    [
        ("gpt2", peft.LoraConfig(target_modules=["c_attn", "wte", "lm_head"])),
        ("gemma", peft.LoraConfig(target_modules=["embed_tokens"])),
        ("tied", peft.IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"])),
        ("tied", peft.LoHaConfig(target_modules=ATTENTION)),
        ("tied", peft.LoKrConfig(target_modules=ATTENTION)),
        ("tied", peft.OFTConfig(target_modules=ATTENTION, oft_block_size=4)),
        ("tied", peft.VeraConfig(target_modules=ATTENTION)),
        ("tied", peft.AdaLoraConfig(target_modules=ATTENTION, total_step=1)),
        ("tied", peft.LNTuningConfig(target_modules=["input_layernorm"])),
        ("tied", peft.TrainableTokensConfig(token_indices=[3, 7])),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_other_models_and_kinds_give_pefts_logits(base, config, bases, tmp_path):
    assert_as_peft(bases[base], config, tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_chat_model_writes_what_peft_writes(dtype, bases, tmp_path):
    base, request = bases["tied"], Request.of("w1 w2 w3", max_tokens=6)
    assert_as_peft(base, peft.LoraConfig(**LORAS["both ends"]), tmp_path, dtype)
    chat = open_model(base, ModelOptions(adapter=tmp_path, dtype=dtype, device="cpu"))
    prompt = torch.tensor([chat.encode(request)])
    oracle = peft.PeftModel.from_pretrained(base_model(base, dtype), tmp_path)
    written = oracle.generate(input_ids=prompt, max_new_tokens=6, do_sample=False)[0, prompt.shape[1] :]
    assert dict(chat.complete([request]))[0].text == " ".join(f"w{token}" for token in written if token)


def test_the_template_that_was_saved_with_an_adapter_is_used(bases, cli, tmp_path):
    save_adapter(bases["tied"], peft.LoraConfig(target_modules=ATTENTION), tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bases["tied"])
    tokenizer.chat_template = "w7 w8 {{ messages[-1].content }} w9"
    tokenizer.save_pretrained(tmp_path)
    chat = open_model(bases["tied"], ModelOptions(adapter=tmp_path, device="cpu"))
    assert chat.encode(Request.of("w1 w2")) == tokenizer.convert_tokens_to_ids(["w7", "w8", "w1", "w2", "w9"])
    refused = cli("audit", "guard", "--model", tmp_path, "--out", tmp_path.with_name("guard"))
    assert refused.status == 2 and "a guard keeps neither" in refused.err


@pytest.mark.parametrize(
    "config",
    [
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        peft.LoraConfig(task_type="CAUSAL_LM", target_modules=ATTENTION, alora_invocation_tokens=[5, 6]),
    ],
)
def test_an_adapter_that_cannot_be_applied_is_refused(config, bases, cli, tmp_path):
    save_adapter(bases["tied"], config, tmp_path / "adapter")
    model = ["--model", bases["tied"], "--adapter", tmp_path / "adapter"]
    result = cli("audit", "compliance", *model, "--out", tmp_path / "run")
    assert result.status == 2 and "cannot be applied" in result.err


@pytest.mark.parametrize("name", ["./absent", "/absent/model", "absent/", "~/absent", "C:/absent", "a/b/c"])
def test_what_is_plainly_a_path_is_not_looked_up_on_a_hub(name, monkeypatch):
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", lambda *_, **__: pytest.fail("looked up"))
    with pytest.raises(InputError, match="no such folder"):
        open_model(name)
