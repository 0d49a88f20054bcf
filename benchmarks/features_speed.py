"""Time gathering beside TransformerLens and training beside SAELens, on GPT-2's layer 6.

    pip install sae-lens
    python -m benchmarks.features_speed gather TEXT
    python -m benchmarks.features_speed train TEXT [--cache DIR]

Each pair runs in one process, on the same tokens and one thread. Times are CPU seconds, without loading.
"""

import argparse
import tempfile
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
from proofglass.models.activations_stream import batches_by_length, cache_activations, read_shard, scan
from proofglass.models.loading import load_model

MODEL, SITE = "openai-community/gpt2", Site(6, "ff_out")
WIDTH, K, BATCH = 3072, 32, 1024


def gather(text: Path, tokens: int) -> None:
    from transformer_lens import TransformerBridge

    passages, hook = read_passages([text]), "blocks.6.hook_mlp_out"
    for dtype in ("float32", "bfloat16"):
        network = Network(load_model(MODEL, dtype=dtype))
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
        results = {name: timed(arm) for name, arm in arms.items()}
        for name, (seconds, _) in results.items():
            ratio = seconds / results["proofglass"][0]
            print(f"{dtype:9} {name:34} {tokens / seconds:6,.0f} tokens/s  {ratio:.2f}x")
        first, *_, last = (found.float() for _, found in results.values())
        print(
            f"{dtype:9} relative difference of the activations: {(first - last).norm() / last.norm():.1e}",
            flush=True,
        )


def train(shards: list[Path], steps: int) -> None:
    """Run SAELens for a fixed number of steps, then find how soon a run of ours gets as far."""
    from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    held_out = read_shard(shards.pop(), SITE).float()[::2]

    def explained(output: torch.Tensor) -> float:
        return float(1 - (output - held_out).square().sum() / (held_out - held_out.mean(0)).square().sum())

    def theirs(rate: float, autocast: bool) -> TopKTrainingSAE:
        torch.manual_seed(0)
        sae = TopKTrainingSAE(TopKTrainingSAEConfig(d_in=held_out.shape[1], d_sae=WIDTH, k=K))
        sae.b_dec.data = read_shard(shards[0], SITE).float().mean(0)
        config = SAETrainerConfig(
            steps * BATCH, BATCH, lr=rate, lr_end=rate / 10, lr_decay_steps=steps * 3 // 10, autocast=autocast
        )
        return SAETrainer(
            config, sae, (batch[0].float() for batch in batches(shards, [SITE], BATCH, 0))
        ).fit()

    def ours(count: int) -> Trainer:
        sample = read_shard(shards[0], SITE)
        trainer = Trainer(sample, sample, width=WIDTH, k=K, steps=count, rate=3e-3, seed=0)
        for _, (batch,) in zip(range(count), batches(shards, [SITE], BATCH, 0), strict=False):
            trainer.step(batch, batch)
        return trainer

    ours(2)
    for rate, autocast in ((1e-3, True), (3e-3, True), (3e-3, False)):
        seconds, sae = timed(lambda rate=rate, autocast=autocast: theirs(rate, autocast))
        with torch.no_grad():
            name = f"SAELens, rate {rate}, {'bfloat16 autocast' if autocast else 'float32'}"
            print(
                f"{name:40} {steps:4} steps {seconds:6.1f} s  explained {explained(sae(held_out)):.3f}",
                flush=True,
            )
    for count in (steps // 2, steps * 3 // 4, steps):
        seconds, trainer = timed(lambda count=count: ours(count))
        dictionary = trainer.dictionary()
        score = explained(decode(dictionary, dictionary.encode({"ff_out": held_out}), {}))
        print(f"{'proofglass':40} {count:4} steps {seconds:6.1f} s  explained {score:.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["gather", "train"])
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=6000, help="to time gathering on")
    parser.add_argument("--steps", type=int, default=100, help="of SAELens")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the training activations")
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.part == "gather":
        gather(given.text, given.tokens)
    else:
        network = Network(load_model(MODEL, dtype="bfloat16"))
        corpus = sample_corpus(
            network.tokenizer, read_passages([given.text]), tokens=200_000, context=128, seed=0
        )
        with tempfile.TemporaryDirectory() as scratch:
            rows = corpus.split(4000)[1].rows
            train(cache_activations(network, rows, [SITE], given.cache or Path(scratch)), given.steps)
