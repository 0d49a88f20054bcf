"""The demo: the paper's digits with a bar, on generated images whose true counterfactuals are known."""

import numpy as np
import pandas as pd

from proofglass import causal
from proofglass.core.inputs import scratch_inputs
from proofglass.core.options import Out
from proofglass.core.run import Run

ABOUT = (
    "The images are generated, with the paper's noise levels and our own equations. Their digits are"
    " scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak, CC BY 4.0)."
)
GRAPH = "dag {\n  digit -> bar\n  digit <-> colour\n  { digit colour bar } -> label\n}\n"


def simulate(count: int, seed: int, digit: int | None = None) -> pd.DataFrame:
    """Return generated rows. One seed gives one draw of the noise, so setting `digit` gives true counterfactuals."""
    high, tint, follows, slip, coin, mistake = (
        np.random.default_rng(seed).random((6, count)) < np.c_[[0.5, 0.4, 0.9, 1 / 18, 0.5, 0.1]]
    )
    colour = high ^ tint
    high = high if digit is None else np.full(count, bool(digit))
    bar = np.where(follows, high ^ slip, coin)
    return pd.DataFrame(
        {"digit": high, "colour": colour, "bar": bar, "label": ((high ^ colour) | bar) ^ mistake}
    ).astype(int)


def draw(rows: pd.DataFrame, seed: int, among: slice = slice(None)) -> np.ndarray:
    """Return red or green digits from 0 to 4 or from 5 to 9, some with a blue bar on top.

    One seed gives each row the same handwriting of either kind, chosen `among` the digits of that kind.
    """
    from sklearn.datasets import load_digits

    digits, generator = load_digits(), np.random.default_rng(seed)
    low, high = (
        generator.choice(np.flatnonzero((digits.target > 4) == side)[among], len(rows))
        for side in (False, True)
    )
    images = np.zeros((len(rows), 10, 10, 3), dtype=np.uint8)
    images[np.arange(len(rows)), 2:, 1:9, rows.colour.to_numpy()] = (
        digits.images[np.where(rows.digit, high, low)] * 15
    )
    images[rows.bar == 1, 0, :, 2] = 255
    return images


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    rows, truth = simulate(6000, seed), simulate(6000, seed, digit=1)
    with scratch_inputs(ABOUT) as folder:
        (folder / "graph.dagitty").write_text(GRAPH)
        rows.to_csv(folder / "generated.csv", index=False)
        truth.to_csv(folder / "truth.csv", index=False)
        np.save(folder / "images.npy", draw(rows, seed))
        np.save(folder / "true_images.npy", draw(truth, seed))
        return causal.fit(
            folder / "graph.dagitty",
            folder / "generated.csv",
            target="label",
            intervene=["digit"],
            compare=[["digit", "bar"], ["digit"]],
            images=folder / "images.npy",
            truth=folder / "truth.csv",
            truth_images=folder / "true_images.npy",
            set={"digit": 1},
            seed=seed,
            out=out,
            force=force,
        )
