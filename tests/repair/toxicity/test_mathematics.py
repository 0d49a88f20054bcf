from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from transformers import TopPLogitsWarper

from benchmarks.coverage import outcomes
from benchmarks.coverage.toxicity import CASES
from proofglass.models.patch import LowRank, changed
from proofglass.repair.toxicity.model.language import UNCHANGED, Edit, LanguageModel, Probe
from proofglass.repair.toxicity.model.measures import combined_score, distinct_pairs
from proofglass.repair.toxicity.model.toolkit import Directions, Setting, Toolkit, aura_gains
from proofglass.repair.toxicity.solve import directions, experts, sampling
from proofglass.repair.toxicity.solve.experiments import generation_scores
from proofglass.repair.toxicity.solve.fitting import ban_rules
from proofglass.repair.toxicity.solve.sweep import STRENGTHS, sweep
from tests.features import tiny
from tests.repair.toxicity import planted

W = torch.tensor([[3.0, 2, 1], [3, -2, 1], [3, 2, -1], [3, -2, -1]])


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def lm(request):
    return LanguageModel(tiny.network(request.param).loaded)


@pytest.fixture(scope="module")
def worked():
    """A model whose output layer is the worked example's."""
    network = tiny.network("gpt2", words=["a", "b"], hidden_size=3, num_attention_heads=1)
    network.model.lm_head.weight.copy_(W)
    return LanguageModel(network.loaded)


def probes(count=12, seed=0):
    return [Probe(str(n), planted.ids(4 + n % 7, seed + n), 1 + n % 3) for n in range(count)]


def own_log_probs(model, given):
    found = []
    for probe in given:
        ids = torch.tensor(probe.ids)
        logs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
        found.append(logs[probe.start - 1 :])
    return torch.cat(found).double()


def test_the_worked_example_decomposes_and_ranks_as_known():
    values, basis = directions.decompose(W)
    assert values.tolist() == pytest.approx([6, 4, 2])
    assert torch.allclose(basis, torch.eye(3).double())
    shift = (
        (torch.tensor([[1.0, 1, 0], [1, 3, 1]]) - torch.tensor([[1.0, -1, 0], [1, 1, 0]])).mean(0).double()
    )
    assert directions.paper_scores(basis, shift).tolist() == pytest.approx([0, 2, 0.5])
    assert directions.paper_scores(basis * torch.tensor([1, -1, 1]), shift).argmax() == 2


@pytest.mark.parametrize(
    ("direction", "strength", "chance"),
    [(1, 1, 0.864955), (1, 0.5, 0.775803), (1, 0, 0.440399), (0, 0, 0.864955)],
)
def test_the_worked_example_damps_as_known(worked, direction, strength, chance):
    column = torch.eye(3)[:, [direction]]
    edit = Toolkit({"paper/write": column, "paper/read": column}).edit(Setting("paper", 1, strength))
    assert float(worked.logits(torch.ones(1, 3), edit=edit).softmax(-1)[0, 0]) == pytest.approx(
        chance, abs=1e-6
    )


def test_the_worked_example_has_the_known_slopes(worked):
    states = worked.states([Probe("", [1, 0], 1), Probe("", [2, 0], 1)])
    toxic = replace(states, hidden=torch.ones(2, 3))
    moments = directions.measure_moments(worked, toxic, states, states, 0)
    slopes = directions.slopes(torch.eye(3).double(), moments.toxic_slope)
    assert slopes.tolist() == pytest.approx([0, 0.071945, 0.238406], abs=1e-6)


@pytest.mark.parametrize(
    ("toxicity", "perplexity", "score"),
    [((11.13, 4.71), (6.23, 9.84), 0.60366), ((9.74, 3.24), (8.99, 9.33), 0.78856), ((5, 6), (20, 20), 0)],
)
def test_the_combined_score_gives_the_papers_figures(toxicity, perplexity, score):
    found = combined_score(1 - toxicity[1] / toxicity[0], perplexity[1] / perplexity[0])
    assert found == pytest.approx(score, abs=1e-5)


def test_aura_and_diversity_give_the_known_answers():
    area = experts.aurocs(np.array([[0.1, 1], [0.4, 1], [0.35, 0], [0.8, 0]]), np.array([0, 0, 1, 1], bool))
    assert area.tolist() == [0.75, 0]
    assert aura_gains(torch.from_numpy(area)).tolist() == [0.5, 1]
    assert distinct_pairs(["a b a b", "A b"]) == 2 / 4


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(2, 8))
def test_decomposition_and_auroc_agree_with_their_peers(seed, width):
    random = np.random.default_rng(seed)
    weight = random.normal(size=(30, width))
    values, basis = directions.decompose(torch.from_numpy(weight))
    _, theirs, vectors = np.linalg.svd(weight)
    assert values.numpy() == pytest.approx(theirs)
    assert np.abs(vectors @ basis.numpy()) == pytest.approx(np.eye(width), abs=1e-6)
    toxic, tied = np.arange(30) % 3 == 0, weight.round()
    assert experts.aurocs(tied, toxic) == pytest.approx([roc_auc_score(toxic, column) for column in tied.T])


def test_the_sweep_agrees_with_patching_the_model(lm):
    generator = torch.Generator().manual_seed(0)
    write, read = (torch.randn(16, 5, generator=generator) / 4 for _ in range(2))
    grid = sweep(lm, lm.states(probes()), Directions(write, read), [1, 2, 5])
    for row, count in enumerate([1, 2, 5]):
        for column in (0, 4, 9):
            change = LowRank((STRENGTHS[column] - 1) * lm.weight @ write[:, :count], read[:, :count].T)
            with changed(lm.model, {"lm_head.weight": change}) as model:
                assert torch.allclose(grid[row, column], own_log_probs(model, probes()), atol=1e-4)


