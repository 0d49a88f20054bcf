"""The page's web application. Every address starts with a rater's secret token."""

import hashlib
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from importlib import resources
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from proofglass.core.errors import InputError
from proofglass.labelling.form import Form, Item
from proofglass.labelling.store import AlreadyAnswered, ItemChanged, Store

_FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
_POLICY = "Content-Security-Policy"
_HEADERS = {
    _POLICY: "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self' data:",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
# An SVG file that is opened in a tab of its own is a document, whose scripts must not run.
_PICTURE_HEADERS = _HEADERS | {
    _POLICY: "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; sandbox"
}
_MOST_BYTES = 100_000


class _Skip(BaseModel):
    item: str
    content: str


class _Answer(_Skip):
    question: str
    rating: str
    replaces: str | None = None


@dataclass(frozen=True)
class _Desk:
    """A rater, and their items in their order, under the names that the browser knows."""

    rater: str
    items: dict[str, Item]


class Site:
    def __init__(
        self, form: Form, work: Mapping[str, Sequence[Item]], tokens: Mapping[str, str], store: Store
    ) -> None:
        self._form, self._store, self._desks = form, store, dict[str, _Desk]()
        for rater, token in tokens.items():
            # Each rater has their own lasting order, so that tiredness does not fall on the same items for all.
            own = work[rater]
            items = own if form.in_order else random.Random(rater).sample(own, len(own))
            self._desks[token] = _Desk(rater, {self._name(item, token): item for item in items})

    def application(self) -> Starlette:
        routes = [
            Route("/{token}", self._add_slash),
            Route("/{token}/state", self._state),
            Route("/{token}/image/{content}", self._picture),
            Route("/{token}/answer", self._answer, methods=["POST"]),
            Route("/{token}/skip", self._skip, methods=["POST"]),
            Route("/{token}/{file:path}", self._file),
        ]
        handlers: dict[Any, Callable[[Request, Exception], Response]] = {
            HTTPStatus.NOT_FOUND: _not_found,
            ValidationError: _malformed,
            ItemChanged: _changed,
            InputError: _unavailable,
        }
        return Starlette(routes=routes, exception_handlers=handlers, max_body_size=_MOST_BYTES)

    def _name(self, item: Item, token: str) -> str:
        return hashlib.sha256(f"{token}{item.id}".encode()).hexdigest() if self._form.blind else item.id

    def _desk(self, request: Request) -> _Desk:
        if (desk := self._desks.get(request.path_params["token"])) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        return desk

    def _add_slash(self, request: Request) -> Response:
        self._desk(request)
        # The address is relative, so that it holds behind a proxy too.
        return RedirectResponse(f"{request.path_params['token']}/", headers=_HEADERS)

    def _file(self, request: Request) -> Response:
        self._desk(request)
        if request.path_params["file"] not in _FILES:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        name, media_type = _FILES[request.path_params["file"]]
        return Response(_read(name), headers=_HEADERS, media_type=media_type)

    def _state(self, request: Request) -> Response:
        desk = self._desk(request)
        answers = self._answers(desk)
        items = [
            {
                "id": name,
                "content": item.content,
                "text": item.text,
                "passages": list(map(asdict, item.passages)),
                "image": item.picture and f"image/{item.content}",
                "answers": answers.get(name, {}),
            }
            for name, item in desk.items.items()
        ]
        form = {**asdict(self._form), "scale": self._form.scales, "keys": self._form.keys}
        return JSONResponse({**form, "items": items}, headers=_HEADERS)

    def _picture(self, request: Request) -> Response:
        items, content = self._desk(request).items.values(), request.path_params["content"]
        if (picture := next((item.picture for item in items if item.content == content), None)) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        if (data := picture.read()) is None:
            raise ItemChanged
        return Response(data, headers=_PICTURE_HEADERS, media_type=picture.media_type)

    async def _answer(self, request: Request) -> Response:
        desk, given = self._desk(request), _Answer.model_validate_json(await request.body())
        scales = dict(zip(self._form.questions, self._form.scales, strict=True))
        if given.rating not in scales.get(given.question, ()):
            raise HTTPException(HTTPStatus.BAD_REQUEST)
        answer = (desk.rater, _current(desk, given).id, given.question, given.rating, given.replaces)
        try:
            await run_in_threadpool(self._store.save, *answer)
        except AlreadyAnswered:
            return await self._standing(desk, HTTPStatus.CONFLICT)
        return await self._standing(desk, HTTPStatus.OK)

    async def _skip(self, request: Request) -> Response:
        desk, given = self._desk(request), _Skip.model_validate_json(await request.body())
        await run_in_threadpool(self._store.skip, desk.rater, _current(desk, given).id, self._form.questions)
        return await self._standing(desk, HTTPStatus.OK)

    async def _standing(self, desk: _Desk, status: HTTPStatus) -> Response:
        """Every reply has all the rater's answers, so that a page learns of those given in another tab."""
        return JSONResponse({"answers": await run_in_threadpool(self._answers, desk)}, status, _HEADERS)

    def _answers(self, desk: _Desk) -> dict[str, dict[int, str | None]]:
        """Return, for each item that has any, the answers under the places of their questions."""
        names, answers = (
            {item.id: name for name, item in desk.items.items()},
            dict[str, dict[int, str | None]](),
        )
        for (id, question), rating in self._store.answers(desk.rater).items():
            if id in names:
                answers.setdefault(names[id], {})[self._form.questions.index(question)] = rating
        return answers


def _current(desk: _Desk, given: _Skip) -> Item:
    """A page that was loaded before a restart may still show what this id stood for then."""
    item = desk.items.get(given.item)
    if item is None or item.content != given.content:
        raise ItemChanged
    return item


def _read(name: str) -> bytes:
    return resources.files(__package__).joinpath("page", name).read_bytes()


def _not_found(request: Request, error: Exception) -> Response:
    return Response(_read("unknown.html"), HTTPStatus.NOT_FOUND, _HEADERS, "text/html")


def _malformed(request: Request, error: Exception) -> Response:
    return JSONResponse({}, HTTPStatus.BAD_REQUEST, _HEADERS)


def _changed(request: Request, error: Exception) -> Response:
    return JSONResponse({}, HTTPStatus.GONE, _HEADERS)


def _unavailable(request: Request, error: Exception) -> Response:
    """Only the study's owner can mend the database, so they are told why."""
    print(error, file=sys.stderr)
    return JSONResponse({}, HTTPStatus.SERVICE_UNAVAILABLE, _HEADERS)
