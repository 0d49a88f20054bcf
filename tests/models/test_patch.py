import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from proofglass import InputError  # noqa: E402
from proofglass.core.files import sha256  # noqa: E402
from proofglass.models.loading import weights_sha256  # noqa: E402
from proofglass.models.patch import Dense, LowRank, Patch, apply_patch  # noqa: E402
from proofglass.models.patch_file import load_patch, patch_bytes  # noqa: E402


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from(["float16", "bfloat16", "float32", "float64"]))
def test_a_patch_adds_its_change_and_reverts_bit_for_bit(seed, dtype):
    torch.manual_seed(seed)
    model = torch.nn.Linear(5, 4).to(getattr(torch, dtype))
    left, right, shift = torch.randn(4, 2), 100 * torch.randn(2, 5), torch.randn(4)
    wanted, before = model.weight.double() + left.double() @ right.double(), weights_sha256(model)
    undo = apply_patch(model, Patch.of(model, {"weight": LowRank(left, right), "bias": Dense(shift)}))
    assert torch.equal(model.weight, wanted.to(model.weight.dtype))
    apply_patch(model, undo)
    assert weights_sha256(model) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [(Dense(torch.ones(3)), "does not fit"), (Dense(torch.full((2, 2), torch.nan)), "NaN")],
)
def test_a_bad_patch_leaves_the_model_as_it_was(change, message):
    model = torch.nn.Linear(2, 2)
    before = weights_sha256(model)
    with pytest.raises(InputError, match=message):
        apply_patch(model, Patch.of(model, {"bias": Dense(torch.ones(2)), "weight": change}))
    assert weights_sha256(model) == before


def test_a_patch_is_refused_by_another_model_and_a_second_time():
    model = torch.nn.Linear(2, 2)
    patch = Patch.of(model, {"bias": Dense(torch.ones(2))})
    apply_patch(model, patch)
    for other in (model, torch.nn.Linear(2, 2)):
        with pytest.raises(InputError, match="it is for weights with hash"):
            apply_patch(other, patch)


def test_a_cut_file_is_explained(tmp_path):
    content = patch_bytes(Patch.of(torch.nn.Linear(2, 2), {"bias": Dense(torch.ones(2))}))
    (tmp_path / "patch.safetensors").write_bytes(content[:-3])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        load_patch(tmp_path)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_tied_output_layer_is_exported_untied_and_reverted(family, cli, tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 50}
    config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **sizes)
    base = transformers.AutoModelForCausalLM.from_config(config)
    base.save_pretrained(tmp_path / "base")
    (tmp_path / "base" / "tokenizer.json").write_text("{}")
    left, right, original = torch.randn(50, 2), torch.randn(2, 8), sha256(tmp_path / "base")
    (tmp_path / "p").write_bytes(patch_bytes(Patch.of(base, {"lm_head.weight": LowRank(left, right)})))
    apply = ("patch", "apply", tmp_path / "p", "--model", tmp_path / "base", "--out")
    assert cli(*apply, tmp_path / "base").status == 2
    assert cli(*apply, tmp_path / "new").status == 0
    new = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "new")
    assert torch.equal(new.get_input_embeddings().weight, base.get_input_embeddings().weight)
    assert torch.allclose(new.lm_head.weight, base.lm_head.weight + left @ right, atol=1e-6)
    assert cli("patch", "revert", tmp_path / "new", "--out", tmp_path / "back").status == 0
    back = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "back")
    assert (
        weights_sha256(back) == weights_sha256(base)
        and back.lm_head.weight is back.get_input_embeddings().weight
    )
    assert sha256(tmp_path / "base") == original and (tmp_path / "back" / "tokenizer.json").is_file()
