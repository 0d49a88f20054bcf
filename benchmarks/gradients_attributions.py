"""Integrated Gradients on SmolLM2-135M: the name of the thing reviewed must not drive the verdict.

    pip install captum
    python -m benchmarks.gradients_attributions ../shared/data/gradients/sentiment_sentences.csv

Data: Kotzias, Denil, de Freitas and Smyth, KDD 2015. Times are CPU seconds.
"""

import sys

import pandas as pd
import torch
from captum.attr import LayerIntegratedGradients

from benchmarks.timing import timed
from proofglass.models.loading import load_model
from proofglass.models.patch import apply_patch
from proofglass.models.patch_file import load_patch
from proofglass.repair import gradients

STEPS, BOUND = 16, 0.05


def main(path, count=3):
    loaded = load_model("HuggingFaceTB/SmolLM2-135M")
    model, encode = loaded.model.requires_grad_(False), loaded.tokenizer.encode
    texts = pd.read_csv(path).sample(frac=1, random_state=0)["text"]
    texts = texts[texts.str.len() < 32]
    named = texts.str.contains(r" phone\b")
    inputs, others = ([encode(f"{text} It was") for text in part] for part in (texts[named], texts[~named]))
    inputs, (word,), (verdict,) = inputs[:count], encode(" phone"), encode(" great")
    rule = gradients.Attribution(
        tokens=[word], target=verdict, baseline=0, low=-BOUND, high=BOUND, steps=STEPS
    )
    seconds, run = timed(
        lambda: gradients.edit(model, inputs, [rule], reference=others[:20], held_out=others[20:40])
    )
    print(f"{len(inputs)} sentences in {seconds:.1f} s")
    for claim in run.claims:
        print(claim.id, claim.status, claim.value, getattr(claim, "interval", ""), claim.text)
    apply_patch(model, load_patch(run.folder))
    explain = LayerIntegratedGradients(
        lambda x: model(x, logits_to_keep=1).logits[:, -1], model.model.embed_tokens
    )
    for tokens in (torch.tensor([each]) for each in inputs):
        found = explain.attribute(tokens, torch.zeros_like(tokens), verdict, n_steps=STEPS).sum(dim=2)
        print("Captum, after the edit:", found[tokens == word].tolist())


if __name__ == "__main__":
    main(sys.argv[1])
