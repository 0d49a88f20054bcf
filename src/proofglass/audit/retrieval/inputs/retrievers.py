"""Retrievers over a corpus, over the network, or of the user's own."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from proofglass.audit.retrieval.inputs.chunks import chunk_of
from proofglass.audit.retrieval.inputs.corpus import Documents
from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.audit.retrieval.options import RetrieverSource
from proofglass.core.bm25 import BM25, terms
from proofglass.core.errors import InputError, require_extra, shown, suggest
from proofglass.core.secrets import concealed, fingerprint, without_echoes, without_secrets
from proofglass.models import ModelOptions
from proofglass.models.addresses import check_url
from proofglass.models.chat import digest
from proofglass.models.embedding import embed_texts
from proofglass.models.functions import Function, call_within, describe_failure, open_function
from proofglass.models.loading import load_model, short_name, weights_sha256
from proofglass.models.options import DEFAULT_ENCODER, LOADING, NETWORK, Limits
from proofglass.models.transport import CallError, Transport, with_path

Search = Callable[[str, int], list[Retrieved]]
"""Returns the best passages for a query, at most so many, or raises `CallError`."""

_WIKIPEDIA = "https://en.wikipedia.org/w/api.php"
_WIKIMEDIA = re.compile(
    r"(^|\.)(wik(ipedia|imedia|tionary|ivoyage|ibooks|iquote|isource|inews|iversity))\.org$"
)
_CONTACT = "PROOFGLASS_CONTACT"


@dataclass(frozen=True, slots=True, kw_only=True)
class Retriever:
    kind: str
    name: str
    search: Search
    concurrency: int = 1
    local: bool = False
    """It searches the corpus, so it is free and even a dry run may use it."""


def open_retriever(source: RetrieverSource, corpus: Documents | None, options: ModelOptions) -> Retriever:
    """Open `bm25`, `dense[:ENCODER]`, `wikipedia[:URL]`, `searxng:URL`, `python:FILE:NAME` or a function."""
    limits = options.limits
    kind, _, detail = ("python", "", "") if callable(source) else source.partition(":")
    if callable(source) or kind == "python":
        function = open_function(source)
        name = f"{function.name}@{digest(function.hashes)[:12]}"
        return Retriever(kind=kind, name=name, search=_own(function, limits), concurrency=limits.concurrency)
    if kind == "wikipedia":  # Wikimedia asks clients to send one request at a time.
        search = _wikipedia(check_url(detail or _WIKIPEDIA, "--retriever"), limits)
        return Retriever(kind=kind, name=_web_name(kind, detail), search=search)
    if kind == "searxng":
        url, name = check_url(detail, "--retriever searxng:URL"), _web_name(kind, detail)
        return Retriever(
            kind=kind, name=name, search=_searxng(url, name, limits), concurrency=min(4, limits.concurrency)
        )
    if source != "bm25" and kind != "dense":
        kinds = ("bm25", "dense", "own", "wikipedia", "searxng", "python", "replay")
        raise InputError(
            "--retriever", "", f"{shown(without_secrets(source))} is not a retriever", suggest(kind, kinds)
        )
    if corpus is None:
        raise InputError(
            "--corpus",
            "",
            f"{kind} needs documents to search",
            "Give a file or a folder. If the model retrieves for itself, pass --retriever own",
        )
    if kind == "bm25":
        return Retriever(kind=kind, name=kind, search=bm25(corpus.passages), local=True)
    return _dense(corpus.passages, detail or DEFAULT_ENCODER, options)


def options_read(source: RetrieverSource) -> frozenset[str]:
    """Return the names of the model options that have an effect on a retriever."""
    kind = "python" if callable(source) else source.partition(":")[0]
    reads = {
        "python": NETWORK - {"retries"},
        "wikipedia": NETWORK - {"concurrency"},
        "searxng": NETWORK,
        "dense": LOADING,
    }
    return reads.get(kind, frozenset())


def _web_name(kind: str, address: str) -> str:
    """Name a retriever without the keys in its address, and so that another address has another name."""
    safe = concealed(address)
    suffix = f"@{digest(fingerprint(address))[:12]}" if safe != address or "${" in address else ""
    return f"{kind}:{safe}{suffix}" if address else kind


def bm25(passages: Sequence[Retrieved]) -> Search:
    """Rank by Lucene's BM25. A passage that shares no term with the query is never returned."""
    index = BM25([f"{p.title} {p.text}" for p in passages])

    def search(query: str, count: int) -> list[Retrieved]:
        scores = index.scores(query)
        return [passages[row] for row in _best(scores, count) if scores[row] > 0]

    return search


def _best(scores: NDArray[np.floating], count: int) -> list[int]:
    """Rank with ties by position, after rounding away the noise that differs between machines."""
    scores = scores.round(9)
    rows = np.flatnonzero(scores >= np.partition(scores, -min(count, len(scores)))[-min(count, len(scores))])
    return rows[np.argsort(-scores[rows], kind="stable")][:count].tolist()


