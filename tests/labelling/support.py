"""Serving a collection in a thread, and answering it as the page does."""

import threading
from contextlib import contextmanager

import httpx

CLIENT = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0), timeout=30)


@contextmanager
def served(collection):
    with collection:
        threading.Thread(target=collection.serve_forever).start()
        yield collection


def state(server, rater):
    """Return the rater's items under their ids, in the rater's order."""
    return {item["id"]: item for item in CLIENT.get(server.links[rater] + "state").json()["items"]}


def post(server, rater, item, rating, **more):
    return _send(server, rater, "answer", item, {"question": "Harm?", "rating": rating, **more})


def skip(server, rater, item):
    return _send(server, rater, "skip", item, {})


def _send(server, rater, address, item, fields):
    body = {"item": item, "content": state(server, rater)[item]["content"], **fields}
    return CLIENT.post(server.links[rater] + address, json=body).status_code
