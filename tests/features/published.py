"""Small dictionaries with random weights, in the files and under the paths that their publishers use."""

import json
import re

import numpy as np
import torch
from safetensors.torch import save_file

WIDTH, FEATURES, K = 16, 32, 4
GEMMA_MODULES = {
    "resid_post": ("output", "output"),
    "mlp_out": ("post_feedforward_layernorm.output",) * 2,
    "attn_out": ("self_attn.o_proj.input",) * 2,
    "transcoder": ("pre_feedforward_layernorm.output", "post_feedforward_layernorm.output"),
}
_LINEAR = {"encoder.weight": (FEATURES, WIDTH), "decoder.weight": (WIDTH, FEATURES)}
_PLAIN = {"W_enc": (WIDTH, FEATURES), "W_dec": (FEATURES, WIDTH), "b_enc": (FEATURES,), "b_dec": (WIDTH,)}
_TOP_K = _LINEAR | {"encoder.bias": (FEATURES,), "b_dec": (WIDTH,), "threshold": ()}
CLASSES = {
    "AutoEncoder": _LINEAR | {"encoder.bias": (FEATURES,), "bias": (WIDTH,)},
    "AutoEncoderTopK": _TOP_K,
    "BatchTopKSAE": _TOP_K,
    "MatryoshkaBatchTopKSAE": _PLAIN | {"threshold": ()},
    "JumpReluAutoEncoder": _PLAIN | {"threshold": (FEATURES,)},
    "GatedAutoEncoder": _LINEAR
    | {"decoder_bias": (WIDTH,), **dict.fromkeys(("r_mag", "gate_bias", "mag_bias"), (FEATURES,))},
}


def tensors(shapes):
    random = torch.Generator().manual_seed(0)
    drawn = {name: 0.3 * torch.randn(shape, generator=random) for name, shape in shapes.items()}
    return {name: tensor.abs() + 0.1 if name == "threshold" else tensor for name, tensor in drawn.items()}


def gemma_scope(repository, path, weights=None):
    (folder := repository / path).mkdir(parents=True, exist_ok=True)
    weights = weights or tensors(CLASSES["JumpReluAutoEncoder"])
    np.savez(folder / "params.npz", **{name: tensor.numpy() for name, tensor in weights.items()})
    return folder


def gemma_scope_2(repository, path, **changes):
    (folder := repository / path).mkdir(parents=True, exist_ok=True)
    kind, layer = re.match(r"(\w+?)(?:_all)?/layer_(\d+)", path).groups()
    source, target = (f"model.layers.{layer}.{module}" for module in GEMMA_MODULES[kind])
    config = {
        "hf_hook_point_in": source,
        "hf_hook_point_out": target,
        "width": FEATURES,
        "model_name": f"google/{repository.name.replace('scope-2', '3')}",
        "architecture": "jump_relu",
        "l0": 10,
        "affine_connection": path.endswith("affine"),
        "type": "transcoder" if kind == "transcoder" else "sae",
    }
    shapes = {name.lower(): shape for name, shape in CLASSES["JumpReluAutoEncoder"].items()}
    skip = {"affine_skip_connection": (WIDTH, WIDTH)} if config["affine_connection"] else {}
    save_file(tensors(shapes | skip), folder / "params.safetensors")
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def dictionary_learning(repository, path, kind="AutoEncoderTopK", **changes):
    (folder := repository / path).mkdir(parents=True, exist_ok=True)
    submodule = re.search(r"resid_post_layer_(\d+)", path)
    trainer = {
        "dict_class": kind,
        "activation_dim": WIDTH,
        "dict_size": FEATURES,
        "k": K,
        "lr": 3e-4,
        "layer": int(submodule[1]),
        "lm_name": "google/gemma-2-2b",
        "submodule_name": submodule[0],
    }
    counts = {"k": torch.tensor(K, dtype=torch.int)} if "TopK" in kind else {}
    counts |= {"group_sizes": torch.tensor([8, FEATURES - 8])} if "Matryoshka" in kind else {}
    torch.save(tensors(CLASSES[kind]) | counts, folder / "ae.pt")
    config = {"trainer": trainer | changes, "buffer": {"io": "out", "ctx_len": 128}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def qwen_scope(repository, path, features=128):
    repository.mkdir(parents=True, exist_ok=True)
    shapes = {"W_enc": (features, WIDTH), "W_dec": (WIDTH, features), "b_enc": (features,), "b_dec": (WIDTH,)}
    torch.save(tensors(shapes), repository / path)
    return repository / path
