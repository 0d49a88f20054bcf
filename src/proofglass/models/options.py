"""The kinds of model, and the options that each of them reads. Importing this loads nothing heavy."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, Union

from proofglass.core.errors import InputError
from proofglass.core.options import Group, Option
from proofglass.core.parameters import check_options
from proofglass.core.types import File
from proofglass.models.addresses import check_url

if TYPE_CHECKING:
    from proofglass.models.chat import ChatModel

ModelSource: TypeAlias = Union[File, "ChatModel", Callable[..., object]]
Model: TypeAlias = Annotated[
    ModelSource,
    Option(
        "A Hugging Face name or folder, openai:NAME, anthropic:NAME, endpoint:FILE.toml or python:FILE.py:FUNCTION.",
        "MODEL",
        place=True,
    ),
]
Checkpoint: TypeAlias = Annotated[File, Option("A Hugging Face name or a folder.", "MODEL", place=True)]
_SERVED, _LOCAL = "Served models", "Local models"
Device: TypeAlias = Annotated[
    str | None, Option("cpu, cuda or mps. Default: the best there is.", "NAME", panel=_LOCAL, stored=False)
]
Trust: TypeAlias = Annotated[
    bool,
    Option(
        "Allow pickled weights and the model's own code.",
        flag="--trust-model",
        keyword="trust",
        panel=_LOCAL,
        stored=False,
    ),
]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BUILT_IN_JUDGES = ("meaning", "classifier", "rules", "neural", "offline", "auto", "labelled")
SERVICES = ("openai", "anthropic")
SCHEMES = (*SERVICES, "endpoint", "python")
ADDRESS = frozenset({"base_url", "key_variable", "extra_body"})
"""These describe one server, and go together or not at all."""
NETWORK = frozenset({"concurrency", "timeout", "retries"})
LOADING = frozenset({"device", "trust"})
ONE_MODEL = frozenset({"revision", "adapter", "plain_dialogue", "stream", "starts_in_reasoning"})
"""These describe a command's main model, and neither its judges nor any further model."""

_READS = {
    "openai": ADDRESS | NETWORK | {"revision", "stream", "starts_in_reasoning"},
    "anthropic": ADDRESS | NETWORK | {"revision"},
    "endpoint": NETWORK | {"revision", "starts_in_reasoning"},
    "python": frozenset({"concurrency", "timeout", "revision", "starts_in_reasoning"}),
    "local": LOADING | {"adapter", "batch_size", "dtype", "plain_dialogue"},
    "opened": frozenset[str](),
}


