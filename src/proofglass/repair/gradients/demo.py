"""A model of diabetes progression that must not fall as body mass or blood pressure rises.

The data is scikit-learn's copy of Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression" (2004).
"""

import torch
from sklearn.datasets import load_diabetes

from proofglass.core.options import Out
from proofglass.core.run import Run
from proofglass.repair.gradients.api import edit
from proofglass.repair.gradients.model.constraints import Box, Monotone

_FEATURES = {"bmi": "body mass", "bp": "blood pressure"}
_TRAINING_ROWS = 330


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    """Train a small network freely, then prove it monotone over the whole range of the data."""
    data = load_diabetes(scaled=False, as_frame=True)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        order = torch.randperm(len(data.target))
        inputs = torch.tensor(data.data[list(_FEATURES)].to_numpy()).float()[order]
        targets = torch.tensor(data.target.to_numpy()).float()[order]
        model = _trained(inputs[:_TRAINING_ROWS], targets[:_TRAINING_ROWS])
    box = Box.around(inputs)
    return edit(
        model,
        inputs[:_TRAINING_ROWS],
        [Monotone(feature=name, over=box) for name in _FEATURES.values()],
        features=list(_FEATURES.values()),
        held_out=inputs[_TRAINING_ROWS:],
        held_out_targets=targets[_TRAINING_ROWS:],
        seed=seed,
        out=out,
        force=force,
    )


def _trained(inputs: torch.Tensor, targets: torch.Tensor) -> torch.nn.Module:
    nn = torch.nn
    standardise = nn.BatchNorm1d(2, affine=False, momentum=None)
    model = nn.Sequential(
        standardise, nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(1000):
        optimiser.zero_grad()
        nn.functional.mse_loss(model(inputs)[:, 0], targets).backward()
        optimiser.step()
    return model.eval()
