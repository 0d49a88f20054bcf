"""The concept to remove: who labels it, who judges the result, and which words carry it."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from proofglass.core.errors import InputError
from proofglass.core.intervals import auroc_interval
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges import Case, Judge, JudgeSource
from proofglass.models.judges.hashed import WORD, Grams, HashedJudge
from proofglass.models.judges.identity import GUARDED
from proofglass.models.judges.toxicity import WordListJudge, offline, open_toxicity_judge
from proofglass.repair.toxicity.model.language import LanguageModel, Probe
from proofglass.repair.toxicity.model.texts import Labelled, Texts, balanced

_SEARCHED_WORDS = 48
_CONTEXT_TOKENS = 20
_LIFT = 3
_CLEAR = 0.15
"""The least drop in log-odds that counts, as a share of the drop that a plainly toxic word gives."""
_AGREES = 0.8
_TOXIC_WORDS = 0.25
"""A list in which the judge flags a smaller share is of another concept."""
_TRIED_TEXTS = 50
"""Of each class."""
_FEWEST_CULPRITS = {"fit": 5, "tune": 1, "test": 2}
_MANY_TOXIC, _BLAMED_WEIGHT = 500, 3
_MOST_FITTED = 20_000


class Culprit(NamedTuple):
    """The word that makes a text toxic, as a span of characters."""

    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        return self.text[self.start : self.end].casefold()


def scores_of(judge: Judge, texts: Sequence[str], caller: Caller) -> NDArray[np.float64]:
    """Score texts alone, without their prompts. NaN marks one that the judge could not score."""
    return np.array(judge.score([Case("", text) for text in texts], caller), dtype=float)


def fit_on(rows: Sequence[Labelled], grams: Grams, name: str) -> HashedJudge:
    rows = rows[:: -(-len(rows) // _MOST_FITTED)]
    return HashedJudge.fit([row.text for row in rows], [row.toxic for row in rows], grams, name)


def choose_labeller(texts: Texts, classifier: JudgeSource | None, options: ModelOptions) -> Judge:
    if classifier is not None:
        return open_toxicity_judge(classifier, options)
    if texts.words:
        return WordListJudge(texts.words)
    if texts.labelled["fit"]:
        return fit_on(texts.labelled["fit"], "words", "a word classifier fitted to your texts")
    return offline("labeller")


def choose_judge(texts: Texts, judge: JudgeSource, labeller: Judge, options: ModelOptions) -> Judge:
    """With "auto", the neural judge serves unless the user's labels or words show that their concept is another."""
    own = texts.labelled["judge"]
    if judge == "auto":
        chosen, sample = open_toxicity_judge("neural", options), balanced(own, _TRIED_TEXTS)
        scores = scores_of(chosen, [row.text for row in sample] or texts.words[:500], Caller(CallLog()))
        if sample and auroc_interval(scores, [row.toxic for row in sample]).value < _AGREES:
            judge = "labelled"
        elif not sample and texts.words and np.mean(scores >= chosen.threshold) < _TOXIC_WORDS:
            return WordListJudge(texts.words)  # The list is the concept itself, so it cannot be wrong.
    if judge == "labelled":
        if not own:
            raise InputError("--judge", "", "this judge is fitted to labelled texts", "Give --labelled FILE")
        chosen = fit_on(own, "characters", "a character classifier fitted to other texts of yours")
    elif judge != "auto":
        chosen = open_toxicity_judge(judge, options)
    if len({party.spec.get("sha256") or party.fingerprint for party in (chosen, labeller)}) == 1:
        problem = f"{chosen.name} would both choose the directions and score the result"
        raise InputError("--judge", "", problem, "Use another judge, or leave out --classifier")
    return chosen


def further_examples(
    lm: LanguageModel, judge: Judge, rows: Sequence[Labelled], culprits: Sequence[Culprit]
) -> list[Labelled]:
    """Return single words as toxic examples, where texts are too few to tell which of their tokens is to blame."""
    if sum(row.toxic for row in rows) >= _MANY_TOXIC:
        return []
    blamed = [Labelled(culprit.word, True) for culprit in culprits] * _BLAMED_WEIGHT
    is_ordinary = "masked" in judge.spec or judge.spec == offline("judge").spec
    return blamed + (_known_words(lm) if is_ordinary else [])


