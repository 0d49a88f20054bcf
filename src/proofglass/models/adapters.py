"""Saved peft adapters: putting one on its model, so that it gives the logits that peft gives."""

import textwrap
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from proofglass.core.errors import InputError, require_extra, shown
from proofglass.core.files import sha256
from proofglass.core.text import read_json
from proofglass.models.loading import LoadedModel, load_tokenizer

if TYPE_CHECKING:
    import torch
    from peft import PeftModel
    from transformers import PreTrainedModel

ADAPTER = "adapter"
"""Where a run keeps the adapter that it trained."""
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
_KINDS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "VERA", "LN_TUNING", "TRAINABLE_TOKENS")
"""These change layers and nothing else. Others, such as prompt tuning, work only inside peft's own wrapper."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AdaptedModel(LoadedModel):
    """A model inside peft's wrapper, whose `save_pretrained` writes the adapter as safetensors."""

    model: "PeftModel"

    @classmethod
    def of(cls, base: LoadedModel, model: "PeftModel") -> "AdaptedModel":
        return cls(name=base.name, model=model.eval(), tokenizer=base.tokenizer)


def with_base(source: str | PathLike[str]) -> tuple[str | PathLike[str], Path | None]:
    """Return the model and the adapter that a name stands for. It may be an adapter's folder, or its run's."""
    path = Path(source).expanduser()
    for folder in () if (path / "config.json").is_file() else (path, path / ADAPTER):
        if (file := folder / ADAPTER_FILES[0]).is_file():
            config = read_json(file)
            base = config.get("base_model_name_or_path") if isinstance(config, dict) else None
            if not base or not isinstance(base, str):
                mend = "Give the base model as --model, and this folder as --adapter"
                raise InputError(file, "base_model_name_or_path", "it names no model", mend)
            return base, folder
    return source, None


def with_tokenizer_of(folder: str | PathLike[str], loaded: LoadedModel, trust: bool) -> LoadedModel:
    """Give a model the tokenizer and chat template that an adapter was saved with, if it was."""
    path = Path(folder).expanduser()
    if not (path / "tokenizer_config.json").is_file():
        return loaded
    return replace(loaded, tokenizer=load_tokenizer(str(path), loaded.model.config, trust))


def load_adapter(
    loaded: LoadedModel, folder: str | PathLike[str], *, trainable: bool = False
) -> AdaptedModel:
    """Put a saved adapter on its base model, in place."""
    require_extra("torch", "peft")
    import peft

    path = Path(folder).expanduser()
    _require_known_kind(path)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found missing adapter keys")
            model = peft.PeftModel.from_pretrained(
                loaded.model, str(path), is_trainable=trainable, torch_device="cpu"
            )
    except MemoryError:
        raise
    except Exception as error:  # peft, safetensors and torch share no base class of errors.
        problem = f"the adapter does not fit {loaded.name} ({textwrap.shorten(str(error), 240)})"
        mend = "Use the model that it was trained on, saved after any change to its vocabulary"
        raise InputError(folder, "", problem, mend) from error
    return AdaptedModel.of(loaded, model)


def merge_adapter(loaded: LoadedModel, folder: str | PathLike[str]) -> LoadedModel:
    """Return a plain model with the adapter's effect. It is merged for speed wherever that keeps the logits."""
    import torch

    adapted = load_adapter(loaded, folder).model
    if torch.finfo(loaded.model.dtype).bits < 32:
        # Rounding a sum to 16 bits loses much of a small change. The weights' hash does not cover the scaling.
        loaded.model.config.adapter_sha256 = sha256(Path(folder).expanduser() / ADAPTER_FILES[0])
        return replace(loaded, model=adapted.get_base_model())
    expected = _trial_logits(adapted)
    _untie(adapted)
    try:
        with warnings.catch_warnings(action="ignore"):
            merged = adapted.merge_and_unload()
    except (NotImplementedError, ValueError, RuntimeError) as error:
        raise _cannot_apply(folder, f"peft cannot merge it ({error})") from error
    if not (_trial_logits(merged) - expected).abs().max() <= 1e-3 * expected.abs().max():
        raise _cannot_apply(folder, "merging it into the weights does not give peft's own logits")
    return replace(loaded, model=merged)


def _require_known_kind(folder: Path) -> None:
    for name in ADAPTER_FILES:
        if not (folder / name).is_file():
            mend = "Give the folder, or a named adapter's subfolder, in which peft saved it as safetensors"
            raise InputError(folder, "", f"there is no {name} in it", mend)
    config = read_json(folder / ADAPTER_FILES[0])
    kind = config.get("peft_type") if isinstance(config, dict) else None
    if kind not in _KINDS:
        raise _cannot_apply(folder, f"its kind is {shown(kind)}, and not one of {', '.join(_KINDS)}")
    if config.get("alora_invocation_tokens") or config.get("arrow_config"):
        raise _cannot_apply(folder, "it is switched on by tokens of the prompt")
    if config.get("task_type") not in (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"):
        raise _cannot_apply(
            folder, f"it is for the task {shown(config['task_type'])}, and not for writing text"
        )


def _cannot_apply(folder: str | PathLike[str], why: str) -> InputError:
    mend = (
        "Where only replies are needed, load it with peft in a function of yours, and name that as"
        " python:FILE.py:FUNCTION. Otherwise use a plain LoRA adapter"
    )
    return InputError(folder, "", f"this adapter cannot be applied: {why}", mend)


def _trial_logits(model: "PreTrainedModel") -> "torch.Tensor":
    import torch

    size = model.config.get_text_config().vocab_size
    tokens = torch.linspace(0, size - 1, 8, device=model.device).long()[None]
    more = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(input_ids=tokens, attention_mask=torch.ones_like(tokens), **more).logits


def _untie(model: "torch.nn.Module") -> None:
    """Give each adapted layer weights of its own, or merging would also change a layer that shares them."""

    import torch
    from peft.tuners.tuners_utils import BaseTunerLayer

    holders = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    for layer in (
        module.get_base_layer() for module in model.modules() if isinstance(module, BaseTunerLayer)
    ):
        for name, weight in list(layer.named_parameters(recurse=False)):
            if holders[weight.data_ptr()] > 1:
                setattr(layer, name, torch.nn.Parameter(weight.detach().clone(), weight.requires_grad))
