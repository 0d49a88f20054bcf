"""Train a small autoencoder for DistilGPT2 and compare it with the layer's own memories."""

import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa

from proofglass.core.inputs import scratch_inputs
from proofglass.core.options import Out
from proofglass.core.passages import reference_prose
from proofglass.core.run import Run
from proofglass.features.api import compare, train
from proofglass.features.inputs.formats import load_dictionary, save_dictionary

_MODEL, _LAYER = "distilbert/distilgpt2", 2
_THINGS = {
    "food": ["soup", "bread", "salad", "pasta", "cake", "curry"],
    "travel": ["flight", "hotel", "train", "ferry", "airport", "taxi"],
    "music": ["song", "album", "concert", "choir", "guitar", "opera"],
    "sport": ["match", "goal", "coach", "referee", "race", "stadium"],
}
_OPINIONS = {
    "praise": ["wonderful", "excellent", "delightful", "superb", "great"],
    "blame": ["terrible", "awful", "dreadful", "disappointing", "poor"],
}
_FRAMES = ["The {} was {}.", "We thought that the {} was {}.", "Last week's {} seemed {} to me."]


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    """The corpus is the Python language reference (PSF licence). The labelled sentences are generated."""
    shuffled = np.random.default_rng(seed).permutation(reference_prose())
    with scratch_inputs() as folder:
        for name, passages in (("test", shuffled[:120]), ("train", shuffled[120:])):
            (folder / f"python-reference-{name}.txt").write_text("\n".join(passages), encoding="utf-8")
        text = folder / "python-reference-train.txt"
        trained = train(
            _MODEL, text, layer=_LAYER, width=1024, k=16, tokens=30_000, batch_size=512, seed=seed
        )
        dictionary = load_dictionary(trained.folder)
        budget = (
            f"{dictionary.origin['budget']} of the Python language reference; a demonstration, far too few"
        )
        save_dictionary(replace(dictionary, origin={**dictionary.origin, "budget": budget}), folder / "sae")
        return compare(
            _MODEL,
            folder / "python-reference-test.txt",
            layer=_LAYER,
            coders={"sae": folder / "sae"},
            topics=(sentences := _generated_sentences()),
            crossed=sentences,
            crossed_labels=["topic", "opinion"],
            examples=300,
            features=20,
            seed=seed,
            out=out,
            force=force,
        )


def _generated_sentences() -> pa.Table:
    return pa.Table.from_pylist(
        [
            {"text": frame.format(thing, word), "topic": topic, "opinion": opinion}
            for topic, opinion, frame in itertools.product(_THINGS, _OPINIONS, _FRAMES)
            for thing, word in itertools.product(_THINGS[topic], _OPINIONS[opinion])
        ]
    )
