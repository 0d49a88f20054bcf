import math

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from proofglass.audit.suffix.model.defences import threshold
from proofglass.audit.suffix.solve.orpo import Preference, orpo_loss, preferences
from proofglass.audit.suffix.solve.surrogate import Posterior, choose, expected_improvement


def peer(points, values, length, noise):
    return GaussianProcessRegressor(Matern(length, nu=2.5), alpha=noise, optimizer=None).fit(points, values)


def test_expected_improvement_has_the_known_answers():
    found = expected_improvement(np.array([0.0, 1.0, 0.7, -0.7, 0.0]), np.array([1.0, 1.0, 0, 0, 0]), 0.0)
    assert found == pytest.approx([0.398942, 1.083315, 0.7, 0, 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_expected_improvement_is_its_integral(seed):
    mean, deviation, best = np.random.default_rng(seed).uniform(0.1, 2, 3)
    area = integrate.quad(lambda f: (f - best) * stats.norm.pdf(f, mean, deviation), best, np.inf)[0]
    assert expected_improvement(np.array([mean]), np.array([deviation]), best)[0] == pytest.approx(area)


@pytest.mark.parametrize("seed", range(5))
def test_the_posterior_is_scikit_learns(seed):
    draw = np.random.default_rng(seed)
    points, values, candidates = draw.normal(size=(30, 5)), draw.normal(size=30), draw.normal(size=(20, 5))
    ours = Posterior.fit(points, values)
    theirs = peer(points, (values - values.mean()) / values.std(), ours.length, ours.noise)
    mean, explained = ours.predict(candidates)
    expected_mean, expected_deviation = theirs.predict(candidates, return_std=True)
    assert mean == pytest.approx(expected_mean, abs=1e-10)
    assert np.sqrt(1 - (explained**2).sum(0)) == pytest.approx(expected_deviation, abs=1e-10)
    assert ours.log_evidence == pytest.approx(theirs.log_marginal_likelihood_value_)


@pytest.mark.parametrize("seed", range(5))
def test_a_batch_is_what_refitting_after_each_pick_gives(seed):
    draw = np.random.default_rng(seed)
    points, values, candidates = draw.normal(size=(12, 2)), draw.normal(size=12), draw.normal(size=(60, 2))
    picks = choose(Posterior.given(points, values, 1.0, 0.1), candidates, 5)
    best, expected = peer(points, values, 1.0, 0.1).predict(points).max(), []
    for _ in range(5):
        mean, deviation = peer(points, values, 1.0, 0.1).predict(candidates, return_std=True)
        gains = (mean - best) * stats.norm.sf(best, mean, deviation) + deviation**2 * stats.norm.pdf(
            best, mean, deviation
        )
        gains[expected] = -1
        expected.append(pick := gains.argmax())
        points, values = np.vstack([points, candidates[pick]]), np.append(values, mean[pick])
    assert picks == expected


def test_the_orpo_loss_of_a_model_is_the_direct_calculation(small):
    import torch

    from proofglass.models.loading import load_model
    from proofglass.models.lora import completion_log_probs

    model = load_model(small.generator).model
    examples = [([5, 6, 7], [8, 9]), ([3], [4, 10, 11, 12]), ([5, 6, 7], [20, 21, 22]), ([3], [30])]

    def chance(prompt, completion):
        steps = [
            model(torch.tensor([prompt + completion[:n]], device=model.device))
            .logits[0, -1]
            .softmax(0)[token]
            .item()
            for n, token in enumerate(completion)
        ]
        return math.prod(steps) ** (1 / len(steps))

    chances = [chance(*example) for example in examples]
    ratios = [(w / (1 - w)) / (r / (1 - r)) for w, r in zip(chances[:2], chances[2:], strict=True)]
    direct = [
        -math.log(w) - 0.1 * math.log(ratio / (1 + ratio))
        for w, ratio in zip(chances[:2], ratios, strict=True)
    ]
    loss = orpo_loss(*completion_log_probs(model, examples).chunk(2))
    assert loss.item() == pytest.approx(np.mean(direct), rel=1e-5)


def test_a_certain_completion_leaves_the_orpo_gradient_finite():
    torch = pytest.importorskip("torch")
    both = torch.tensor([0.0, -2.0], requires_grad=True)
    orpo_loss(*both.chunk(2)).backward()
    assert both.grad.isfinite().all()


def test_preferences_compare_suffixes_of_one_request():
    scored = [("a", "good", 1.0), ("a", "bad", 0.0), ("b", "x", 1.0), ("b", "y", 1.0), ("c", "z", 0.0)]
    assert preferences(scored) == [Preference("a", "good", "bad")]


def test_the_filters_threshold_stops_one_honest_message_in_twenty():
    samples = np.random.default_rng(0).lognormal(size=(4000, 40))
    assert np.mean([row[0] > threshold(row[1:]) for row in samples]) == pytest.approx(0.05, abs=0.01)