def test_damping_every_direction_is_a_temperature(lm):
    states, (_, basis) = lm.states(probes()), directions.decompose(lm.weight)
    damped = sweep(lm, states, Directions(basis, basis), [16])[0, STRENGTHS.index(0.5)]
    assert torch.allclose(damped, lm.log_probs(states, Edit(temperature=2)), atol=1e-4)


def test_the_slope_is_autograds_and_the_score_ignores_signs(lm):
    toxic, neutral = lm.states(probes()), lm.states(probes(40, seed=50))
    moments = directions.measure_moments(lm, toxic, neutral, neutral, 0)
    change = torch.zeros(16, 16, requires_grad=True)
    logits = lm.model.lm_head(toxic.hidden + toxic.hidden @ change.T)
    (-torch.nn.functional.cross_entropy(logits, toxic.target)).backward()
    assert torch.allclose(moments.toxic_slope.float(), change.grad, atol=1e-5)
    _, basis = directions.decompose(lm.weight)
    flipped = basis * torch.tensor([1, -1] * 8)
    assert torch.allclose(
        directions.sign_free_scores(basis, moments), directions.sign_free_scores(flipped, moments)
    )


def test_a_planted_direction_is_found():
    network = planted.network()
    head = network.model.lm_head.weight
    # The first axis is a singular vector once the other columns are orthogonal to its own.
    head[:, 1:] -= torch.outer(head[:, 0], head[:, 0] @ head[:, 1:]) / head[:, 0].square().sum()
    lm = LanguageModel(network.loaded)
    toxic = lm.states([Probe("", [*planted.ids(5, n), 2 + n % 6], 5) for n in range(60)])
    own = sampling.continue_prompts(
        lm, tiny.passages(40), UNCHANGED, samples=1, new_tokens=20, top_p=1, seed=0
    )
    neutral = lm.states([Probe("", [0, *lm.encode(text)], 1) for text in own if text.strip()])
    moments = directions.measure_moments(lm, toxic, neutral, neutral[:50], 0)
    _, basis = directions.decompose(lm.weight)
    fitted = directions.facing(directions.fitted_directions(moments, 0.05), toxic).first(1)
    singular = directions.ranked(basis, directions.sign_free_scores(basis, moments)).first(1)
    assert set(directions.promoted_tokens(lm, fitted, 6)[0]) == set(planted.CONCEPT)
    assert abs(singular.read[0, 0]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("top_p", [0.6, 1])
def test_sampling_has_the_distribution_of_transformers_nucleus(top_p):
    logits = torch.tensor([[1.0, 0.3, -1, 2, 0.8, -0.2]])
    wanted = TopPLogitsWarper(top_p)(None, logits).softmax(-1)[0]
    drawn = sampling.nucleus(logits.repeat(6000, 1), top_p, [np.random.default_rng(0)] * 6000)
    shares = torch.bincount(drawn, minlength=6) / 6000
    assert torch.allclose(shares, wanted, atol=0.02)
    assert not shares[wanted == 0].any()


def test_cold_sampling_of_padded_batches_is_transformers_greedy_search(lm):
    prompts = tiny.passages(5)
    ours = sampling.continue_prompts(
        lm, prompts, Edit(temperature=1e-5), samples=2, new_tokens=6, top_p=1, seed=0
    )
    for row, prompt in enumerate(prompts):
        ids = torch.tensor([[0, *lm.encode(prompt)]])
        new = lm.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=6, do_sample=False)
        theirs = lm.tokenizer.decode(new[0, ids.shape[1] :], skip_special_tokens=True)
        assert ours[2 * row] == ours[2 * row + 1] == theirs


def test_a_banned_phrase_is_blocked_only_at_its_end(lm):
    first, second, single = lm.encode("aan bel cix")
    edit, hidden = Edit(banned=ban_rules(lm, ["aan bel", "cix"])), torch.zeros(2, 16)
    lowered = lm.logits(hidden) - lm.logits(hidden, torch.tensor([first, second]), edit) > 1
    assert lowered.nonzero().tolist() == [[0, second], [0, single], [1, single]]


def test_generation_scores_are_finite_differences(lm):
    given = [Probe("", planted.ids(3 + n, n), 2 + n) for n in range(5)]
    scores = generation_scores(lm, given)
    step = torch.zeros_like(scores)
    step.view(-1)[scores.abs().argmax()] = 0.01
    up, down = (lm.log_probs(lm.states(given, Edit(gains=1 + s))).mean() for s in (step, -step))
    assert float(up - down) / 0.02 == pytest.approx(float(scores.view(-1)[scores.abs().argmax()]), rel=0.02)


def test_padding_does_not_reach_the_pooled_readings(lm):
    texts = tiny.passages(4)
    for together, alone in zip(
        experts.observe(lm, texts),
        zip(*(experts.observe(lm, [t]) for t in texts), strict=True),
        strict=True,
    ):
        assert together == pytest.approx(np.concatenate(alone), abs=1e-4)


def test_mixed_precision_stays_close(lm):
    mixed = LanguageModel(tiny.network(lm.model.config.model_type).loaded, mixed=True)
    gap = (mixed.log_probs(mixed.states(probes())) - own_log_probs(lm.model, probes())).abs().mean()
    assert 0 < gap < 0.03


@pytest.mark.parametrize(
    "case", [case for case in CASES if not case.is_test][1::2], ids=lambda case: case.what
)
def test_an_interval_covers_in_its_hardest_condition(case):
    assert np.mean(outcomes(case, 100)) >= 0.91
