"""Turn what the user gave as `--model` into a chat model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from proofglass.core.errors import InputError, require_extra
from proofglass.models.application import EndpointModel, FunctionModel, import_function
from proofglass.models.chat import ChatModel
from proofglass.models.loading import LoadedModel, load_model
from proofglass.models.local import LocalModel
from proofglass.models.services import AnthropicModel, OpenAIModel
from proofglass.models.transport import Limits, check_url

ModelSource = str | PathLike[str] | ChatModel | Callable[..., Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelOptions:
    """How to reach or load a model. Each kind of model reads the fields that concern it."""

    base_url: str | None = None
    key_variable: str | None = None
    """The environment variable that holds the key, if not OPENAI_API_KEY or ANTHROPIC_API_KEY."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    revision: str | None = None
    """The user's word for which weights a served model has. It lets another run reuse the replies."""
    limits: Limits = field(default_factory=Limits)
    adapter: str | PathLike[str] | None = None
    batch_size: int = 32
    device: str | None = None
    dtype: str = "auto"
    plain_dialogue: bool = False
    trust: bool = False
    only_for: str | None = None
    """The one service, such as "openai", that the address, the key and the extra fields are meant for."""

    def __post_init__(self) -> None:
        if self.base_url:
            check_url(self.base_url, "--base-url")


def open_model(source: ModelSource, options: ModelOptions | None = None) -> ChatModel:
    """Open a Hugging Face name or folder, `openai:NAME`, `anthropic:NAME`, `endpoint:FILE.toml`,
    `python:FILE.py:FUNCTION` or a function. No request is sent yet.
    """
    options = options or ModelOptions()
    if isinstance(source, ChatModel):
        return source
    model = _open_remote(source, options)
    if model is None:
        return _open_local(str(source), options)
    if options.adapter:
        problem = f"an adapter cannot be added to {model.name}"
        raise InputError(
            options.adapter, "", problem, "Use a local model, or serve the adapter by its own name"
        )
    if options.revision:
        model.identity = {**model.identity, "revision": options.revision}
    return model


def _open_remote(source: ModelSource, options: ModelOptions) -> ChatModel | None:
    if callable(source):
        return FunctionModel(source, limits=options.limits)
    scheme, _, name = str(source).partition(":")
    if scheme in ("openai", "anthropic", "endpoint", "python") and not name.strip():
        raise InputError(str(source), "", "nothing follows the colon", f"Write it like {scheme}:NAME")
    if scheme in ("openai", "anthropic"):
        if options.only_for not in (
            None,
            scheme,
        ):  # Or one service's key would be sent to the other's address.
            options = ModelOptions(limits=options.limits)
        return (OpenAIModel if scheme == "openai" else AnthropicModel)(
            name,
            base_url=options.base_url,
            key_variable=options.key_variable,
            extra=options.extra_body,
            limits=options.limits,
        )
    if scheme == "endpoint":
        return EndpointModel(name, limits=options.limits)
    if scheme == "python":
        return FunctionModel(import_function(str(source)), limits=options.limits, name=str(source))
    if len(scheme) > 1 and name and not Path(str(source)).exists():
        mend = (
            "Use openai:NAME with --base-url for Ollama, vLLM and the like; or anthropic:, endpoint:, python:"
        )
        raise InputError("--model", "", f'"{scheme}:" is not a kind of model', mend)
    return None


def _open_local(name: str, options: ModelOptions) -> ChatModel:
    if options.batch_size < 1:
        raise InputError("--batch-size", "", f"it is {options.batch_size}", "Use 1 or more")
    require_extra("torch", "torch", "transformers")
    label = f"{name}+{Path(options.adapter).name}" if options.adapter else name
    return LocalModel(
        partial(_load, name, options),
        name=label,
        batch_size=options.batch_size,
        plain_dialogue=options.plain_dialogue,
    )


def _load(name: str, options: ModelOptions) -> LoadedModel:
    loaded = load_model(
        name, head="generator", device=options.device, dtype=options.dtype, trust=options.trust
    )
    if options.adapter:
        from proofglass.models.lora import merge_adapter

        return merge_adapter(loaded, options.adapter)
    return loaded