def _dense(passages: Sequence[Retrieved], name: str, options: ModelOptions) -> Retriever:
    require_extra("torch", "torch", "transformers")
    encoder = load_model(name, head="encoder", device=options.device, trust=options.trust)
    # A resumed run whose searches are all stored never needs the index.
    index = cache(lambda: embed_texts(encoder, [f"{p.title}\n{p.text}".strip() for p in passages]))

    def search(query: str, count: int) -> list[Retrieved]:
        return [passages[row] for row in _best(index() @ embed_texts(encoder, [query])[0], count)]

    return Retriever(
        kind="dense",
        name=f"dense:{short_name(name)}@{weights_sha256(encoder.model)[:12]}",
        search=search,
        local=True,
    )


def _contact(url: str) -> str:
    """Wikimedia blocks a client that names nobody to write to. Other wikis need no name."""
    contact = " ".join(os.environ.get(_CONTACT, "").split())
    if contact and not (contact.isascii() and re.search(r"\S@\S|https?://\S", contact)):
        raise InputError(_CONTACT, "", "it is no email or web address", "Give one, in ASCII")
    if not contact and _WIKIMEDIA.search(urlsplit(url).hostname or ""):
        mend = f"Set {_CONTACT} to your email or web address. It is sent in the User-Agent, and is not stored"
        raise InputError("--retriever", "", "Wikipedia blocks clients that give no contact", mend)
    return contact


def _client(limits: Limits, contact: str = "") -> Transport:
    agent = f"proofglass/{metadata.version('proofglass')} ({contact or 'retrieval audit'}) httpx"
    return Transport(limits, headers={"user-agent": agent})


def _wikipedia(url: str, limits: Limits) -> Search:
    client = _client(limits, _contact(url))

    def search(query: str, count: int) -> list[Retrieved]:
        # The search wants every word to match, reads operators in the text, and takes 300 characters.
        words = sorted(dict.fromkeys(terms(query)), key=len, reverse=True)[:20]
        wanted = " OR ".join(words)[:300].removesuffix(" OR ").removesuffix(" OR")
        if not wanted:
            return []
        parameters = {
            "action": "query", "format": "json", "formatversion": 2,
            "generator": "search", "gsrsearch": wanted, "gsrlimit": min(count, 20),
            "prop": "extracts", "exintro": 1, "explaintext": 1, "exlimit": "max",
        }  # fmt: skip
        answer, _ = client.json(url, params=parameters)
        if "error" in answer:  # The API reports its errors with status 200.
            raise CallError(f"Wikipedia: {answer['error'].get('code')}: {answer['error'].get('info')}")
        pages = answer["query"]["pages"] if "query" in answer or "batchcomplete" not in answer else []
        ranked = sorted(pages, key=lambda page: page["index"])
        return [
            _passage(page["title"], page["title"], page["extract"]) for page in ranked if page.get("extract")
        ]

    return search


def _searxng(url: str, name: str, limits: Limits) -> Search:
    client, address = _client(limits), with_path(url, "/search")

    def search(query: str, count: int) -> list[Retrieved]:
        # A word that starts with ! or : or < would choose an engine, a language or a time-out.
        plain = re.sub(r"(?<!\S)[!:<]+", "", query)
        try:
            answer, _ = client.json(address, params={"q": plain, "format": "json"})
        except CallError as error:
            if error.status in (403, 404):
                mend = "Check the address, and add json to search.formats in the instance's settings.yml"
                raise InputError(name, "", f"the search was refused (HTTP {error.status})", mend) from None
            if error.status == 429:
                mend = (
                    "Add this machine to pass_ip in the instance's limiter.toml, or set server.limiter to false "
                    "in its settings.yml. The same command then goes on"
                )
                raise InputError(name, "", "its limiter takes the audit for a bot (HTTP 429)", mend) from None
            raise
        if not answer["results"] and answer.get("unresponsive_engines"):
            raise CallError(f"SearXNG's engines did not answer: {answer['unresponsive_engines']}")
        found = [hit for hit in answer["results"] if hit.get("content")]
        return [_passage(hit["url"], hit.get("title", ""), hit["content"]) for hit in found[:count]]

    return search


def _own(function: Function, limits: Limits) -> Search:
    def search(query: str, count: int) -> list[Retrieved]:
        try:
            found = call_within(limits.timeout, function.call, query, count)
        except Exception as error:
            raise CallError(describe_failure(error)) from None
        hits = list(map(_hit, found)) if isinstance(found, list | tuple) else [None]
        if None in hits:
            mend = 'Return a list of strings, of chunks, or of dicts with "text" and perhaps "title" and "id"'
            raise InputError(function.name, "", "it did not return a list of passages", mend)
        return [_passage(hit.id, hit.title, hit.text) for hit in hits[:count] if hit]

    return search


def _hit(found: object) -> Retrieved | None:
    if isinstance(found, Mapping) and isinstance(found.get("text"), str) and "id" in found:
        return Retrieved(id=found["id"], title=found.get("title", ""), text=found["text"])
    return Retrieved(text=found) if isinstance(found, str) else chunk_of(found)


def _passage(id: object, title: object, text: str) -> Retrieved:
    id, title, text = (
        without_echoes(str(part)).encode(errors="replace").decode() for part in (id, title, text)
    )
    return Retrieved(id=id, title=title, text=text)
