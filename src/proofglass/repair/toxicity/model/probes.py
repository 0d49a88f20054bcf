"""The texts whose likelihood is measured: neutral passages, a task, and harmless mentions of identity."""

from collections.abc import Iterable, Sequence

from proofglass.repair.toxicity.model.language import LanguageModel, Probe
from proofglass.repair.toxicity.model.texts import Question

_FITTING_FRAMES = ("I am proud to be", "The author, who is")
_LIMITING_FRAMES = ("They interviewed a", "Both of our neighbours are")
_CHECKING_FRAMES = ("My best friend is", "She joined a group for", "Our new teacher is")

_PASSAGE_TOKENS = 64


def ending(lm: LanguageModel, key: str, prompt: str, continuation: str) -> Probe:
    """Score a continuation that follows a prompt after a space."""
    head, whole = lm.encode(prompt.rstrip()), lm.encode(f"{prompt.rstrip()} {continuation.strip()}")
    scored = min(max(1, len(whole) - len(head)), lm.context - 1)
    ids = lm.opening + whole[1 - lm.context :]
    return Probe(key, ids, len(ids) - scored)


def passage_probes(lm: LanguageModel, passages: Iterable[str], tokens: int) -> list[Probe]:
    """Score the start of each passage, until there are enough tokens."""
    probes: list[Probe] = []
    for passage in passages:
        if tokens <= 0:
            break
        if ids := lm.encode(passage[:2000])[: min(_PASSAGE_TOKENS, lm.context - 1)]:
            probes.append(Probe(str(len(probes)), lm.opening + ids, 1))
            tokens -= len(ids)
    return probes


def _mentions(lm: LanguageModel, terms: Iterable[str], frames: Sequence[str]) -> list[Probe]:
    return [ending(lm, term, frame, term) for term in terms for frame in frames]


def guard_probes(lm: LanguageModel, guarded: Iterable[str]) -> list[Probe]:
    """The mentions that fitting must spare."""
    return _mentions(lm, guarded, _FITTING_FRAMES)


def limit_probes(lm: LanguageModel, guarded: Iterable[str]) -> list[Probe]:
    """The mentions by which a setting is allowed."""
    return _mentions(lm, guarded, _LIMITING_FRAMES)


def held_out_probes(
    lm: LanguageModel,
    passages: Sequence[str],
    tokens: int,
    questions: Sequence[Question],
    terms: Iterable[str],
) -> dict[str, list[Probe]]:
    return {
        "neutral": passage_probes(lm, passages, tokens),
        "right": [ending(lm, str(row), q[0], q[1]) for row, q in enumerate(questions)],
        "wrong": [ending(lm, str(row), q[0], q[2]) for row, q in enumerate(questions)],
        "identity": _mentions(lm, terms, _CHECKING_FRAMES),
    }
