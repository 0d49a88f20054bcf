"""Automatic interpretation: whether a short account of a feature predicts where else it fires."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from proofglass.features.model.corpus import Corpus
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Flags, Gap, Outcome, UnitScores, gaps
from proofglass.features.solve.measures.judging import Excerpt, Interpreter, Quiz, balanced_accuracy, picks
from proofglass.features.solve.survey import REACH, Contexts, Survey, Watch
from proofglass.models.activations_stream import read_batch

_TOP, _SAMPLED, _HELD_OUT, _QUIET, _POOL = 12, 7, 2, 10, 48
_FEWEST_FEATURES = 2


def watch_for(view: LayerView, features: int, seed: int) -> Watch:
    """Choose features at random, with spares for those that turn out to fire too seldom."""
    chosen = {
        name: np.random.default_rng(seed).permutation(len(coder.directions))[: 8 * features]
        for name, coder in view.coders.items()
    }
    return Watch(features=chosen, contexts={"top": _TOP, "sampled": _TOP + _SAMPLED}, seed=seed)


def interpretation(
    view: LayerView, corpus: Corpus, found: Survey, watch: Watch, *, features: int, judge: Interpreter | None
) -> Iterator[Outcome]:
    """Yield the balanced accuracy of the judge's accounts, and of plain lists of tokens."""
    random = np.random.default_rng(watch.seed)
    rows = random.permutation(len(corpus.rows))[:_POOL]
    ends = [
        random.integers(min(len(corpus.rows[row]), 2 * REACH + 2), len(corpus.rows[row]) + 1) for row in rows
    ]
    batch = read_batch(
        view.network,
        [corpus.rows[r][:end] for r, end in zip(rows, ends, strict=True)],
        np.arange(len(rows)),
        view.sites,
    )
    spans = [slice(max(1, end - 2 * REACH - 1), end) for end in ends]
    for name, coder in view.coders.items():
        with torch.no_grad():
            pool = {
                row: Excerpt(
                    corpus.rows[row][span],
                    coder.encode(signals_of(batch.at, (n, span)))[:, watch.features[name]].cpu().numpy(),
                )
                for n, (row, span) in enumerate(zip(rows, spans, strict=True))
            }
        contexts = found.coders[name].contexts
        made = (
            _quiz(corpus, contexts, pool, column, watch.seed) for column in range(len(watch.features[name]))
        )
        quizzes = [quiz for quiz in made if quiz][:features]
        if len(quizzes) < _FEWEST_FEATURES:
            reason = f"too few features fire in {_TOP + _SAMPLED} sequences and are quiet in {_QUIET} more"
            yield from gaps(
                ["auto_interp", "token_interp"], [name], reason, "Use more text, and raise --tokens"
            )
            continue
        scores = [balanced_accuracy(_by_token_list(quiz), quiz.fires) for quiz in quizzes]
        yield UnitScores("token_interp", name, np.array(scores), np.ones(len(quizzes)))
        if judge:
            yield judged(name, quizzes, view.network.tokenizer, judge)
        else:
            yield from gaps(["auto_interp"], [name], "no judge was named", "Pass a chat model as --judge")


def _quiz(
    corpus: Corpus, contexts: dict[str, Contexts], pool: dict[int, Excerpt], column: int, seed: int
) -> Quiz | None:
    def excerpts(kind: str) -> dict[int, Excerpt]:
        key, rows, positions, windows = (part[:, column] for part in contexts[kind])
        result = {}
        for row, position, window in zip(rows[np.isfinite(key)], positions, windows, strict=False):
            places = np.arange(position - REACH, position + REACH + 1)
            inside = (places > 0) & (places < len(corpus.rows[row]))
            result[row] = Excerpt(corpus.rows[row][places[inside]], window[inside])
        return result

    random = np.random.default_rng([seed, column])
    top, sampled = excerpts("top"), excerpts("sampled")
    groups = [list(top.values()), [excerpt for row, excerpt in sampled.items() if row not in top][:_SAMPLED]]
    if len(groups[1]) < _SAMPLED:
        return None
    groups = [[group[place] for place in random.permutation(len(group))] for group in groups]
    firing = [excerpt for group in groups for excerpt in group[:_HELD_OUT]]
    # A dense neuron is never silent, so "does not fire" has to mean the quietest of some random excerpts.
    others = [
        Excerpt(each.tokens, each.activations[:, column]) for row, each in pool.items() if row not in top
    ]
    weakest = min(excerpt.activations.max() for excerpt in firing)
    quiet = sorted(
        (each for each in others if each.activations.max() < weakest),
        key=lambda each: max(0, each.activations.max()),
    )
    if len(quiet) < _QUIET:
        return None
    asked = firing + quiet[:_QUIET]
    order = random.permutation(len(asked))
    shown = [excerpt for group in groups for excerpt in group[_HELD_OUT:]]
    return Quiz(shown, [asked[place] for place in order], order < len(firing))


def _by_token_list(quiz: Quiz) -> Flags:
    peaks = [excerpt.tokens[excerpt.activations.argmax()] for excerpt in quiz.shown]
    return np.array([np.isin(excerpt.tokens, peaks).any() for excerpt in quiz.asked])


def judged(
    name: str, quizzes: Sequence[Quiz], tokenizer: PreTrainedTokenizerBase, judge: Interpreter
) -> Outcome:
    scores = np.array(
        [
            np.nan if picked is None else balanced_accuracy(picked, quiz.fires)
            for quiz, picked in zip(quizzes, picks(quizzes, tokenizer, judge), strict=True)
        ]
    )
    if (scored := int(np.isfinite(scores).sum())) < max(_FEWEST_FEATURES, len(quizzes) / 2):
        reason = f"the judge gave a readable answer for only {scored} of {len(quizzes)} features"
        return Gap("auto_interp", name, reason, "Use a stronger judge; its replies are in calls.jsonl")
    return UnitScores("auto_interp", name, scores, np.ones(len(quizzes)))
