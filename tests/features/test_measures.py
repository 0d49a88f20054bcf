"""Each measure on a planted case, where one coder has the property and another lacks it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from proofglass.features.model.coders import Dictionary
from proofglass.features.model.corpus import sample_corpus
from proofglass.features.model.layer import LayerView
from proofglass.features.model.outcomes import Gap
from proofglass.features.solve.measures.absorption import absorbed, fit_absorption, score_absorption
from proofglass.features.solve.measures.entities import Facts
from proofglass.features.solve.measures.interpretation import interpretation, watch_for
from proofglass.features.solve.measures.judging import Interpreter, read_answer
from proofglass.features.solve.measures.probes import Code, Vectors
from proofglass.features.solve.measures.ravel import Ravel
from proofglass.features.solve.measures.spurious import fit_spurious, score_spurious
from proofglass.features.solve.measures.topics import fit_topics, score_topics
from proofglass.features.solve.survey import survey
from proofglass.models import Caller, CallLog, open_model
from tests.features import tiny


def results(outcomes):
    return {(o.coder, o.metric): o.reason if isinstance(o, Gap) else o.estimate().value for o in outcomes}


def planted(signal, seed, *, noise=0.3, width=40):
    """Put the signal on the first axes. One coder has those axes, and one has only the others."""
    outputs = np.random.default_rng(seed).normal(0, noise, (len(signal), width))
    outputs[:, : signal.shape[1]] += signal
    axes, rest = np.eye(width), slice(signal.shape[1], None)
    return Vectors(outputs, {"planted": Code(outputs, axes), "blind": Code(outputs[:, rest], axes[rest])})


def test_probing_and_perturbation_find_one_feature_for_each_class():
    labels = np.arange(900) % 3
    train, test = (planted(3 * np.eye(3)[labels], seed) for seed in (0, 1))
    found = results(score_topics(test, labels, fit_topics(train, labels, 1)))
    assert found["planted", "sparse_probing"] > 0.99 and found["planted", "tpp"] > 0.15
    assert found["blind", "sparse_probing_5"] == pytest.approx(0.5, abs=0.04)
    assert found["blind", "tpp"] == pytest.approx(0, abs=0.01)


def test_shuffled_labels_probe_at_chance_and_leave_nothing_to_perturb():
    labels = np.arange(900) % 3
    train, test = (
        planted(np.random.default_rng(seed).permutation(np.eye(3)[labels]), seed) for seed in (0, 1)
    )
    found = results(score_topics(test, labels, fit_topics(train, labels, 1)))
    assert found["planted", "sparse_probing"] == pytest.approx(0.5, abs=0.04)
    assert "nothing to perturb" in found["planted", "tpp"]


@pytest.mark.parametrize("strengths", [(1, 3), (3, 1)])
def test_removing_the_spurious_feature_closes_the_gap(strengths):
    cells = np.arange(1200) % 4
    signal = (np.column_stack([cells // 2, cells % 2]) - 0.5) * strengths * 2
    train, test = (planted(signal, seed) for seed in (0, 1))
    fitted = fit_spurious(train, cells, 1)
    found = results(score_spurious(test, cells, fitted))
    assert fitted["wanted"] == np.argmin(strengths)
    assert found["planted", "scr"] > 0.9 and abs(found["blind", "scr"]) < 0.1


def test_a_label_that_no_probe_learns_makes_removal_unknown():
    cells = np.arange(1200) % 4
    train, test = (planted(3.0 * (cells // 2)[:, None], seed) for seed in (0, 1))
    assert "no gap" in results(score_spurious(test, cells, fit_spurious(train, cells, 1)))["planted", "scr"]


@pytest.mark.parametrize(
    ("own", "other", "share", "full"), [(2, 6, 0.75, 0), (2, 3, 0, 0), (0, 5, 1, 1), (10, 5, 0, 0)]
)
@pytest.mark.parametrize("length", [1, 4])
def test_absorption_of_single_words(own, other, share, full, length):
    code = Code(np.array([[own, other]]) / length, length * np.array([[1.0, 0], [1, 0]]))
    found = absorbed(np.array([[10.0, 0]]), code, np.array([2.0, 0, 0]), np.array([0]))
    assert np.concatenate(found) == pytest.approx([share, full])


def spelled(seed, noise):
    letters, swallowed = np.arange(1040) % 26, np.arange(1040) // 26 % 40 < 1
    own = np.eye(26)[letters]
    outputs = own + np.random.default_rng(seed).normal(0, noise, own.shape)
    split = Code(
        np.hstack([own * ~swallowed[:, None], own * swallowed[:, None]]), np.vstack([np.eye(26)] * 2)
    )
    return Vectors(outputs, {"clean": Code(own, np.eye(26)), "absorbing": split}), letters


def test_planted_absorption_of_one_word_in_forty_is_measured():
    found = results(score_absorption(*spelled(1, 0.02), fit_absorption(*spelled(0, 0.02))))
    assert found["clean", "absorption"] == 0
    assert found["absorbing", "absorption"] == pytest.approx(1 / 40)
    assert found["absorbing", "full_absorption"] == pytest.approx(1 / 40)


def test_a_layer_that_cannot_spell_makes_absorption_unknown():
    found = results(score_absorption(*spelled(1, 2), fit_absorption(*spelled(0, 2))))
    assert "barely spells" in found["clean", "absorption"]


class Planted:
    """A network whose layer outputs a fixed vector for each token."""

    device, blocks = torch.device("cpu"), (torch.nn.Linear(1, 1),)
    loaded = SimpleNamespace(context_tokens=64)

    def __init__(self, words, vectors):
        self.tokenizer, self.vectors = tiny.tokenizer(words), torch.cat([0 * vectors[:2], vectors])

    def read(self, ids, sites):
        return dict.fromkeys(sites, self.vectors[ids])


def axes(directions, threshold=0.0):
    bias = torch.full((len(directions),), -threshold)
    return Dictionary(
        encoder=directions, encoder_bias=bias, directions=directions, bias=0 * directions[0], rule="relu"
    )


def reader(messages):
    """A judge who names the marked word, and then looks for it."""
    prompt = messages if isinstance(messages, str) else messages[-1]["content"]
    if "described as follows" not in prompt:
        return re.search(r"<< ?(\w+)>>", prompt)[1]
    word = re.search(r"follows: (\w+)", prompt)[1]
    return ", ".join(re.findall(rf"^(\d+)\..*\b{word}\b", prompt, re.MULTILINE)) or "None"


def weigher(likelihood):
    """A judge who gives each reply a likelihood, from the words that it shares with the prompt."""

    def answer(messages):
        prompt, reply = (message["content"].split() for message in messages)
        return str(likelihood(len(set(reply[3:]) & set(prompt))))

    model = open_model(answer)
    model.identity = {**model.identity, "weighs": True}
    return model


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        (reader, 1),
        (lambda _: "None", 0.5),
        (lambda _: "Hard to say", None),
        (weigher(lambda shared: shared - 9), 1),
        (weigher(lambda shared: -shared), 0.3),
        (weigher(lambda _: "nan"), None),
    ],
)
def test_a_feature_for_one_word_is_interpreted_by_a_judge_who_reads(judge, expected):
    words = tiny.WORDS[:60]
    network = Planted(words, torch.eye(60))
    view = LayerView(network, 0, {"words": axes(torch.eye(60))})
    corpus = sample_corpus(
        network.tokenizer, tiny.passages(200, words=words), tokens=10**5, context=64, seed=0
    )
    watch, asking = watch_for(view, 6, 0), Interpreter(open_model(judge), Caller(CallLog()))
    found = results(
        interpretation(view, corpus, survey(view, corpus, watch), watch, features=6, judge=asking)
    )
    assert found["words", "token_interp"] == 1
    assert found["words", "auto_interp"] == (
        pytest.approx(expected) if expected else "the judge gave a readable answer for only 0 of 6 features"
    )


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("1, 3", [1, 3]),
        ("Hm.\nAnswer: 2 and 4.", [2, 4]),
        ("None.", []),
        ("9", None),
        ("Not 1, maybe 2", None),
    ],
)
def test_only_a_plain_list_of_excerpts_is_an_answer(reply, picked):
    found = read_answer(reply, 4)
    assert (found if found is None else (found.nonzero()[0] + 1).tolist()) == picked


class Atlas(Planted):
    """Answers "ENTITY land" from four axes at the entity, and "ENTITY tongue" from the next four."""

    def __init__(self, count):
        self.values = [
            [f"{kind}{n // step % 4}" for n in range(count)] for kind, step in (("l", 1), ("t", 4))
        ]
        self.entities = [f"e{n}" for n in range(count)]
        unit = torch.eye(10)
        facts = torch.stack([unit[n % 4] + unit[4 + n // 4 % 4] for n in range(count)])
        answers = [f"{kind}{n}" for kind in "lt" for n in range(4)]
        super().__init__(
            [*answers, "land", "tongue", *self.entities], torch.cat([0 * unit[:8], unit[8:], facts])
        )

    def logits_from(self, layer, hidden, where):
        asked = hidden[:, 2, 8:].repeat_interleave(4, 1)
        return torch.nn.functional.pad(5 * hidden[:, 1, :8] * asked, (2, 0))


def ravel(count):
    network = Atlas(count)
    whole = torch.unique(network.vectors[12:], dim=0)
    coders = {"separate": axes(torch.eye(10)), "entangled": axes(whole, threshold=1.0)}
    facts = Facts(network.entities, network.values, [(0, "%s land"), (1, "%s tongue")], columns=[])
    measure = Ravel(facts, count, 0)
    view = LayerView(network, 0, coders)
    return results(measure.score(view, measure.fit(view)))


def test_ravel_edits_one_attribute_only_where_features_separate_them():
    found = ravel(320)
    assert (found["separate", "ravel_causality"], found["separate", "ravel_isolation"]) == (1, 1)
    assert found["entangled", "ravel_causality"] + found["entangled", "ravel_isolation"] < 1.4


def test_too_few_known_entities_make_ravel_unknown():
    assert "for 32 entities" in ravel(32)["separate", "ravel_causality"]
