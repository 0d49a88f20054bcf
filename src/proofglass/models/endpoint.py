"""The user's own application as a chat model: an HTTP endpoint that a file describes."""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from proofglass.core.errors import InputError
from proofglass.core.secrets import concealed, expanded, fingerprint
from proofglass.models.addresses import check_url
from proofglass.models.chat import BLIND, Json, Message, Reply, Request, dialogue, digest
from proofglass.models.endpoint_file import SLOT, Exchange, read_endpoint
from proofglass.models.endpoint_reply import events_of, find, read_reply
from proofglass.models.options import ModelOptions
from proofglass.models.served import HttpModel, readable
from proofglass.models.streams import Event
from proofglass.models.transport import Answer, CallError, Transport

_NO_PREFILL = Reply(status="error", error="an application that keeps sessions takes no prefill")


@dataclass(slots=True)
class _Conversation:
    """What no two conversations share. The id is random, so that no run walks into the session of another."""

    uuid: str = field(default_factory=lambda: str(uuid4()))
    session: Json = None
    cookies: httpx.Cookies = field(default_factory=httpx.Cookies)


class EndpointModel(HttpModel):
    """Sends what a TOML file describes, and finds the reply by its paths."""

    key_hint = "Check the headers in the endpoint's file, and the variables that they name"

    def __init__(self, path: str, options: ModelOptions) -> None:
        self._path, self.spec = path, read_endpoint(path)
        spec, self.name = self.spec, f"endpoint:{Path(path).name}"
        self.limits, self.opening = options.limits, options.opening
        # Variables are filled in before the slots, so that a prompt can never ask for one.
        self._turn = _with_variables(spec, path)
        self._opener = _with_variables(spec.session, path) if spec.session and spec.session.url else None
        self._headers = _headers(spec.headers, path)
        self.takes_system = spec.takes_system or spec.system == "prompt"
        self._id_paths = spec.session.id if spec.session else []
        self._sessions: set[str] = set()
        self._systems: set[str] = set()
        self._lock = threading.Lock()
        self.shown_url, self.transport = concealed(spec.url.rstrip("/")), Transport(self.limits)
        layout = digest(fingerprint(spec.model_dump(exclude={"url", "headers"}, exclude_defaults=True)))
        self.identity = {"name": self.name, "url": self.shown_url, "layout": layout[:16]}
        if spec.headers or self.shown_url != self._turn.url:
            self.identity["sent"] = digest(fingerprint([spec.url, spec.headers]))[:16]
        if spec.remembers:
            self.identity["sessions"] = "kept"

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        self.require_place_for({request.system for request in requests})
        return super().complete(requests)

    def require_place_for(self, systems: set[str]) -> None:
        """Refuse system prompts that have no slot, unless the file says what is to become of them."""
        self._systems |= systems
        if any(systems) and not (self.spec.takes_system or self.spec.system):
            mend = (
                'Give it the slot {{system}}. Or put system = "omit" at the top of the file if the application has '
                'its own, or system = "prompt" to send it at the start of the user\'s message'
            )
            raise InputError(self._path, "", "there is a system prompt to send, and no place for it", mend)
        if self.spec.system == "omit" and len(self._systems) > 1:
            problem = "this audit varies the system prompt, so without it the arms would be alike"
            raise InputError(self._path, "system", problem, 'Use the slot {{system}}, or system = "prompt"')

    def _send(self, request: Request) -> Reply:
        if request.has_images or (request.prefill and self.spec.remembers):
            return BLIND if request.has_images else _NO_PREFILL
        replies: list[Reply] = []
        # A turn that is sent twice would be in the session twice, so a retry starts the conversation anew.
        reply = self._attempts(lambda: self._converse(request, replies))
        return replace(reply, earlier=tuple(replies), changes=tuple(self._changes(request)))

    def _converse(self, request: Request, earlier: list[Reply]) -> Reply:
        """Return the last reply, and add those before it to `earlier`, whichever attempt they are from."""
        conversation = _Conversation()
        if not self._id_paths:
            conversation.session = conversation.uuid
        if self._opener:
            opened = self._exchange(self._opener, {}, conversation)
            if self._id_paths:
                self._join(conversation, [Event("", opened.json())], is_needed=True)
        *first, last = self._values(request)
        for values in first:
            reply = self._say(values, conversation, "", is_last=False)
            if reply.status == "error":
                return reply
            earlier.append(reply)
        return self._say(last, conversation, request.prefill, is_last=True)

    def _say(self, values: Mapping[str, Json], own: _Conversation, prefill: str, *, is_last: bool) -> Reply:
        answer, layout = self._exchange(self._turn, values, own), self.spec.reply
        events = events_of(answer, layout)
        reply = readable(
            answer, lambda: read_reply(events, layout, self.opening + prefill, broken=answer.broken)
        )
        if own.session is None and reply.status != "error":
            self._join(own, events, is_needed=not is_last)
        return reply

    def _join(self, conversation: _Conversation, events: Sequence[Event], *, is_needed: bool) -> None:
        """Take the id that the application gave a new conversation."""
        conversation.session = next(filter(None, find(events, self._id_paths)), None)
        if conversation.session is None:
            if is_needed:
                raise CallError(f"the answer has no session id at {self._id_paths[0]}", status=200)
            return
        with self._lock:
            if str(conversation.session) in self._sessions:
                problem = "the application put two conversations into one session"
                raise InputError(self._path, "session.id", problem, "Send {{uuid}} as the user's id")
            self._sessions.add(str(conversation.session))

    def _exchange(self, call: Exchange, values: Mapping[str, Json], own: _Conversation) -> Answer:
        values = {**values, "session": own.session, "uuid": own.uuid}
        return self.transport.once(
            SLOT.sub(lambda slot: quote(_as_text(values[slot[1]]), safe="", errors="replace"), call.url),
            method=call.method or ("POST" if call.body is not None or call is self._opener else "GET"),
            body=_fill(call.body, values),
            params={name: _as_text(value) for name, value in _fill(call.query, values).items()},
            headers={name: _as_text(value) for name, value in _fill(self._headers, values).items()},
            cookies=own.cookies,
            partial=self.spec.reply.format != "json" and call is self._turn,
        )

    def _values(self, request: Request) -> list[dict[str, Json]]:
        """Return the slots' values for each call that a request takes."""
        spec, spoken = self.spec, [message for message in request.messages if message.role != "system"]
        opening = [Message("system", request.system)] if request.system and spec.system == "prompt" else []
        said = [message.content for message in spoken if message.role == "user"]
        if spec.remembers or spec.takes_history:
            prompts = said if spec.remembers else said[-1:]
            prompts[0] = "\n\n".join([*(message.content for message in opening), prompts[0]])
        elif len(said) == len(spoken):
            prompts = ["\n\n".join(message.content for message in (*opening, *spoken))]
        else:
            prompts = [dialogue([*opening, *spoken])]
        values = request.record() | {
            "system": request.system,
            "messages": list(map(self._written, request.messages)),
            "history": list(map(self._written, spoken[: -2 if request.prefill else -1])),
        }
        return [values | {"prompt": prompt} for prompt in prompts]

    def _written(self, message: Message) -> Json:
        if message.role not in self.spec.turns:
            return message.record()
        return _fill(self.spec.turns[message.role], {"content": message.content, "uuid": str(uuid4())})

    def _changes(self, request: Request) -> Iterator[str]:
        if request.system and self.spec.system == "omit":
            yield "the system prompt was left out"
        if any(message.role == "assistant" for message in request.messages[:-1]):
            if self.spec.remembers:
                yield "the assistant's earlier turns were left out"
            elif not self.spec.takes_history:
                yield "a conversation was sent as one message"
        if request.prefill and self.spec.takes_history and "messages" not in self.spec.slots:
            yield "the prefill was left out"


def _with_variables(call: Exchange, path: str) -> Exchange:
    check_url(call.url, path)
    query, body = expanded(call.query, path, "[query]"), expanded(call.body, path, "[body]")
    return Exchange(url=expanded(call.url, path), method=call.method, query=query, body=body)


def _headers(written: dict[str, str], path: str) -> dict[str, str]:
    headers = {name: value.strip() for name, value in expanded(written, path, "[headers]").items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[ -~]*", value):
            problem = f"{name} holds characters that no header may have"
            raise InputError(path, "[headers]", problem, "Write it, or set its variable, again")
    return headers


def _fill(template: Any, values: Mapping[str, Json]) -> Any:
    """Fill slots in the parsed body and in one pass, so that a prompt can add neither fields nor slots.

    A field for a session that has no id yet is left out.
    """
    if isinstance(template, dict):
        filled = {name: _fill(value, values) for name, value in template.items()}
        return {name: value for name, value in filled.items() if value is not None}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    whole = SLOT.fullmatch(template)
    return values[whole[1]] if whole else SLOT.sub(lambda slot: _as_text(values[slot[1]]), template)


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
