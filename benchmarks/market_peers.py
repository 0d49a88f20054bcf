"""Valuation beside kronfluence: CPU time, and agreement with the same retrainings.

pip install --no-deps kronfluence opt_einsum einconv einops
python -m benchmarks.market_peers OUT TASK SEED [TOOL ...]

OUT is where market_value.py has retrained for TASK and SEED, with base data. Every tool scores the same examples with
the same warmed-up adapter, on one thread. Loading and the warm-up are outside the timings. kronfluence always gets
batches sorted by length and a summed query gradient. Its fastest settings add bfloat16 and drop the curvature.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.market_common import MODEL, planted_market, setup_for
from benchmarks.timing import timed
from proofglass.market.findings.agreement import spearman
from proofglass.market.inputs.examples import read_data
from proofglass.market.solve import scoring
from proofglass.market.solve.copies import find_copies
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


def by_kronfluence(model, pool, validation, folder, fastest):
    from kronfluence import Analyzer, FactorArguments, ScoreArguments, Task, prepare_model
    from kronfluence.utils.dataset import DataLoaderKwargs

    tracked = [
        name for name, _ in model.named_modules() if name.endswith(("lora_A.default", "lora_B.default"))
    ]

    class Answers(Task):
        def compute_train_loss(self, batch, model, sample=False):
            ids, weights = batch
            logits = model(input_ids=ids, use_cache=False).logits
            if sample:  # EK-FAC's Fisher matrix is over the model's own answers.
                ids, scored = ids.clone(), weights[:, 1:] > 0
                ids[:, 1:][scored] = torch.multinomial(logits[:, :-1][scored].detach().softmax(-1), 1)[:, 0]
            return summed_loss(logits, ids, weights)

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
            "f",
            pool,
            per_device_batch_size=8,
            factor_args=FactorArguments(strategy="identity" if fastest else "ekfac"),
        )
        arguments = ScoreArguments(
            aggregate_query_gradients=True, amp_dtype=torch.bfloat16 if fastest else None
        )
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


def main(out, task, seed, *tools):
    torch.set_num_threads(1)
    folder, setup, seed = Path(out, f"{task}-base-{seed}"), setup_for(task), int(seed)
    gains = np.load(folder / "gains.npy").mean(axis=1)
    data = read_data(planted_market(task, seed) | {"test": None}, setup)
    copies, honest = find_copies(data), np.char.startswith(data.sellers, "honest")
    learner = scoring.open_learner(data, setup, seed)
    scoring.use_cache(learner, folder / "cache")
    _ = learner.widths
    pool, validation = learner.tokens["pool"], learner.tokens["validation"]
    order = np.argsort([len(prompt) + len(answer) for prompt, answer in pool])
    ordered = [pool[row] for row in order], sorted(validation, key=lambda pair: len(pair[0]) + len(pair[1]))
    for tool in tools or ("whitened", "inner-product", "kronfluence-fastest", "kronfluence-default"):
        with tempfile.TemporaryDirectory() as scratch:
            if not tool.startswith("kronfluence"):
                scoring.use_cache(learner, Path(scratch))
                seconds, found = timed(partial(scoring.score, data, copies, learner, [tool], None, seed))
                scores = found.examples[tool]
            else:
                model = add_lora(load_model(MODEL)).model
                for weight, value in zip(
                    (w for w in model.parameters() if w.requires_grad), learner._start, strict=True
                ):
                    weight.data.copy_(torch.from_numpy(value))
                scores, seconds = by_kronfluence(model, *ordered, scratch, tool.endswith("fastest"))
                scores = scores[np.argsort(order)]
        totals = np.bincount(data.owner, scores * copies.credit)
        value, low, high = spearman(totals, gains, len(gains))
        print(
            f"{tool:20} {seconds:6.1f} CPU s   Spearman {value:.2f} [{low:.2f}, {high:.2f}]"
            f"   AUROC {roc_auc_score(honest, totals):.2f}   wrong sellers above 0: {(totals[~honest] > 0).sum()}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
