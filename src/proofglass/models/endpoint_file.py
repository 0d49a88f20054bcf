"""The file that describes an application: what is sent to it, and where its answer keeps each part."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from proofglass.core.errors import InputError
from proofglass.core.text import Model, parse_model, read_toml

SLOT = re.compile(r"\{\{(\w+)\}\}")
_OF_A_SESSION = {"session", "uuid"}
_SLOTS = {"messages", "history", "prompt", "system", "max_tokens", "temperature", "seed", *_OF_A_SESSION}

Paths = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Layout(_Table):
    format: Literal["json", "events", "lines", "text"] = "json"
    text: Paths = []
    reasoning: Paths | None = None
    tool_calls: Paths | None = None
    sources: Paths | None = None
    """Without paths, these three are looked for under their usual names."""
    source: dict[Literal["id", "title", "text"], str] = {}
    error: Paths = ["error", "error:", "RUN_ERROR:", "abort:"]
    apologies: list[str] = []
    finish: Paths = []
    ok: list[str | bool] = []
    cut_off: list[str | bool] = ["length", "max_tokens"]
    filtered: list[str | bool] = ["content_filter", "content-filter"]
    cumulative: bool = False
    end: Paths = ["end:", "done:", "finish:", "message_end:", "message_stop:", "RUN_FINISHED:", "done"]

    @property
    def is_streamed(self) -> bool:
        return self.format in ("events", "lines")


class Exchange(_Table):
    url: str = ""
    method: Literal["GET", "POST", "PUT"] | None = None
    query: dict[str, str | int | float | bool] = {}
    body: dict[str, Any] | None = None

    @property
    def slots(self) -> set[str]:
        return set(SLOT.findall(repr([self.url, self.query, self.body])))


class Session(Exchange):
    """With a `url`, a call to it opens each session."""

    id: Paths = []


class Endpoint(Exchange):
    url: str
    system: Literal["prompt", "omit"] | None = None
    headers: dict[str, str] = {}
    turns: dict[Literal["system", "user", "assistant"], Any] = {}
    session: Session | None = None
    reply: Layout

    @property
    def slots(self) -> set[str]:
        return super().slots | set(SLOT.findall(repr(self.headers)))

    @property
    def takes_history(self) -> bool:
        return bool(self.slots & {"messages", "history"})

    @property
    def takes_system(self) -> bool:
        return bool(self.slots & {"messages", "system"})

    @property
    def remembers(self) -> bool:
        """The application keeps the conversation, so it is sent one turn at a time."""
        return (self.session is not None or "session" in self.slots) and not self.takes_history


def read_endpoint(path: str) -> Endpoint:
    spec = read_private_file(Endpoint, path)
    for place, problem, mend in _faults(spec):
        raise InputError(path, place, problem, mend)
    return spec


def read_private_file(model_type: type[Model], path: str) -> Model:
    """Read a TOML file that may hold keys, so that no message quotes one of its values."""
    try:
        return parse_model(model_type, read_toml(path), path)
    except InputError as error:
        source, place, problem, mend = error.args
        raise InputError(source, place, problem.partition(", but it is")[0], mend) from None


def _faults(spec: Endpoint) -> list[tuple[str, str, str]]:
    reply, session, faults = spec.reply, spec.session or Session(), []
    if spec.slots - _SLOTS or not spec.slots & {"messages", "prompt"}:
        mend = f"Use {{{{prompt}}}} or {{{{messages}}}}, and no slot but {', '.join(sorted(_SLOTS))}"
        faults.append(("[body]", f"its slots are {sorted(spec.slots)}", mend))
    if set(SLOT.findall(repr(spec.headers))) - _OF_A_SESSION or session.slots - _OF_A_SESSION:
        faults.append(
            ("[headers] and [session]", "they take no slot but session and uuid", "Move it to [body]")
        )
    if any(SLOT.search(re.split(r"(?<!/)[/?](?!/)", call.url)[0]) for call in (spec, session)):
        faults.append(("url", "a slot would choose the server", "Keep slots to the path and the query"))
    if spec.system and spec.takes_system:
        faults.append(("system", "a slot already sends the system prompt", "Remove one of the two"))
    if spec.turns and not spec.takes_history:
        faults.append(("[turns]", "no slot sends them", "Use {{messages}} or {{history}}"))
    for role, turn in spec.turns.items():
        if set(SLOT.findall(repr(turn))) - {"uuid"} != {"content"}:
            faults.append(
                (f"turns.{role}", "its slots are wrong", "Use {{content}}, and no other but {{uuid}}")
            )
    if session.id and "session" not in spec.slots:
        faults.append(("session.id", "it would never be sent back", "Put {{session}} where it belongs"))
    if not session.url and session.model_fields_set - {"id"}:
        faults.append(("[session]", "it describes a call and no address", "Add its url"))
    if bool(reply.text) == (reply.format == "text"):
        mend = 'Give text = "PATH", or else format = "text" if the answer is nothing but its text'
        faults.append(("[reply]", "it does not say where the text is, or says so twice", mend))
    if not reply.is_streamed and reply.model_fields_set & {"cumulative", "end"}:
        faults.append(("[reply]", "cumulative and end describe a stream", 'Add format = "events" or "lines"'))
    return faults
