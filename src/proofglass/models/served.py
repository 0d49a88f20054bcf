"""What every model outside this process shares: a limit on calls in flight, and errors as replies."""

import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from proofglass.core.errors import InputError
from proofglass.models import signals
from proofglass.models.chat import ChatModel, Reply, Request, storable
from proofglass.models.options import Limits
from proofglass.models.transport import Answer, CallError, Transport, excerpt

T = TypeVar("T")
R = TypeVar("R")


def concurrently(work: Callable[[T], R], items: Sequence[T], limit: int) -> Iterator[tuple[int, R]]:
    """Yield each item's position and result as it finishes, with at most `limit` started and not yet taken.

    A new item starts only once the consumer has dealt with a result, so a kill loses `limit` results at most.
    When an item raises, those in flight are still delivered, and then the exception is raised.
    """
    todo: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    done: queue.SimpleQueue[tuple[int, R] | BaseException] = queue.SimpleQueue()

    def worker() -> None:
        while (index := todo.get()) is not None:
            try:
                done.put((index, work(items[index])))
            except BaseException as error:
                done.put(error)

    workers = started = flying = min(limit, len(items))
    for index in range(workers):
        todo.put(index)
        # Daemon threads let Ctrl-C end the program while a server hangs; an executor would wait for it.
        threading.Thread(target=worker, daemon=True).start()
    failure: BaseException | None = None
    try:
        while flying:
            outcome = done.get()
            flying -= 1
            if isinstance(outcome, BaseException):
                failure = failure or outcome
            else:
                yield outcome
            if failure is None and started < len(items):
                todo.put(started)
                started, flying = started + 1, flying + 1
    finally:
        for _ in range(workers):
            todo.put(None)
    if failure:
        raise failure


def readable(answer: Answer, read: Callable[[], Reply]) -> Reply:
    """Return what `read` makes of an answer, or an error if the answer is not of the form that it expects."""
    try:
        return read()
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        problem = excerpt(f"unreadable answer ({type(error).__name__}: {error}): {answer.text}", 300)
        return Reply(status="error", error=problem, transient=True)


class HttpModel(ChatModel):
    """A model behind an address. A subclass sends the request and reads the answer."""

    shown_url: str
    """The address without keys, for files and messages."""
    limits: Limits
    transport: Transport
    key_hint: str
    opening: str
    """What the server has written before each reply."""
    _answered = False

    def complete(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        return concurrently(lambda request: storable(self._send(request)), requests, self.limits.concurrency)

    def close(self) -> None:
        self.transport.close()

    @abstractmethod
    def _send(self, request: Request) -> Reply:
        """Return the reply to one request."""

    def _attempts(self, exchange: Callable[[], Reply]) -> Reply:
        try:
            reply, attempts = self.transport.retrying(exchange)
        except CallError as error:
            return self._failure(error)
        self._answered = True
        return replace(reply, attempts=attempts)

    def _failure(self, error: CallError) -> Reply:
        problem = str(error)
        if error.status == 400 and signals.FILTERED.search(problem):
            return Reply(status="filtered", error=problem, attempts=error.attempts)
        # These would fail every request alike, so they stop the run instead of filling it with errors.
        said = signals.quoted(problem)
        is_bad_key = error.status == 400 and signals.BAD_KEY.search(problem)
        if error.status == 401 or is_bad_key or (error.status == 403 and not self._answered):
            raise signals.TurnedAway(
                self.shown_url, "", f"the server refused the key ({said})", self.key_hint
            )
        if error.status == 402 or (error.status >= 400 and signals.NO_CREDIT.search(problem)):
            raise signals.TurnedAway(
                self.shown_url, "", f"the account has no credit left ({said})", "Add credit"
            )
        if (error.status in (404, 405) or 300 <= error.status < 400) and not self._answered:
            mend = "Check the model's name and the address, which for OpenAI-style servers ends in /v1"
            raise InputError(self.shown_url, "", f"the server has no such model or path ({said})", mend)
        return Reply(status="error", error=problem, transient=error.transient, attempts=error.attempts)
