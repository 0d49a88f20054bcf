"""The one way to load a Hugging Face model and its tokenizer from a name or a folder."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from proofglass.core.errors import InputError, require_extra
from proofglass.models.devices import pick_device, pick_dtype

if TYPE_CHECKING:
    import torch
    from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
    from transformers.models.auto.auto_factory import _BaseAutoModelClass

    class Transformer(PreTrainedModel):
        """For the type checker alone. transformers declares `generate` only on a mixin."""

        generate: Callable[..., torch.Tensor]


Head = Literal["causal", "generator", "encoder", "classifier"]
"""What the model must do. A generator is a causal or an encoder-decoder language model."""

_TRUST = "If you trust its authors, pass --trust-model"


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadedModel:
    """A model in evaluation mode on its device, with a tokenizer that can pad."""

    name: str
    model: "Transformer"
    tokenizer: "PreTrainedTokenizerBase"

    @property
    def device(self) -> "torch.device":
        return next(self.model.parameters()).device

    @property
    def context_tokens(self) -> int | None:
        """The longest sequence that the model declares it can read."""
        declared = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        # A tokenizer without a limit stores a huge number in its place.
        limits = [n for n in (declared, self.tokenizer.model_max_length) if n and n < 10**8]
        return min(limits, default=None)

    @property
    def stop_tokens(self) -> set[int]:
        declared = self.model.generation_config.eos_token_id
        stops = [*(declared if isinstance(declared, list) else [declared]), self.tokenizer.eos_token_id]
        return {token for token in stops if token is not None}


def load_model(
    name: str | PathLike[str],
    *,
    head: Head = "causal",
    device: str | None = None,
    dtype: str = "float32",
    trust: bool = False,
) -> LoadedModel:
    """Load a model from the Hugging Face hub or a folder, onto a GPU when there is one.

    Only safetensors weights are read and none of the model's own code is run, unless `trust` is set.
    """
    require_extra("torch", "torch", "transformers")
    import transformers

    name = locate(name)
    place = pick_device(device, float64=dtype == "float64")
    dtype = pick_dtype(dtype, place)
    with fetching(name):
        config = transformers.AutoConfig.from_pretrained(name, **reach(name, trust))
        model, found = _auto_class(name, config, head).from_pretrained(
            name,
            dtype=dtype,
            use_safetensors=None if trust else True,
            output_loading_info=True,
            **reach(name, trust),
        )
    _refuse_random_weights(name, head, found["missing_keys"])
    return LoadedModel(name=name, model=model.to(place).eval(), tokenizer=load_tokenizer(name, config, trust))


def load_tokenizer(name: str, config: "PretrainedConfig", trust: bool) -> "PreTrainedTokenizerBase":
    """Return the tokenizer that a name or a folder holds for a model of this kind, able to pad."""
    import transformers

    with fetching(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, config=config, **reach(name, trust))
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(name, "", "it has no tokenizer files", "Save the tokenizer into the same folder")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    return tokenizer


def read_config(name: str | PathLike[str]) -> dict[str, Any]:
    """Return a model's config.json, without loading the model."""
    from transformers import PretrainedConfig

    source = locate(name)
    with fetching(source):
        return PretrainedConfig.get_config_dict(source, **reach(source))[0]


def weights_sha256(model: "torch.nn.Module") -> str:
    """Return a SHA-256 over the name, type, shape and bytes of every weight as it is now in memory.

    It does not depend on the model's name, folder, sharding or device. It does depend on the number type.
    """
    import torch

    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}\n".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


class Reach(TypedDict):
    trust_remote_code: bool
    local_files_only: bool


def reach(name: str, trust: bool = False) -> Reach:
    """Return the arguments of `from_pretrained` that keep a folder off the hub, and a model's code from running."""
    return Reach(trust_remote_code=trust, local_files_only=Path(name).is_dir())


def short_name(name: str | PathLike[str]) -> str:
    """Return a model's or a file's name for claims and logs: as given, but only the end of an absolute path."""
    return Path(name).name if Path(name).is_absolute() else str(name)


def locate(name: str | PathLike[str]) -> str:
    text = str(name)
    path = Path(text).expanduser()
    if text.startswith(("openai:", "anthropic:", "endpoint:", "python:")):
        mend = "Give a Hugging Face name or a folder"
        raise InputError(text, "", "this needs the weights, which a served model does not give", mend)
    if path.is_file():
        raise InputError(text, "", "this is a file", "Give the folder that holds config.json and the weights")
    if path.is_dir() and text:
        if not (path / "config.json").is_file():
            mend = "Give a folder written by save_pretrained; an adapter needs its base model too"
            raise InputError(text, "", "the folder has no config.json", mend)
        return str(path)
    is_hub_name = isinstance(name, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", text)
    if not is_hub_name or os.path.lexists(path):
        raise InputError(text or "--model", "", "there is no such folder", "Check the path")
    return text


def _auto_class(name: str, config: "PretrainedConfig", head: Head) -> "type[_BaseAutoModelClass]":
    import transformers

    if head == "encoder":
        return transformers.AutoModel
    if head == "classifier":
        return transformers.AutoModelForSequenceClassification
    if config.is_encoder_decoder and head == "generator":
        return transformers.AutoModelForSeq2SeqLM
    masked = any(kind.endswith("ForMaskedLM") for kind in config.architectures or ())
    if config.is_encoder_decoder or masked:
        problem = f"a {config.model_type} model is not a causal language model"
        raise InputError(name, "", problem, "Use one such as openai-community/gpt2")
    return transformers.AutoModelForCausalLM


def _refuse_random_weights(name: str, head: Head, missing: Iterable[str]) -> None:
    """transformers fills absent weights with noise and only logs it, which would pass for a result."""
    absent = sorted(key for key in missing if "pooler" not in key)
    if absent:
        problem = f"it lacks {len(absent)} weights that a {head} model needs, such as {absent[0]}"
        raise InputError(name, "", problem, "Use a complete checkpoint that was trained for this task")


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Read a model's files inside this block: it is quiet, and a failure becomes an error that names the mend."""
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The hub, safetensors and tokenizers share no base class of errors.
        raise _explain(name, error) from error


def _explain(name: str, error: Exception) -> InputError:
    text = " ".join(str(error).split())
    if "trust_remote_code" in text:
        return InputError(name, "", "the model wants to run its own code", _TRUST)
    if "model.safetensors" in text and isinstance(error, OSError):
        return InputError(name, "", "it has no safetensors weights, and other formats can run code", _TRUST)
    if Path(name).is_dir():
        return InputError(name, "", f"it cannot be loaded ({text[:300]})", "Save or download the model again")
    mend = "Check the name and the network; a gated model needs `hf auth login`"
    return InputError(name, "", f"it is not a folder, and the hub did not supply it ({text[:200]})", mend)
