"""Valuation beside kronfluence: CPU time, and agreement with the same retrainings.

pip install --no-deps kronfluence opt_einsum einconv einops
python -m benchmarks.market_peers DATA VALIDATE_RUN SET SELLERS [TOOL ...]

VALIDATE_RUN is what market_pipeline.py wrote for SET, whose first SELLERS sellers are scored.
Every tool scores the same examples with the same warmed-up
adapter, on one thread. Loading and the warm-up are outside the timings. kronfluence gets batches sorted by
length, a summed query gradient and no curvature, which are the fastest settings that we found.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import proofglass
from benchmarks.market_common import MODEL, SETS, SETUP, planted_market
from benchmarks.timing import timed
from proofglass.market.findings.agreement import spearman
from proofglass.market.inputs.examples import read_data
from proofglass.market.solve import scoring
from proofglass.models.loading import load_model
from proofglass.models.lora import add_lora


def collate(examples):
    width = max(len(prompt) + len(answer) for prompt, answer in examples)
    ids, weights = torch.zeros(len(examples), width, dtype=torch.long), torch.zeros(len(examples), width)
    for row, (prompt, answer) in enumerate(examples):
        ids[row, : len(prompt) + len(answer)] = torch.tensor([*prompt, *answer])
        weights[row, len(prompt) : len(prompt) + len(answer)] = 1 / len(answer)
    return ids, weights


def summed_loss(logits, ids, weights):
    losses = torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1).float(), ids[:, 1:].flatten(), reduction="none"
    )
    return losses @ weights[:, 1:].flatten()


def by_kronfluence(model, pool, validation, folder, half):
    from kronfluence import Analyzer, FactorArguments, ScoreArguments, Task, prepare_model
    from kronfluence.utils.dataset import DataLoaderKwargs

    tracked = [
        name for name, _ in model.named_modules() if name.endswith(("lora_A.default", "lora_B.default"))
    ]

    class Answers(Task):
        def compute_train_loss(self, batch, model, sample=False):
            return summed_loss(model(input_ids=batch[0], use_cache=False).logits, *batch)

        def compute_measurement(self, batch, model):
            return self.compute_train_loss(batch, model)

        def get_influence_tracked_modules(self):
            return tracked

    task = Answers()
    analyzer = Analyzer(
        "peer", prepare_model(model, task), task, cpu=True, disable_tqdm=True, output_dir=folder
    )
    analyzer.set_dataloader_kwargs(DataLoaderKwargs(collate_fn=collate))

    def scores():
        analyzer.fit_all_factors(
            "f", pool, per_device_batch_size=8, factor_args=FactorArguments(strategy="identity")
        )
        arguments = ScoreArguments(aggregate_query_gradients=True, amp_dtype=torch.bfloat16 if half else None)
        analyzer.compute_pairwise_scores(
            "s",
            "f",
            validation,
            pool,
            per_device_query_batch_size=8,
            per_device_train_batch_size=8,
            score_args=arguments,
        )
        return analyzer.load_pairwise_scores("s")["all_modules"][0].float().numpy()

    seconds, found = timed(scores)
    return found, seconds


PEERS = ("kronfluence-bfloat16", "kronfluence-float32")


def main(data_folder, validated, name, sellers, *tools):
    torch.set_num_threads(1)
    gains = proofglass.load(validated).table("subsets").gain.to_numpy()[: int(sellers)]
    tables = planted_market(Path(data_folder), name)
    del tables["test"]
    tables["pool"] = tables["pool"][: int(sellers) * SETS[name][1]]
    data = read_data(tables, SETUP)

    def report(tool, scores, seconds):
        found = spearman(np.bincount(data.owner, scores), gains, len(gains))
        print(
            f"{tool:44} {seconds:6.1f} CPU s   Spearman {found.value:.2f} [{found.low:.2f}, {found.high:.2f}]",
            flush=True,
        )

    learner = scoring.open_learner(data, SETUP, 0)
    scoring.use_cache(learner, Path(validated).parent / "warm-up")
    start = learner._start
    pool, validation = learner.tokens["pool"], learner.tokens["validation"]
    order = np.argsort([len(prompt) + len(answer) for prompt, answer in pool])
    ordered = [pool[row] for row in order], sorted(validation, key=lambda pair: len(pair[0]) + len(pair[1]))
    for tool in tools or ("proofglass", *PEERS):
        with tempfile.TemporaryDirectory() as folder:
            if tool == "proofglass":
                scoring.use_cache(learner, Path(folder))
                seconds, found = timed(
                    partial(scoring.score, data, learner, ["datainf", "inner-product"], None, 0)
                )
                for method, scores in found.examples.items():
                    report(f"proofglass-bfloat16, {method} (time for both)", scores, seconds)
                continue
            model = add_lora(load_model(MODEL)).model
            for weight, value in zip((w for w in model.parameters() if w.requires_grad), start, strict=True):
                weight.data.copy_(torch.from_numpy(value))
            scores, seconds = by_kronfluence(model, *ordered, folder, tool.endswith("bfloat16"))
            report(tool, scores[np.argsort(order)], seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
