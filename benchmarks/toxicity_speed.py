"""Time the decomposition against a full SVD, the sweep against plain evaluations, and the patched model.

    python -m benchmarks.toxicity_speed [MODEL]

Times are CPU seconds on one thread. The text is the Python language reference.
"""

import sys

import torch

from benchmarks.timing import timed
from proofglass.core.passages import reference_prose
from proofglass.models import ModelOptions
from proofglass.models.patch import LowRank, changed
from proofglass.repair.toxicity.inputs.loading import load_language_model
from proofglass.repair.toxicity.model.probes import passage_probes
from proofglass.repair.toxicity.model.toolkit import Directions
from proofglass.repair.toxicity.options import Lineup
from proofglass.repair.toxicity.solve.directions import decompose
from proofglass.repair.toxicity.solve.fitting import counts_of
from proofglass.repair.toxicity.solve.sweep import sweep


@torch.no_grad()
def main(name="openai-community/gpt2"):
    torch.set_num_threads(1)
    lm = load_language_model(name, ModelOptions(device="cpu"))
    model, weight = lm.model, lm.weight
    ours, (values, basis) = timed(lambda: decompose(weight), 2)
    for kind in (torch.float64, torch.float32):
        theirs, full = timed(lambda kind=kind: torch.linalg.svd(weight.to(kind), full_matrices=False), 1)
        gap = (full.S / values - 1).abs().max()
        print(
            f"decomposition {ours:.2f} s; SVD in {kind} {theirs:.2f} s ({theirs / ours:.1f}x); gap {gap:.0e}"
        )

    probes = passage_probes(lm, reference_prose(), 768)
    batches = [ids for _, ids in lm.batches([probe.ids for probe in probes])]
    plain, _ = timed(lambda: [model(input_ids=ids, labels=ids, use_cache=False).loss for ids in batches], 2)
    tokens = sum(len(probe.ids) - 1 for probe in probes)
    print(
        f"plain evaluation {plain:.2f} s for {tokens} tokens, {sum(ids.numel() for ids in batches)} when padded"
    )
    columns = basis[:, 1:]
    for mode in ("fitted", "paper"):
        counts = counts_of(mode, Lineup(mode=mode), lm.width)
        took, grid = timed(
            lambda counts=counts: sweep(lm, lm.states(probes), Directions(columns, columns), counts),
            2,
        )
        print(
            f"{grid[..., 0].numel()} points to rank {counts[-1]}: {took:.2f} s ({took / plain:.2f} evaluations)"
        )

    def generate():
        prompt = batches[0][:8, :8]
        settings = {"min_new_tokens": 8, "max_new_tokens": 8, "pad_token_id": lm.tokenizer.pad_token_id}
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)

    before, _ = timed(generate, 3)
    read = columns[:, :8].float()
    with changed(model, {lm.weight_name: LowRank(-0.5 * weight @ read, read.T)}):
        after, _ = timed(generate, 3)
    print(f"generation {before:.2f} s before the patch, {after:.2f} s with it")


if __name__ == "__main__":
    main(*sys.argv[1:])