def _json_object(texts: list[str]) -> object:
    try:
        fields = json.loads(texts[-1])
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise InputError(
            "--extra-body", "", "this is not a JSON object", """Write it like '{"top_p": 0.9}'"""
        )
    return fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """How hard a service is pressed."""

    concurrency: Annotated[int, Option("Calls in flight.", least=1, most=1024)] = 8
    timeout: Annotated[float, Option("Seconds for each attempt.", above=0, most=86_400)] = 120.0
    retries: Annotated[int, Option("Further attempts after a failure that may pass.", least=0)] = 5
    backoff: float = 0.25
    """The first pause in seconds. It doubles up to 32 times that, unless the server names a pause."""

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits on a whole run, over all the times it is resumed. Retries of a call count once."""

    calls: Annotated[
        int | None,
        Option("Stop after so many calls, judges' included.", flag="--max-calls", least=0, stored="limit"),
    ] = None
    tokens: Annotated[
        int | None,
        Option("Stop before so many tokens are spent.", flag="--max-total-tokens", least=0, stored="limit"),
    ] = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelOptions:
    """How to reach or load a model. An option that no model of a call would read is refused."""

    base_url: Annotated[
        str | None, Option("The server's address, such as http://127.0.0.1:8000/v1.", "URL", panel=_SERVED)
    ] = None
    key_variable: Annotated[
        str | None, Option('Environment variable that holds the key. "" sends none.', "NAME", panel=_SERVED)
    ] = None
    extra_body: Annotated[
        Mapping[str, object],
        Option("Fields to add to each request; null removes one.", "JSON", panel=_SERVED, parse=_json_object),
    ] = field(default_factory=dict, repr=False)
    revision: Annotated[
        str | None,
        Option("Your name for the served weights. It lets a run reuse another's replies.", panel=_SERVED),
    ] = None
    stream: Annotated[bool, Option("Have an openai: model stream its replies.", panel=_SERVED)] = False
    starts_in_reasoning: Annotated[
        bool, Option("The server's template opens the reasoning, so replies only close it.", panel=_SERVED)
    ] = False
    limits: Annotated[Limits, Group(panel=_SERVED)] = Limits()
    adapter: Annotated[File | None, Option("A LoRA adapter's folder.", "DIR", panel=_LOCAL)] = None
    batch_size: Annotated[int, Option("Prompts in a batch.", panel=_LOCAL, least=1)] = 32
    device: Device = None
    dtype: Annotated[str, Option("float32, bfloat16, float16 or auto.", "TYPE", panel=_LOCAL)] = "auto"
    plain_dialogue: Annotated[
        bool, Option("Ignore the chat template, as for a base model.", panel=_LOCAL)
    ] = False
    trust: Trust = False
    only_for: str | None = None
    """The one service, such as "openai", that the address, the key and the extra fields are meant for."""

    def __post_init__(self) -> None:
        check_options(self)
        if self.base_url is not None:  # An empty one is an unset shell variable, and must not mean OpenAI.
            check_url(self.base_url, "--base-url")

    @property
    def opening(self) -> str:
        """What stands before each reply, unseen."""
        return "<think>" if self.starts_in_reasoning else ""


Connection: TypeAlias = Annotated[ModelOptions, Group(stored=False)]


def any_is_local(*sources: ModelSource | Iterable[ModelSource] | None) -> bool:
    """Whether one of these models or judges is a chat model that is loaded here, and so can use workers."""
    for source in sources:
        if isinstance(source, Mapping | list | tuple):
            if any_is_local(*(source.values() if isinstance(source, Mapping) else source)):
                return True
        elif (
            isinstance(source, str | PathLike)
            and source not in BUILT_IN_JUDGES
            and kind_of(source) == "local"
        ):
            return True
    return False


def kind_of(source: ModelSource) -> str:
    """Return a scheme such as "openai", or "local", or "opened" for what is a chat model already."""
    if not isinstance(source, str | PathLike) and hasattr(source, "complete"):
        return "opened"
    if callable(source):
        return "python"
    scheme, colon, _ = str(source).partition(":")
    return scheme if colon and scheme in SCHEMES else "local"


def read_by(source: ModelSource, only_for: str | None = None) -> frozenset[str]:
    """Return the names of the options that have an effect on a model."""
    kind = kind_of(source)
    return _READS[kind] if only_for in (None, kind) else _READS[kind] - ADDRESS


def given(options: ModelOptions) -> list[str]:
    """Return the names of the options that differ from their defaults."""
    defaults = _flat(ModelOptions())
    return [name for name, value in _flat(options).items() if value != defaults[name]]


def keeping(options: ModelOptions, names: Collection[str]) -> ModelOptions:
    """Return the options with all but these at their defaults."""
    kept = {name: value for name, value in _flat(options).items() if name in names}
    limits = Limits(backoff=options.limits.backoff, **{name: kept.pop(name) for name in NETWORK & set(kept)})
    return ModelOptions(limits=limits, only_for=options.only_for, **kept)


def suited(options: ModelOptions, source: ModelSource) -> ModelOptions:
    """Return the part of a command's options that one of its models reads."""
    return keeping(options, read_by(source, options.only_for))


def beside(options: ModelOptions) -> ModelOptions:
    """Return the options for judges and further models, without what describes the main one."""
    return replace(
        options, revision=None, adapter=None, plain_dialogue=False, stream=False, starts_in_reasoning=False
    )


def require_effect(options: ModelOptions, read: Collection[str]) -> None:
    """Refuse the first option that was given and is not among those that something reads."""
    for name in (name for name in given(options) if name not in read):
        flag = "--trust-model" if name == "trust" else f"--{name.replace('_', '-')}"
        readers = [kind for kind, names in _READS.items() if name in names]
        kinds = "local" if readers == ["local"] else " or ".join(f"{kind}:" for kind in readers)
        whose = "the main model, if that is" if name in ONE_MODEL else "a model or judge that is"
        mend = "Write the model as openai:NAME to ask that server" if name == "base_url" else "Leave it out"
        raise InputError(flag, "", f"it would have no effect here. It is for {whose} {kinds}", mend)


def _flat(options: ModelOptions) -> dict[str, Any]:
    own = {f.name: getattr(options, f.name) for f in fields(options) if f.name not in ("limits", "only_for")}
    return own | {name: value for name, value in asdict(options.limits).items() if name in NETWORK}
