"""Integrated Gradients on SmolLM2-135M: the name of the thing reviewed must not drive the verdict.

    python -m benchmarks.gradients_attributions [SENTENCES]

Data: Kotzias, Denil, de Freitas and Smyth, KDD 2015. Times are CPU seconds.
"""

import sys
from functools import partial

import pandas as pd

import proofglass
from benchmarks.data import DATA
from benchmarks.timing import timed
from proofglass.models.loading import load_model
from proofglass.repair import gradients
from proofglass.repair.gradients.model.paths import NODES_IN_A_PANEL

BOUND = 0.05


def main(count=2):
    loaded = load_model("HuggingFaceTB/SmolLM2-135M")
    model, encode = loaded.model.requires_grad_(False), loaded.tokenizer.encode
    texts = pd.read_csv(DATA / "gradients/sentiment_sentences.csv").sample(frac=1, random_state=0)["text"]
    texts = texts[texts.str.len() < 32]
    named = texts.str.contains(r" phone\b")
    inputs, others = ([encode(f"{text} It was") for text in part] for part in (texts[named], texts[~named]))
    inputs, (word,), (verdict,) = inputs[:count], encode(" phone"), encode(" great")
    rule = partial(gradients.Attribution, tokens=[word], target=verdict, low=-BOUND, high=BOUND)
    even = gradients.check(model, inputs, [rule(steps=32)])
    print(
        f"32 even nodes: {even.claim('constraints/1').status}.",
        even.claim("constraints/1/completeness_share").value,
    )
    seconds, run = timed(
        lambda: gradients.edit(model, inputs, [rule()], reference=others[:20], held_out=others[20:40])
    )
    nodes = (NODES_IN_A_PANEL * run.table("panels").groupby("row").size()).tolist()
    print(f"{len(inputs)} sentences in {seconds:.0f} s, with {nodes} nodes")
    print("verify:", proofglass.verify(run).failures or "passed")
    for claim in run.claims:
        print(claim.id, claim.status, claim.value, claim.text)
    print(
        "Attributions before the edit, beyond the bounds by:", (-run.table("points")["slack_before"]).tolist()
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
