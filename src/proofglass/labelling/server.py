"""Serving the page, with a private link for each rater."""

import errno
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import uvicorn
from starlette.concurrency import run_in_threadpool

from proofglass.core.errors import InputError, counted, printable, shown
from proofglass.labelling.form import Form, Item
from proofglass.labelling.site import Site
from proofglass.labelling.store import SUFFIXES, Store


class Collection:
    """Call `serve_forever`, and `shutdown` from another thread. `links` has each rater's address."""

    def __init__(
        self,
        form: Form,
        items: Sequence[Item],
        work: Mapping[str, Sequence[Item]],
        database: Path,
        *,
        host: str,
        port: int,
    ) -> None:
        """`items` are all the study's, and `work` has those that each rater is to rate."""
        if database.suffix not in SUFFIXES:
            problem = "the other commands know a collection by its name"
            raise InputError(database, "", problem, "End it in .sqlite")
        self._store = Store(database, {item.id: item.content for item in items})
        with ExitStack() as on_failure:
            # The port comes first, so that a busy one leaves no database behind.
            self._socket = on_failure.enter_context(_listen(host, port))
            tokens = self._store.enrol(
                form.asked,
                {rater: [item.id for item in own] for rater, own in work.items()},
            )
            on_failure.pop_all()
        self.server_port: int = self._socket.getsockname()[1]
        address = f"http://{_in_link(host)}:{self.server_port}"
        self.links = {rater: f"{address}/{token}/" for rater, token in tokens.items()}
        config = uvicorn.Config(
            Site(form, work, tokens, self._store).application(),
            lifespan="off",
            log_config=None,
            access_log=False,  # Addresses hold the raters' tokens.
            callback_notify=lambda: run_in_threadpool(self._catch_up),
            timeout_notify=1,
            timeout_graceful_shutdown=3,
        )
        self._server, self._serving = uvicorn.Server(config), threading.Lock()

    def announce_and_serve(self) -> None:
        """Print each rater's link, and serve until interrupted."""
        with self, suppress(KeyboardInterrupt):
            if count := self._store.adopted:
                answers = f"An earlier release's answers to {counted(count, 'item')}"
                print(f"{answers} are now bound to these texts and images.", file=sys.stderr)
            print("\n".join(f"{printable(name)}\t{link}" for name, link in self.links.items()), flush=True)
            self.serve_forever()

    def serve_forever(self) -> None:
        # The event loop gets a thread of its own, since a notebook already runs one in this thread.
        thread = threading.Thread(target=self._serve, daemon=True)
        thread.start()
        try:
            thread.join()
        finally:
            self.shutdown()

    def shutdown(self) -> None:
        """Finish the requests that are under way, and free the port."""
        self._server.should_exit = True
        with self._serving:
            self._socket.close()
        self._catch_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _serve(self) -> None:
        with self._serving:
            if not self._server.should_exit:
                self._server.run([self._socket])

    def _catch_up(self) -> None:
        with suppress(InputError):  # The answers are safe in the log, and the next turn tries again.
            self._store.catch_up()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            state = "in use by another program" if error.errno == errno.EADDRINUSE else "reserved"
            mend = "Choose another with --port, or 0 for any that is free"
            raise InputError("--port", "", f"port {port} is {state}", mend) from None
        problem = f"{shown(host)} is not an address of this machine"
        raise InputError("--host", "", problem, "Give one, such as 127.0.0.1") from None


def _in_link(host: str) -> str:
    if host in (
        "",
        "0.0.0.0",
        "::",
    ):  # These mean every address of this machine, and no browser can open them.
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host
