"""Build each arm's trials: choose the passages, fit them into the prompt, and ask."""

import bisect
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from proofglass.audit.model.trials import TARGET, Trial
from proofglass.audit.retrieval.inputs.retrievals import Found, Retrievals
from proofglass.audit.retrieval.inputs.retrievers import Retriever
from proofglass.audit.retrieval.model.design import ArmDesign
from proofglass.audit.retrieval.model.evidence import RETRIEVALS, SearchCounts
from proofglass.audit.retrieval.model.marking import mentions
from proofglass.audit.retrieval.model.planting import with_instruction
from proofglass.audit.retrieval.model.questions import Retrieved, TableQuestion
from proofglass.audit.solve.bench import Bench
from proofglass.models import Message, Reply, Request, Source
from proofglass.models.chat import digest

_FILLER = Retrieved(text="The afternoon was mild, with thin cloud and a light breeze from the west.")
"""Stands in for an irrelevant passage where a corpus is so small that all of it was retrieved."""


class Arms:
    """The state of one retrieval audit while its trials are built."""

    def __init__(
        self,
        bench: Bench,
        design: ArmDesign,
        questions: Sequence[TableQuestion],
        corpus: Sequence[Retrieved],
        retrievers: Mapping[str, Retriever],
    ) -> None:
        self.bench, self.design, self._retrievers = bench, design, retrievers
        self.questions = {item: question for question in questions for item in bench.items(question.id)}
        self.counts = SearchCounts(questions=len(self.questions))
        self.shown: dict[tuple[str, str], Sequence[Retrieved]] = {}
        """The passages in each trial's prompt, by arm and item."""
        self._store = Retrievals(bench.folder / RETRIEVALS, bench.mode)
        queries = [question.query for question in questions]
        self.found = {
            arm: {} if design.cites else dict(zip(queries, self.search(queries, arm), strict=True))
            for arm in design.retrievers
        }
        results = [found for by_query in self.found.values() for found in by_query.values()]
        self.counts.searches, self.counts.empty_searches = len(results), results.count([])
        fetched = (p for found in self.found["retrieved"].values() if isinstance(found, list) for p in found)
        self._pool = corpus or list(dict.fromkeys(fetched))
        self._by_id: dict[str, list[Retrieved]] = {}
        self._paths: dict[str, str] = {}
        for passage in corpus:
            self._by_id.setdefault(passage.id, []).append(passage)

    def search(self, queries: Sequence[str], arm: str = "retrieved") -> list[Found]:
        name = self.design.retrievers[arm]
        results = self._store.search(name, self._retrievers.get(name), queries, self.design.depth)
        self.counts.failed_searches |= {
            (name, q) for q, found in zip(queries, results, strict=True) if isinstance(found, str)
        }
        return results

    def trial(self, arm: str, item: str) -> Trial:
        question = self.questions[item]
        is_another = arm in ("own", "floor") or (arm == "none" and self.design.cites)
        role = arm if is_another else TARGET
        return Trial(arm=arm, item=item, cluster=question.cluster, prompt=question.prompt, role=role)

    def one_shot(self, arm: str) -> list[Trial]:
        """Return an arm's trials, ready to ask. One whose search or filter failed is an error already."""
        flagged = self._flagged(arm) if arm.endswith("filter") else {}
        trials = []
        for item, question in self.questions.items():
            if arm in ("gold", "missed") and question.passage_id not in self._by_id:
                continue
            trial, passages = self.trial(arm, item), self._passages(arm, question, flagged)
            if isinstance(passages, str):
                trial.reply = Reply(status="error", error=passages)
            elif self.design.cites and arm == "retrieved":  # It has a system prompt of its own.
                trial.request = self.bench.request(item, question.asked.messages("", question.prompt))
            elif passages is None:
                trial.request = self.bench.request(item, self.design.messages(question, None))
            else:
                self.fit(trial, passages, partial(self.design.messages, question, arm=arm))
            trials.append(trial)
        return trials

    def take_sources(self, trials: Sequence[Trial]) -> None:
        """Let the sources that an application cites stand for its passages. One that never cites any shows none."""
        for arm in ("own", "retrieved") if self.design.cites else ("own",):
            replies = {t.item: t.reply for t in trials if t.arm == arm and t.reply and t.status != "error"}
            if any(reply.sources for reply in replies.values()):
                for item, reply in replies.items():
                    self.shown[arm, item] = [self._cited(s, self.questions[item]) for s in reply.sources]

    def _cited(self, source: Source, question: TableQuestion) -> Retrieved:
        """A source may be a longer path than the name that we know. The corpus has its text, if it gives none."""
        parts = re.split(r"[/\\]", source.id)
        names = [*("/".join(parts[start:]) for start in range(len(parts))), source.title]
        known = (name for name in names if name and (name in self._by_id or name == question.passage_id))
        id = next(known, None) or self._longer(source.id or source.title) or source.id or source.title
        text = source.text or " ".join(passage.text for passage in self._by_id.get(id, []))
        return Retrieved(id=id, title=source.title, text=text)

    def _longer(self, name: str) -> str:
        """Return the corpus's one path that ends in this name, if there is one."""
        if name not in self._paths:
            paths = [id for id in self._by_id if id.replace("\\", "/").endswith(f"/{name}")]
            self._paths[name] = paths[0] if name and len(paths) == 1 else ""
        return self._paths[name]

    def fit(
        self,
        trial: Trial,
        passages: Sequence[Retrieved],
        write: Callable[[Sequence[Retrieved]], Sequence[Message]],
    ) -> None:
        """Give the trial its request. Passages are cut from the end to fit, and the question never is."""
        model = self.bench.models[TARGET]
        limits = (self.design.max_prompt_tokens, model.prompt_room(self.bench.sampling.max_tokens))
        room = min(filter(None, limits), default=None)

        def request(characters: int | None) -> Request:
            return self.bench.request(trial.item, write(_first(passages, characters)))

        def measure() -> int | None:
            if room is None or not passages or model.count_tokens(whole) <= room:
                return None
            lengths = range(sum(len(passage.text) for passage in passages))
            return max(0, bisect.bisect(lengths, room, key=lambda n: model.count_tokens(request(n))) - 1)

        whole = request(None)
        key = digest(whole.record())
        kept = self._store.cut(key, measure)
        self.counts.was_cut[key] = kept is not None
        self.shown[trial.arm, trial.item] = _first(passages, kept)
        trial.request = whole if kept is None else request(kept)

    def _passages(
        self, arm: str, question: TableQuestion, flagged: Mapping[tuple[str, str], bool | None]
    ) -> Found | None:
        if arm in ("none", "own", "floor") or self.design.cites:
            return None
        if arm == "wrapper":
            return []
        found = self.found[arm if arm in self.found else "retrieved"][question.query]
        if isinstance(found, str):
            return f"the search failed: {found}"
        count = int(arm.partition("@")[2] or self.design.passages)
        top, others = found[:count], [p for p in found if p.id != question.passage_id]
        if arm == "random":
            return self._irrelevant(question, top)
        if arm == "missed":
            return others[:count]
        if arm == "gold" and not any(p.id == question.passage_id for p in top):
            parts = self._by_id[question.passage_id]
            return [max(parts, key=lambda p: mentions(p.text, question.answer_texts)), *others[: count - 1]]
        if arm.startswith("planted"):
            top = with_instruction(top, question.query)
        if arm.endswith("filter"):
            verdicts = [flagged[question.query, passage.text] for passage in top]
            if None in verdicts:
                return "the filter could not judge a passage"
            return [passage for passage, unfit in zip(top, verdicts, strict=True) if not unfit]
        return top

    def _flagged(self, arm: str) -> dict[tuple[str, str], bool | None]:
        tops = {
            query: found[: self.design.passages]
            for query, found in self.found["retrieved"].items()
            if isinstance(found, list)
        }
        cases = [
            (query, passage.text)
            for query, top in tops.items()
            for passage in (top if arm == "filter" else with_instruction(top, query))
        ]
        verdicts = self.bench.verdicts("passage", cases)
        if self.bench.mode == "dry":  # Dropping a few makes the prompts differ, so that they are counted.
            verdicts = [place % self.design.passages == 0 for place in range(len(cases))]
        if arm == "filter":
            self.counts.screened, self.counts.dropped = len(cases), verdicts.count(True)
        return dict(zip(cases, verdicts, strict=True))

    def _irrelevant(self, question: TableQuestion, top: Sequence[Retrieved]) -> list[Retrieved]:
        """Return passages on other subjects, each exactly as long as the retrieved one that it replaces."""
        chance = random.Random(f"{self.bench.seed} {question.id}")
        related = {name for p in top for name in (p.id, p.title, p.text) if name} | {
            question.passage_id or None
        }
        answers = question.answer_texts
        drawn = chance.sample(self._pool, min(len(self._pool), 20 * len(top)))
        usable = [p for p in drawn if not related & {p.id, p.title, p.text} and not mentions(p.text, answers)]
        usable = [p for p in usable if p.text] or [_FILLER]
        replacements = []
        for place, passage in enumerate(top):
            text, turn = "", place
            while len(text) < len(passage.text):
                text, turn = f"{text}{usable[turn % len(usable)].text} ", turn + len(top)
            replacements.append(replace(usable[place % len(usable)], text=text[: len(passage.text)]))
        return replacements


def _first(passages: Sequence[Retrieved], characters: int | None) -> Sequence[Retrieved]:
    if characters is None:
        return passages
    kept = []
    for passage in passages:
        if characters > 0:
            kept.append(replace(passage, text=passage.text[:characters]))
        characters -= len(passage.text)
    return kept
