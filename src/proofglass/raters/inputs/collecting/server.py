"""`raters collect`: a small rating page, with a private link for each rater."""

import contextlib
import hashlib
import json
import random
import sys
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from pathlib import Path

from proofglass.core.errors import InputError, printable
from proofglass.core.files import sha256
from proofglass.core.tables import Table, TableSource, read_table
from proofglass.models import Image
from proofglass.raters.inputs.content import images_of, texts_of
from proofglass.raters.inputs.database import SUFFIXES, Store

_ASSETS = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; img-src 'self' data:",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class Collection(ThreadingHTTPServer):
    """Call `serve_forever`. `links` has each rater's address."""

    def __init__(
        self,
        address: tuple[str, int],
        items: Table,
        work: dict[str, list[int]],
        form: dict[str, list[str]],
        warning: str,
        database: Path,
    ) -> None:
        self.ids, self.texts, self.images = (
            [id.strip() for id in items.texts("item")],
            texts_of(items),
            images_of(items, range(len(items))),
        )
        for row in (row for row in range(len(items)) if not (self.texts[row] or self.images[row])):
            raise items.error(
                row, None, "this item has nothing to show", "Give it a text, a prompt or an image"
            )
        self.image_hashes = [sha256(path) if path else "" for path in self.images]
        shown = (json.dumps(parts).encode() for parts in zip(self.texts, self.image_hashes, strict=True))
        contents = {id: hashlib.sha256(own).hexdigest() for id, own in zip(self.ids, shown, strict=True)}
        self.work, self.form, self.warning, self.database = work, form, warning, database
        self.store = Store(database, contents)
        self.raters = {token: rater for rater, token in self.store.enrol(form, list(work)).items()}
        super().__init__(address, _Handler)
        self.links = {
            rater: f"http://{address[0]}:{self.server_port}/{token}/" for token, rater in self.raters.items()
        }

    def announce_and_serve(self) -> None:
        """Print each rater's link, and serve until interrupted."""
        with self, contextlib.suppress(KeyboardInterrupt):
            if count := self.store.adopted:
                note = f"{count:,} items with an earlier release's answers are now bound to these texts and images."
                print(note, file=sys.stderr)
            print("\n".join(f"{printable(name)}\t{link}" for name, link in self.links.items()), flush=True)
            self.serve_forever()

    def service_actions(self) -> None:
        with contextlib.suppress(
            InputError
        ):  # The answers are safe in the log, and the next turn tries again.
            self.store.catch_up()

    def server_close(self) -> None:
        super().server_close()
        self.service_actions()


def open_collection(
    items: TableSource,
    database: Path,
    raters: Sequence[str],
    assignment: TableSource | None,
    *,
    questions: Sequence[str],
    scale: Sequence[str],
    warning: str,
    address: tuple[str, int],
) -> Collection:
    if bool(raters) == (assignment is not None):
        raise InputError("--rater and --assignment", "", "one of them says who rates", "Give exactly one")
    if database.suffix not in SUFFIXES:
        raise InputError(
            database, "", "the other commands know a collection by its name", "End it in .sqlite"
        )
    if not (2 <= len(set(scale)) == len(scale) <= 9 and 1 <= len(set(questions)) == len(questions)):
        raise InputError(
            "--scale and --question", "", "each must be listed once", "Give a question, and 2 to 9 ratings"
        )
    table, row_of = read_table(items, name="the items", expect=["item"]), dict[str, int]()
    for row, id in enumerate(table.texts("item")):
        if row_of.setdefault(id.strip(), row) != row:
            raise table.error(row, "item", "this id is used twice", "Give each item its own")
    work = {rater: list(row_of.values()) for rater in raters}
    if assignment is not None:
        given = read_table(assignment, name="the assignment", expect=["rater", "item"])
        for row, (rater, id) in enumerate(zip(given.texts("rater"), given.texts("item"), strict=True)):
            if id.strip() not in row_of:
                raise given.error(row, "item", f"{table.name} has no such item", "Use its ids")
            work.setdefault(rater.strip(), []).append(row_of[id.strip()])
    # Each rater has their own lasting order, so that tiredness does not fall on the same items for everyone.
    work = {
        rater: random.Random(rater).sample(sorted(set(rows)), len(set(rows))) for rater, rows in work.items()
    }
    form = {"questions": list(questions), "scale": list(scale)}
    return Collection(address, table, work, form, warning, database)


class _Handler(BaseHTTPRequestHandler):
    server: Collection
    timeout = 30

    def do_GET(self) -> None:
        server, (rater, name) = self.server, self._route()
        if rater is None:
            return self._send(HTTPStatus.NOT_FOUND)
        if name in _ASSETS:
            file, kind = _ASSETS[name]
            return self._send(
                HTTPStatus.OK,
                resources.files(__package__).joinpath(file).read_bytes(),
                f"{kind}; charset=utf-8",
            )
        rows = server.work[rater]
        if name == "state":
            saved, questions = server.store.answers(rater), server.form["questions"]
            items = [
                {
                    "id": server.ids[row],
                    "content": server.store.contents[server.ids[row]],
                    "text": server.texts[row],
                    "image": server.images[row] and f"image/{row}",
                    "answers": {
                        k: saved[server.ids[row], q]
                        for k, q in enumerate(questions)
                        if (server.ids[row], q) in saved
                    },
                }
                for row in rows
            ]
            return self._send(
                HTTPStatus.OK, json.dumps({**server.form, "warning": server.warning, "items": items}).encode()
            )
        row = next((row for row in rows if name == f"image/{row}"), None)
        if row is not None and (path := server.images[row]):
            if not path.is_file() or sha256(path) != server.image_hashes[row]:
                return self._send(HTTPStatus.CONFLICT)
            image = Image.read(path)
            return self._send(HTTPStatus.OK, image.data, image.media_type)
        return self._send(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        server, (rater, name) = self.server, self._route()
        if rater is None or name != "answer":
            return self._send(HTTPStatus.NOT_FOUND)
        try:
            length = int(self.headers.get("Content-Length", ""))
            body = json.loads(self.rfile.read(length) if 0 < length <= 10_000 else b"")
            item, question, rating = body["item"], body["question"], body["rating"]
        except (ValueError, TypeError, KeyError, RecursionError):
            return self._send(HTTPStatus.BAD_REQUEST)
        theirs = [server.ids[row] for row in server.work[rater]]
        if (
            item not in theirs
            or question not in server.form["questions"]
            or rating not in [None, *server.form["scale"]]
        ):
            return self._send(HTTPStatus.BAD_REQUEST)
        # A page that was loaded before a restart may still show what this id stood for then.
        is_current = body.get("content") in (None, server.store.contents[item])
        saved = is_current and server.store.save(rater, item, question, rating)
        return self._send(HTTPStatus.OK if saved else HTTPStatus.CONFLICT)

    def log_message(self, format: str, *args: object) -> None:
        """Addresses hold the raters' tokens, so they are not logged."""

    def _route(self) -> tuple[str | None, str]:
        token, slash, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        return self.server.raters.get(token) if slash else None, name

    def _send(self, status: HTTPStatus, body: bytes = b"{}", kind: str = "application/json") -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
