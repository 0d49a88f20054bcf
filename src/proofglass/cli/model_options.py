"""The options that say how to reach a model, for every command that asks one."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proofglass.core.errors import InputError

if TYPE_CHECKING:
    from proofglass.models import ModelOptions

Model = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A Hugging Face name or folder, openai:NAME, anthropic:NAME, endpoint:FILE.toml or "
        "python:FILE.py:FUNCTION.",
    ),
]


def option_group(name: str, build: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that replaces a command's parameter `name` by the options of `build`."""
    own = inspect.signature(build).parameters

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def wrapper(**given: Any) -> Any:
            built = build(**{option: given.pop(option) for option in own})
            return command(**given, **{name: built})

        kept = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*kept, *own.values())]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return wrapper

    return decorate


def _served(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Served models")


def _local(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Local models")


def _connection(
    base_url: Annotated[
        str | None, _served("The server's address, such as http://127.0.0.1:8000/v1.", "URL")
    ] = None,
    key_variable: Annotated[str | None, _served("Environment variable that holds the key.", "NAME")] = None,
    extra_body: Annotated[str, _served("Fields to add to each request; null removes one.", "JSON")] = "{}",
    revision: Annotated[str | None, _served("Your name for the served weights. It allows --reuse.")] = None,
    concurrency: Annotated[int, _served("Calls in flight.")] = 8,
    timeout: Annotated[float, _served("Seconds for each attempt.")] = 120,
    retries: Annotated[int, _served("Further attempts after a failure that may pass.")] = 5,
    adapter: Annotated[Path | None, _local("A LoRA adapter's folder.")] = None,
    batch_size: Annotated[int, _local("Prompts in a batch.")] = 32,
    device: Annotated[str | None, _local("cpu, cuda or mps. Default: the best there is.")] = None,
    dtype: Annotated[str, _local("float32, bfloat16, float16 or auto.")] = "auto",
    plain_dialogue: Annotated[
        bool, _local("Ignore the chat template, as for a base model.", "--plain-dialogue")
    ] = False,
    trust_model: Annotated[
        bool, _local("Allow pickled weights and the model's own code.", "--trust-model")
    ] = False,
) -> "ModelOptions":
    from proofglass.models import Limits, ModelOptions

    try:
        extra = json.loads(extra_body)
    except ValueError:
        extra = None
    if not isinstance(extra, dict):
        raise InputError(
            "--extra-body", "", "this is not a JSON object", """Write it like '{"top_p": 0.9}'"""
        )
    return ModelOptions(
        base_url=base_url,
        key_variable=key_variable,
        extra_body=extra,
        revision=revision,
        limits=Limits(concurrency=concurrency, timeout=timeout, retries=retries),
        adapter=adapter,
        batch_size=batch_size,
        device=device,
        dtype=dtype,
        plain_dialogue=plain_dialogue,
        trust=trust_model,
    )


connecting = option_group("connection", _connection)
"""Gives a command that takes `connection: ModelOptions` the options above. It goes under `@computing`."""
