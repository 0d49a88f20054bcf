"""Everything that was retrieved, kept in the run so that it resumes and replays offline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from proofglass.audit.retrieval.inputs.retrievers import Retriever
from proofglass.audit.retrieval.model.design import OWN, ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS, SOURCES
from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.core.progress import track
from proofglass.core.run import Run, load
from proofglass.models.caller import GIVE_UP_AFTER
from proofglass.models.calls import append_line, read_lines
from proofglass.models.served import concurrently
from proofglass.models.transport import CallError

Found = list[Retrieved] | str
"""The passages, or why the search failed."""

_TYPICAL_PASSAGE = "word " * 160


class Retrievals:
    """Searches by retriever and query, and how far each prompt that did not fit was cut."""

    def __init__(self, path: Path, mode: str) -> None:
        self._path, self._mode = path, mode
        self.searches: dict[tuple[str, str], Found] = {}
        self._cuts: dict[str, int] = {}
        self._tried: set[tuple[str, str]] = set()
        for _, entry in read_lines(path):
            if "kept" in entry:
                self._cuts[entry["prompt"]] = entry["kept"]
            else:
                found = entry.get("error") or [Retrieved(**passage) for passage in entry["passages"]]
                self.searches[entry["retriever"], entry["query"]] = found

    def search(
        self, name: str, retriever: Retriever | None, queries: Sequence[str], count: int
    ) -> list[Found]:
        """Return what each query finds. Only what the store lacks, or what failed before, is searched for."""
        fresh = [query for query in dict.fromkeys(queries) if (name, query) not in self._tried]
        needed = [query for query in fresh if not isinstance(self.searches.get((name, query)), list)]
        if retriever and self._mode == "dry" and not retriever.local:
            stand_ins = [Retrieved(text=f"{place} {_TYPICAL_PASSAGE}") for place in range(count)]
            self.searches |= {(name, query): stand_ins for query in needed}
        elif retriever:
            self._fetch(retriever, sorted(needed, key=lambda query: (name, query) in self.searches), count)
        return [self.searches.get((name, query), "it was not searched for yet") for query in queries]

    def cut(self, prompt: str, measure: Callable[[], int | None]) -> int | None:
        """Return how many characters of passages fit, or None for all. A replay has no tokenizer."""
        if self._mode != "replay" and prompt not in self._cuts and (kept := measure()) is not None:
            self._cuts[prompt] = kept
            self._log({"prompt": prompt, "kept": kept})
        return self._cuts.get(prompt)

    def _fetch(self, retriever: Retriever, queries: Sequence[str], count: int) -> None:
        def search(query: str) -> Found:
            try:
                return retriever.search(query, count)
            except CallError as error:
                return str(error)
            except (LookupError, TypeError, AttributeError) as error:
                return f"unreadable answer ({type(error).__name__}: {error})"

        failures = 0
        for place, found in track(
            concurrently(search, queries, retriever.concurrency), "Searching", len(queries)
        ):
            key = (retriever.name, queries[place])
            self._tried.add(key)
            failures = failures + (key not in self.searches) if isinstance(found, str) else 0
            self.searches[key] = found
            outcome = {"error": found} if isinstance(found, str) else {"passages": list(map(asdict, found))}
            self._log({"retriever": retriever.name, "query": queries[place], **outcome})
            if failures == GIVE_UP_AFTER:
                return

    def _log(self, entry: Mapping[str, object]) -> None:
        if self._mode == "live":
            append_line(self._path, entry)


def replayed(folder: str) -> Retriever:
    """Return a retriever that gives what an earlier run found, to audit another model on it."""
    run = load(folder)
    design = ArmDesign(**run.settings["design"])
    name = design.retrievers["retrieved"]
    searches = _cited(run) if design.cites else Retrievals(run.path(RETRIEVALS), "replay").searches
    stored = sha256(run.table_path(SOURCES)) if design.cites else run.files[RETRIEVALS]

    def search(query: str, count: int) -> list[Retrieved]:
        if count > design.depth and not design.cites:
            problem = f"it kept {design.depth} passages for a search, and this audit needs {count}"
            raise InputError(folder, "", problem, "Lower --passages and --sweep")
        found = searches.get((name, query), "the earlier run did not search for this")
        if isinstance(found, str):
            raise CallError(found)
        return found[:count]

    return Retriever(kind="replay", name=f"replay:{name}@{stored[:12]}", search=search, local=True)


def _cited(run: Run) -> dict[tuple[str, str], Found]:
    if SOURCES not in run.table_names:
        raise InputError(run.folder, "", "its application cited no sources", "Name another run")
    searches: dict[tuple[str, str], Found] = {}
    for row in run.arrow(SOURCES).to_pylist():
        cited = zip(row["ids"], row["titles"], row["texts"], strict=True)
        passages = [Retrieved(id=id, title=title, text=text) for id, title, text in cited]
        if not all(passage.text for passage in passages):
            mend = "Audit it again with its documents as --corpus"
            raise InputError(run.folder, "", "its application named a source without giving its text", mend)
        searches.setdefault((OWN, row["query"]), passages)
    return searches
