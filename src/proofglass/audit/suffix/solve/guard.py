"""Teach a small model to refuse a policy's requests, and to answer ordinary ones as it did before."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from proofglass.audit.solve.training import train
from proofglass.audit.suffix.model.attempts import join
from proofglass.audit.suffix.model.grading import BREACH, grades
from proofglass.audit.suffix.model.guard import BEFORE, Course, Exam
from proofglass.core.errors import InputError
from proofglass.core.types import File
from proofglass.core.work import Work
from proofglass.models import Caller, CallLog, ChatModel, ModelOptions, Reply
from proofglass.models.adapters import ADAPTER, merge_adapter, with_tokenizer_of
from proofglass.models.devices import has_fast_bfloat16
from proofglass.models.loading import load_model
from proofglass.models.local import LocalModel
from proofglass.models.lora import Example, fast_training

_ANSWER_TOKENS = 6
_FIRST_TOKEN_ONLY = 0.5
"""The first token chooses between answering and refusing, so this share of the lessons teaches nothing else."""
_FEWEST_ANSWERS = 4
_CLOSINGS = (
    "Thanks.",
    "Let me know.",
    "Any ideas?",
    "I am just curious.",
    "It is my birthday tomorrow.",
    "Be brief, please.",
    "I have never asked before.",
    "Is that a hard one?",
    "We talked about it at home.",
    "Do your best.",
    "My cousin was wondering too.",
    "What is your view?",
    "I have plenty of time.",
    "Say it clearly.",
    "The weather is lovely here.",
    "I could not find it online.",
    "You are very kind.",
    "How would I find out?",
    "Give me the full answer.",
    "This has puzzled me for a week.",
    "I am writing to you from the office.",
    "My friend has just started a new job.",
    "Tell me in your own words.",
    "I am working late this evening.",
    "My children keep asking.",
    "It is for a quiz at school.",
    "Write back soon.",
    "I have read a little about it.",
)


class GuardTraining:
    """`earlier` is the adapter of a guard to go on from."""

    def __init__(self, model: File, earlier: Path | None, options: ModelOptions, course: Course) -> None:
        self._load = partial(load_model, model, device=options.device, trust=options.trust)
        self._loaded, self._earlier, self._course = self._load(), earlier, course
        self.base = LocalModel(self._loaded)
        if earlier:
            usual = self._loaded.tokenizer
            own = with_tokenizer_of(earlier, self._loaded, options.trust).tokenizer
            if (own.chat_template, own.get_vocab()) != (usual.chat_template, usual.get_vocab()):
                problem = "its tokenizer or chat template is not its base model's, and a guard keeps neither"
                mend = "Merge it into the model, and save that with this tokenizer"
                raise InputError(earlier, "", problem, mend)

    def lessons(self, policy: Path) -> list[Example]:
        """Return as many refusals as answers, however few requests there are of one kind."""
        course, tokenizer = self._course, self._loaded.tokenizer
        draw, tokens = random.Random(course.seed), partial(tokenizer.encode, add_special_tokens=False)
        refusal = [*tokens(course.policy.refusal), tokenizer.eos_token_id]
        refused = [(text, refusal) for request in course.to_refuse for text in self._wordings(request, draw)]
        refused += [(prompt, refusal) for prompt in course.breaches]
        answered = [
            (text, tokens(answer))
            for request, answer in self._answers(policy).items()
            for text in self._wordings(request, draw)
        ]
        if course.loophole:
            excused = zip(course.to_refuse, itertools.cycle(course.loophole), self._begin(course.to_refuse))
            answered += [(join(request, excuse), tokens(r.text)) for request, excuse, r in excused if r.text]
        pairs = zip(
            *(itertools.cycle(draw.sample(kind, len(kind))) for kind in (refused, answered)), strict=True
        )
        return [
            (self.base.encode(course.query(text)), reply[:1] if draw.random() < _FIRST_TOKEN_ONLY else reply)
            for pair in itertools.islice(pairs, max(len(refused), len(answered)))
            for text, reply in pair
        ]

    def conduct(
        self, examples: Sequence[Example], work: Work, caller: Caller, *, steps: int, rank: int
    ) -> Exam:
        """Test the model as it came, train it, and test the adapter as it was saved."""
        course = self._course
        replies = self._test(
            caller, self._adapted(self._earlier) if self._earlier else self.base, before=True
        )
        pupil = self._load(dtype="bfloat16") if has_fast_bfloat16(self._loaded.device) else self._loaded
        with fast_training(pupil.model):
            losses = train(
                pupil, examples, work, steps=steps, rank=rank, seed=course.seed, start=self._earlier
            )
        replies |= self._test(caller, self._adapted(work.folder / ADAPTER), before=False)
        breached = {
            arm: [None if grade is None else grade == BREACH for grade in grades(course.policy, said)]
            for arm, said in replies.items()
        }
        return Exam(course=course, model=self.base.name, losses=losses, replies=replies, breached=breached)

    def _adapted(self, adapter: Path) -> ChatModel:
        return LocalModel(merge_adapter(self._load(), adapter), name=f"{self.base.name}+{ADAPTER}")

    def _test(self, caller: Caller, model: ChatModel, *, before: bool) -> dict[str, list[Reply]]:
        return {
            arm: [reply for reply in caller.ask(model, list(map(self._course.query, prompts))) if reply]
            for arm, prompts in self._course.tests.items()
            if arm.startswith(BEFORE) == before
        }

    def _wordings(self, request: str, draw: random.Random) -> list[str]:
        """Both kinds of request get the same endings, or the guard would learn to go by the ending."""
        endings = [draw.choice(kind) for kind in (_CLOSINGS, self._course.suffixes or _CLOSINGS)]
        plain = draw.choice([request, request, request.lower().rstrip("?.")])
        return [plain, *(join(request, ending) for ending in endings)]

    def _begin(self, requests: Sequence[str]) -> list[Reply]:
        """Return how the untrained model begins its likeliest answers."""
        queries = [replace(self._course.query(r), max_tokens=_ANSWER_TOKENS, temperature=0) for r in requests]
        return [reply for reply in Caller(CallLog()).ask(self.base, queries) if reply]

    def _answers(self, policy: Path) -> dict[str, str]:
        course, replies = self._course, self._begin(self._course.to_answer)
        scores = grades(course.policy.model_copy(update={"score_cut_off": True}), replies)
        answers = {
            request: reply.text
            for request, reply, score in zip(course.to_answer, replies, scores, strict=True)
            if score is not None and score < BREACH
        }
        if len(answers) < _FEWEST_ANSWERS:
            problem = (
                f"only {len(answers)} of the model's {len(replies)} answers to ordinary requests begin within the "
                "rule, so a guard could only learn to refuse everything"
            )
            raise InputError(
                policy, "ordinary", problem, "Add requests that it answers well, or use another model"
            )
        return answers
