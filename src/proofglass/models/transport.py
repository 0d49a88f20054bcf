"""HTTP with a deadline, retries and secrets kept out of every message."""

import json
import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar

import httpx

from proofglass.core.errors import InputError
from proofglass.core.secrets import remember, without_echoes, without_secrets
from proofglass.models.chat import Json
from proofglass.models.options import Limits

T = TypeVar("T")

MAX_BODY_BYTES = 16 * 2**20
LONGEST_WAIT = 120.0
"""A server that asks for a longer pause than this many seconds is left for a later run."""


class CallError(Exception):
    """A request that gave no usable answer. `status` is 0 when no HTTP reply arrived."""

    def __init__(self, problem: str, *, status: int = 0, transient: bool = True, wait: float | None = None):
        super().__init__(problem)
        self.status, self.transient, self.wait = status, transient, wait
        self.attempts = 1


@dataclass(frozen=True, slots=True)
class Answer:
    """The body of a successful reply."""

    text: str
    media_type: str
    broken: bool = False
    """The connection failed after this much of a stream."""

    @property
    def is_events(self) -> bool:
        return self.media_type == "text/event-stream"

    def json(self) -> Any:
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            raise CallError(excerpt(f"the reply is not JSON: {self.text}", 150), status=200) from None


class Transport:
    """An HTTP client that many threads can share. It keeps no cookies, which would tie conversations together."""

    def __init__(self, limits: Limits, *, headers: Mapping[str, str] | None = None) -> None:
        self._limits = limits
        self._headers = dict(headers or {})
        self._client = self._connect()

    def json(
        self, url: str, *, body: Json = None, params: Mapping[str, Any] | None = None
    ) -> tuple[Any, int]:
        """POST `body`, or GET without one. Return the answer and its attempts, or raise `CallError`."""
        method = "GET" if body is None else "POST"
        return self.retrying(lambda: _cleaned(self.once(url, method=method, body=body, params=params).json()))

    def retrying(self, work: Callable[[], T]) -> tuple[T, int]:
        """Return the work's result and its attempts. It is tried again after a `CallError` that may pass."""
        attempt = 0
        while True:
            attempt += 1
            try:
                return work(), attempt
            except CallError as error:
                error.attempts = attempt
                pause = self._limits.backoff * 2 ** min(attempt - 1, 5) * random.uniform(0.75, 1)
                pause = pause if error.wait is None else error.wait
                if not error.transient or attempt > self._limits.retries or pause > LONGEST_WAIT:
                    raise
                time.sleep(pause)

    def once(
        self,
        url: str,
        *,
        method: str = "POST",
        body: Json = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        cookies: httpx.Cookies | None = None,
        partial: bool = False,
    ) -> Answer:
        """Make one attempt. With `partial`, a stream that breaks off is returned as far as it came."""
        sent = httpx.Headers({} if body is None else {"content-type": "application/json"})
        sent.update(headers)
        data, broken = bytearray(), False
        try:
            address = httpx.URL(url).copy_merge_params(params) if params else url
            content = None if body is None else json.dumps(body)
            request = self._client.build_request(method, address, content=content, headers=sent)
            if cookies:  # They go beside a cookie that the user's own header holds.
                own = request.headers.pop("cookie", "")
                cookies.set_cookie_header(request)
                request.headers["cookie"] = "; ".join(filter(None, [own, request.headers.get("cookie")]))
            deadline = time.monotonic() + self._limits.timeout
            with closing(self._client.send(request, stream=True)) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if time.monotonic() > deadline:  # httpx times each read, so a trickle would never end.
                        raise httpx.ReadTimeout("the reply took too long")
                    if len(data) > MAX_BODY_BYTES:
                        raise CallError("the reply is larger than 16 MB", transient=False)
        except httpx.HTTPError as error:
            if not (broken := partial and bool(data)):
                raise CallError(without_secrets(f"{type(error).__name__}: {error}")) from None
        except (httpx.InvalidURL, UnicodeError) as error:
            raise CallError(f"the request cannot be sent ({type(error).__name__})", transient=False) from None
        text = data.decode("utf-8-sig", errors="replace")
        if not response.is_success:
            raise CallError(
                excerpt(f"HTTP {response.status_code}: {text}", 410),
                status=response.status_code,
                transient=_worth_retrying(response, text),
                wait=_named_pause(response.headers),
            )
        if cookies is not None:
            cookies.extract_cookies(response)
        return Answer(
            text, response.headers.get("content-type", "").partition(";")[0].strip().lower(), broken
        )

    def close(self) -> None:
        self._client.close()
        self._client = self._connect()

    def _connect(self) -> httpx.Client:
        # Redirects stay off: following one could hand the key to another host.
        pool = httpx.Limits(max_connections=None, max_keepalive_connections=self._limits.concurrency)
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        return httpx.Client(
            headers=self._headers, cookies=no_cookies, timeout=self._limits.timeout, limits=pool
        )


def excerpt(message: str, length: int) -> str:
    """Keys go before the cut, which could otherwise leave a part that is no longer known for one."""
    return " ".join(without_secrets(message[:100_000]).split())[:length]


def _cleaned(answer: object) -> object:
    if isinstance(answer, dict):
        return {without_echoes(name): _cleaned(value) for name, value in answer.items()}
    if isinstance(answer, list):
        return list(map(_cleaned, answer))
    return without_echoes(answer) if isinstance(answer, str) else answer


def with_path(url: str, path: str, *, instead_of: str = "") -> str:
    """Return the address ending in a path, which it may have already, and keep its query."""
    start, mark, query = url.partition("?")
    return start.rstrip("/").removesuffix(path).removesuffix(instead_of) + path + mark + query


def read_secret(variable: str) -> str:
    """Return a key from the environment, or an empty string."""
    secret = os.environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"${variable}", "", "it holds characters that no key has", "Set it again")
    remember(secret)
    return secret


def _worth_retrying(response: httpx.Response, text: str) -> bool:
    """Both OpenAI and Anthropic retry 408, 409, 429 and 5xx, and let `x-should-retry` overrule that."""
    if (told := response.headers.get("x-should-retry")) in ("true", "false"):
        return told == "true"
    if "insufficient_quota" in text:  # A 429 that means "pay", where waiting does not help.
        return False
    return response.status_code in (408, 409, 429) or response.status_code >= 500


def _named_pause(headers: httpx.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * unit)
        except (KeyError, ValueError):
            continue
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
