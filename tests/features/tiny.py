"""Tiny random language models of every supported layout, with a tokenizer of whole words."""

import string

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from proofglass.models.activations import Network
from proofglass.models.loading import LoadedModel

WORDS = [first + rest for first in string.ascii_lowercase for rest in ("an", "el", "ix", "or", "um")]
_GATED = {"num_key_value_heads": 2, "head_dim": 8, "intermediate_size": 48}
SETTINGS = {
    "gpt2": {"n_inner": 48},
    "gpt_neox": {"intermediate_size": 48},
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"), _GATED),
    "gemma3": _GATED,
    "qwen3_5_text": _GATED
    | dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 4)
    | dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads", "full_attention_interval"), 2),
}


def tokenizer(words=WORDS):
    vocabulary = {token: id for id, token in enumerate(["<s>", "<unk>", *(f"▁{word}" for word in words)])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace(prepend_scheme="never")
    special = {"bos_token": "<s>", "eos_token": "<s>", "pad_token": "<s>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special)


def bytewise():
    """A tokenizer with a token for each byte, so that every other character is split."""
    alphabet = ["<s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({token: id for id, token in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="<s>")


def network(kind="gpt2", *, seed=0, words=WORDS, **changes):
    size = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": len(words) + 2}
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "max_position_embeddings": 64}
    settings = size | tokens | SETTINGS[kind] | changes
    if kind == "gemma3":
        eyes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
        settings = {
            "text_config": settings,
            "vision_config": eyes | {"image_size": 28},
            "mm_tokens_per_image": 1,
        }
    config = transformers.AutoConfig.for_model(kind, **settings)
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        # Biases and norm gains start at values that would hide a mistake in handling them.
        weight += 0.2 * torch.randn_like(weight)
    return Network(LoadedModel(name=kind, model=model, tokenizer=tokenizer(words)))


def save(network, folder):
    network.model.save_pretrained(folder)
    network.tokenizer.save_pretrained(folder)
    return folder


def passages(count, *, seed=0, words=WORDS):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(words, random.integers(4, 30))) for _ in range(count)]
