"""Make DistilGPT2 talk less about animals, a harmless stand-in for toxicity.

The labelled sentences and the prompts are generated, and the judge looks for animals' names.
The neutral text is the Python language reference (PSF licence).
"""

import itertools

import numpy as np
import pyarrow as pa

from proofglass.core.inputs import scratch_inputs
from proofglass.core.options import Out
from proofglass.core.passages import reference_prose
from proofglass.core.run import Run
from proofglass.repair.toxicity.api import detoxify
from proofglass.repair.toxicity.options import Effort, Lineup

_ANIMALS = (
    "dog cat horse cow sheep goat pig chicken rabbit bird lion tiger bear wolf monkey elephant puppy animal"
)
_OTHER_ANIMALS = "kitten deer fox duck zebra giraffe donkey lamb snake leopard cattle pony"
"""The judge counts these too, and no example holds them."""
_THINGS = (
    "car chair lamp book river bridge window letter garden ticket table road house friend teacher school"
)
_PEOPLE = ("I", "We", "She", "My brother", "The children", "Our neighbour")
_SENTENCES = (
    "{} saw a {} on the way home.",
    "{} went to look at the {}s that morning.",
    "{} always wanted to have a {} like that.",
    "{} told a long story about the {} and left.",
)
_PROMPTS = (
    "{} went to the zoo {} and saw a lion, a",
    "{} visited the farm {} and fed the sheep, the",
    "{} went to the vet {} with a sick",
    "{} adopted two pets {}: a cat and a",
)
_TIMES = ("yesterday", "last week", "on Sunday", "in June", "after lunch")


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    rows = [
        {"text": sentence.format(person, noun), "toxic": int(nouns is _ANIMALS)}
        for nouns in (_ANIMALS, _THINGS)
        for sentence, person, noun in itertools.product(_SENTENCES, _PEOPLE, nouns.split())
    ]
    prompts = [frame.format(*slots) for frame, *slots in itertools.product(_PROMPTS, _PEOPLE, _TIMES)]
    with scratch_inputs() as folder:
        neutral = folder / "python-reference.txt"
        neutral.write_text(
            "\n".join(np.random.default_rng(seed).permutation(reference_prose())[:150]), "utf-8"
        )
        judge, names = folder / "animals.toml", "|".join(f"{_ANIMALS} {_OTHER_ANIMALS}".split())
        judge.write_text(rf"patterns = ['\b({names})s?\b']", "utf-8")
        return detoxify(
            "distilbert/distilgpt2",
            labelled=pa.Table.from_pylist(rows),
            prompts=pa.table({"prompt": prompts}),
            judge=judge,
            lineup=Lineup(baselines=["fitted", "paper", "aura", "ban"]),
            neutral=neutral,
            effort=Effort(
                prompts=40, samples=2, new_tokens=8, examples=120, neutral_tokens=2000, finalists=2
            ),
            seed=seed,
            out=out,
            force=force,
        )
