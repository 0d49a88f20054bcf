"""Time gathering beside TransformerLens on GPT-2, and training beside SAELens on SmolLM2-135M, each at layer 6.

    pip install sae-lens
    python -m benchmarks.features_speed gather TEXT
    python -m benchmarks.features_speed train TEXT... [--cache DIR]

Each pair runs in one process, on the same tokens and one thread. Times are CPU seconds, without loading.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import timed
from proofglass.features.inputs.texts import read_passages
from proofglass.features.model.coders import decode
from proofglass.features.model.corpus import sample_corpus
from proofglass.features.solve.fitting import Trainer
from proofglass.features.solve.training import batches
from proofglass.models.activations import Network, Site
from proofglass.models.activations_kernels import arrange_for_reading, fast_products
from proofglass.models.activations_stream import batches_by_length, cache_activations, read_shard, scan
from proofglass.models.devices import has_fast_bfloat16
from proofglass.models.loading import load_model

MODEL, TRAINED_ON, SITE = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", Site(6, "ff_out")
WIDTH, K, BATCH = 1536, 32, 1024
PRODUCT_ROWS = 768
# Both sides use bfloat16 only where the processor has it, since emulating it is slower than float32.
HALF = has_fast_bfloat16(torch.device("cpu"))
DTYPES = ("float32", "bfloat16") if HALF else ("float32",)


def products_alone(network: Network, tokens: int) -> float:
    """Return the time that the matrix products up to the site take, which no way of gathering avoids."""
    blocks = network.blocks[: SITE.layer + 1]
    matrices = [weight.T for block in blocks for weight in block.parameters() if weight.dim() == 2]
    inputs = [torch.randn(PRODUCT_ROWS, matrix.shape[1]).to(matrix) for matrix in matrices]
    with torch.no_grad(), fast_products():
        seconds, _ = timed(lambda: list(map(torch.nn.functional.linear, inputs, matrices)), repeats=5)
    return seconds * tokens / PRODUCT_ROWS


def gather(texts: list[Path], tokens: int) -> None:
    from transformer_lens import TransformerBridge

    passages, hook = read_passages(texts), "blocks.6.hook_mlp_out"
    for dtype in DTYPES:
        network = Network(load_model(MODEL, dtype=dtype))
        arrange_for_reading(network.model)
        bridge = TransformerBridge.boot_transformers(MODEL, device="cpu", dtype=getattr(torch, dtype))
        rows = sample_corpus(network.tokenizer, passages, tokens=tokens, context=128, seed=0).rows

        def ours(network: Network = network, rows: list = rows) -> torch.Tensor:
            return torch.cat(list(scan(network, rows, [SITE], lambda batch: batch.at[SITE][batch.mask], "")))

        def theirs(groups: list, bridge: object = bridge, rows: list = rows, **options: int) -> torch.Tensor:
            parts = []
            for group in groups:
                ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(rows[n]).long() for n in group], True)
                with torch.no_grad():
                    found = bridge.run_with_cache(ids, names_filter=hook, **options)[1][hook]
                parts += [found[place, 1 : len(rows[n])] for place, n in enumerate(group)]
            return torch.cat(parts)

        plain = np.array_split(np.arange(len(rows)), -(-len(rows) // 8))
        by_length = batches_by_length(rows, network.device)
        arms = {
            "proofglass": ours,
            "TransformerLens, stop_at_layer": lambda plain=plain: theirs(plain, stop_at_layer=7),
            "TransformerLens, and our batches": lambda groups=by_length: theirs(groups, stop_at_layer=7),
        }
        ours(rows=rows[:4]), theirs([[0, 1, 2, 3]], stop_at_layer=7)
        results = {name: timed(arm, repeats=2) for name, arm in arms.items()}
        times = {name: seconds for name, (seconds, _) in results.items()}
        times["the products alone"] = products_alone(network, tokens)
        for name, seconds in times.items():
            ratio = seconds / times["proofglass"]
            print(f"{dtype:9} {name:34} {tokens / seconds:6,.0f} tokens/s  {ratio:.2f}x")
        first, *_, last = (found.float() for _, found in results.values())
        print(
            f"{dtype:9} relative difference of the activations: {(first - last).norm() / last.norm():.1e}",
            flush=True,
        )


def train(shards: list[Path], steps: int) -> None:
    """Choose SAELens's settings on short runs, train it until it gains little, and find how soon ours gets as far."""
    from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    choosing, held_out = (read_shard(shards.pop(), SITE).float() for _ in range(2))
    sample = read_shard(shards[0], SITE)
    # Like ours, SAELens gets vectors of unit variance, without the cost of estimating that.
    scale = sample.float().var(0).mean().sqrt()

    def theirs(count: int, rate: float, sparse: bool = False):
        torch.manual_seed(0)
        config = TopKTrainingSAEConfig(d_in=sample.shape[1], d_sae=WIDTH, k=K, use_sparse_activations=sparse)
        sae = TopKTrainingSAE(config)
        sae.b_dec.data = sample.float().mean(0) / scale
        schedule = {"lr": rate, "lr_end": rate / 10, "lr_decay_steps": count * 3 // 10}
        data = (batch.float() / scale for (batch,) in batches(shards, [SITE], BATCH, 0))
        settings = SAETrainerConfig(count * BATCH, BATCH, autocast=HALF and not sparse, **schedule)
        SAETrainer(settings, sae, data).fit()
        return lambda x: sae(x / scale) * scale

    def ours(count: int):
        trainer = Trainer(sample, sample, width=WIDTH, k=K, steps=count, rate=3e-3, seed=0)
        for _, (batch,) in zip(range(count), batches(shards, [SITE], BATCH, 0), strict=False):
            trainer.step(batch, batch)
        dictionary = trainer.dictionary()
        return lambda x: decode(dictionary, dictionary.encode({"ff_out": x}), {})

    def run(name: str, fit, count: int, x: torch.Tensor = held_out) -> tuple[float, float]:
        seconds, reconstruct = timed(lambda: fit(count))
        with torch.no_grad():
            score = float(1 - (reconstruct(x) - x).square().sum() / (x - x.mean(0)).square().sum())
        print(f"{name:44} {count:5} steps {seconds:6.1f} s  explained {score:.4f}", flush=True)
        return score, seconds

    ours(2), theirs(2, 1e-3)
    run("choosing: SAELens, sparse, in float32", partial(theirs, rate=3e-3, sparse=True), 30, choosing)
    rate = max(
        (1e-3, 3e-3, 1e-2),
        key=lambda rate: run(
            f"choosing: SAELens, rate {rate}", partial(theirs, rate=rate), steps // 10, choosing
        ),
    )
    targets = [
        run(f"SAELens, rate {rate}", partial(theirs, rate=rate), count) for count in (steps // 2, steps)
    ]
    reached = []
    for eighths in (2, 3, 4, 6, 8, 12):
        reached.append(run("proofglass", ours, steps * eighths // 8))
        if reached[-1][0] >= targets[-1][0]:
            break
    for target, allowed in targets:
        needed = min((seconds for score, seconds in reached if score >= target), default=None)
        print(
            f"{target:.4f} is reached {f'{allowed / needed:.1f} times sooner' if needed else 'by none of our runs'}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["gather", "train"])
    parser.add_argument("text", type=Path, nargs="+")
    parser.add_argument("--tokens", type=int, default=6000, help="to time gathering on")
    parser.add_argument("--steps", type=int, default=8000, help="of SAELens's longest run")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the training activations")
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.part == "gather":
        gather(given.text, given.tokens)
    else:
        network = Network(load_model(TRAINED_ON, dtype=DTYPES[-1]))
        arrange_for_reading(network.model)
        corpus = sample_corpus(
            network.tokenizer, read_passages(given.text), tokens=1_100_000, context=128, seed=0
        )
        with tempfile.TemporaryDirectory() as scratch:
            rows = corpus.split(22_000)[1].rows
            train(cache_activations(network, rows, [SITE], given.cache or Path(scratch)), given.steps)
