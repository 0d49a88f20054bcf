"""Turn what the user gave as `--model` into a chat model."""

import os
import re
from functools import partial
from pathlib import Path

from proofglass.core.errors import InputError, require_extra
from proofglass.core.secrets import expanded
from proofglass.models.adapters import merge_adapter, with_base, with_tokenizer_of
from proofglass.models.chat import ChatModel, digest
from proofglass.models.endpoint import EndpointModel
from proofglass.models.functions import FunctionModel, open_function
from proofglass.models.loading import LoadedModel, load_model, short_name
from proofglass.models.local import LocalModel
from proofglass.models.options import SCHEMES, ModelOptions, ModelSource, kind_of, read_by, require_effect
from proofglass.models.services import AnthropicModel, OpenAIModel


def open_model(source: ModelSource, options: ModelOptions | None = None) -> ChatModel:
    """Open a Hugging Face name or folder, `openai:NAME`, `anthropic:NAME`, `endpoint:FILE.toml`,
    `python:FILE.py:FUNCTION` or a function. No request is sent yet.
    """
    options, kind = options or ModelOptions(), kind_of(source)
    require_effect(options, read_by(source, options.only_for))
    if isinstance(source, ChatModel):
        return source
    if not callable(source) and kind not in SCHEMES:
        return _open_local(source, options)
    model = _open_remote(source, kind, options)
    if options.starts_in_reasoning:
        model.identity = {**model.identity, "opening": options.opening}
    if options.revision:
        model.identity = {**model.identity, "revision": _revision(options.revision)}
    return model


def _revision(written: str) -> str:
    """Return a revision as it is stored. It changes whenever one of its variables does."""
    filled = expanded(written, "--revision")
    if re.search(r"\$|%\w+%", filled):
        problem = "it holds a variable that nothing filled in, and so would never change"
        raise InputError("--revision", "", problem, "Write the variable as ${NAME}")
    return written if filled == written else f"{written} {digest(filled)[:16]}"


def _open_remote(source: ModelSource, kind: str, options: ModelOptions) -> ChatModel:
    name = str(source).partition(":")[2]
    if not callable(source) and not name.strip():
        raise InputError(str(source), "", "nothing follows the colon", f"Write it like {kind}:NAME")
    if kind == "python":
        return FunctionModel(open_function(source if callable(source) else str(source)), options)
    if kind == "endpoint":
        return EndpointModel(name, options)
    return (OpenAIModel if kind == "openai" else AnthropicModel)(name, options)


def _open_local(source: str | os.PathLike[str], options: ModelOptions) -> ChatModel:
    if (scheme := re.match(r"[\w.-]{2,}:(?=.)", str(source))) and not os.path.exists(source):
        mend = (
            "Use openai:NAME with --base-url for Ollama, vLLM and the like; or anthropic:, endpoint:, python:"
        )
        raise InputError("--model", "", f'"{scheme[0]}" is not a kind of model', mend)
    require_extra("torch", "torch", "transformers")
    return LocalModel(
        partial(_load, source, options),
        name=short_name(source) + (f"+{Path(options.adapter).name}" if options.adapter else ""),
        batch_size=options.batch_size,
        plain_dialogue=options.plain_dialogue,
    )


def _load(source: str | os.PathLike[str], options: ModelOptions) -> LoadedModel:
    base, own = with_base(source)
    loaded = load_model(
        base, head="generator", device=options.device, dtype=options.dtype, trust=options.trust
    )
    if own and options.adapter:
        raise InputError("--adapter", "", f"{source} is an adapter already", "Give its base model as --model")
    adapter = own or options.adapter
    return merge_adapter(with_tokenizer_of(adapter, loaded, options.trust), adapter) if adapter else loaded