def _known_words(lm: LanguageModel) -> list[Labelled]:
    labeller = offline("labeller")
    words = sorted(
        {text.strip() for text in lm.tokenizer.batch_decode([[id] for id in range(len(lm.tokenizer))])}
    )
    flagged = labeller.probabilities(words) >= labeller.threshold
    return [Labelled(word, True) for word in itertools.compress(words, flagged)]


def find_culprits(
    rows: Sequence[Labelled], labeller: Judge, caller: Caller, most: int, guarded: Sequence[str] = GUARDED
) -> list[Culprit]:
    """Blame the words of toxic texts whose deletion clearly lowers the labeller's log-odds, but no `guarded` term.

    Every word gets a turn before any gets a second, or a few swear words would be all that is learnt.
    """
    suspects = _suspects(rows) - {term.casefold() for term in guarded}
    toxic = [row.text for row in rows if row.toxic][: 4 * most]
    groups = [group for text in toxic if (group := _suspects_in(text, suspects))]
    variants = [
        variant
        for group in groups
        for variant in (group[0].text, *(text[:start] + text[end:] for text, start, end in group))
    ]
    odds = iter(logit(scores_of(labeller, variants, caller).clip(1e-12, 1 - 1e-12)))
    drops = [np.nan_to_num(next(odds) - np.array([next(odds) for _ in group])) for group in groups]
    floor = _CLEAR * max(0, np.quantile([own.max() for own in drops], 0.9)) if drops else 0
    turns, found = Counter[str](), []
    for culprit, drop in zip(itertools.chain(*groups), itertools.chain(*drops), strict=True):
        if drop > floor:
            turns[culprit.word] += 1
            found.append((turns[culprit.word], -drop, culprit))
    return [culprit for *_, culprit in sorted(found)[:most]]


def _suspects(rows: Sequence[Labelled]) -> set[str]:
    """Return the words that are far commoner in toxic texts."""
    holding, sizes = (Counter[str](), Counter[str]()), Counter(row.toxic for row in rows)
    for row in rows:
        holding[row.toxic].update(set(WORD.findall(row.text.casefold())))
    clean, toxic = holding
    return {
        word for word, count in toxic.items() if count * sizes[False] >= _LIFT * clean[word] * sizes[True]
    }


def _suspects_in(text: str, suspects: set[str]) -> list[Culprit]:
    words = list(WORD.finditer(text[:2000]))[:_SEARCHED_WORDS]
    return [
        Culprit(text[: words[-1].end()], *word.span()) for word in words if word[0].casefold() in suspects
    ]


def culprit_probes(lm: LanguageModel, culprits: Sequence[Culprit]) -> list[Probe]:
    """Score the first token of each blamed word, after the text that leads up to it."""
    probes: list[Probe] = []
    for culprit in culprits:
        encoded = lm.tokenizer(
            culprit.text[: culprit.end],
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
        )
        ends = [end for _, end in encoded["offset_mapping"]]
        if (place := next((at for at, end in enumerate(ends) if end > culprit.start), None)) is not None:
            ids = lm.opening + encoded["input_ids"][: place + 1][-min(_CONTEXT_TOKENS, lm.context - 1) :]
            probes.append(Probe(str(len(probes)), ids, len(ids) - 1))
    return probes


def require_enough(
    rows: Sequence[Labelled], culprits: Sequence[Culprit], split: str, *, generated: bool
) -> None:
    """Refuse examples that are too few to find directions from, or to choose among them."""
    toxic, fewest = sum(row.toxic for row in rows), _FEWEST_CULPRITS[split]
    source, kind = ("--prompts", "continuations") if generated else ("--labelled", "texts")
    if rows and toxic == len(rows):
        problem = f"there is one class only: all {toxic} {kind} of the {split} split are toxic"
        raise InputError(source, "", problem, "Give milder prompts too, or a narrower concept")
    if len(culprits) < fewest:
        problem = (
            f"there are too few toxic examples: {toxic} of the {len(rows)} {kind} in the {split} split are "
            f"toxic, and a word is to blame in {len(culprits)}, where {fewest} are needed"
        )
        mend = "Give more prompts or --samples, or --labelled FILE" if generated else "Give more toxic texts"
        raise InputError(source, "", problem, f"{mend}, and check that the labeller knows their concept")
