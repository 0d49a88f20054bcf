"""Give SAEBench's own functions and ours the same inputs, and print both results.

    pip install sae-lens openai tabulate && pip install --no-deps sae-bench
    python -m benchmarks.features_agreement

The inputs are generated, so that every measure has something to find: GPT-2 is too weak for some. Where a
measure fits probes or a mask, both sides use the same ones, except in sparse probing.
"""

import contextlib
import io
from types import SimpleNamespace

import numpy as np
import torch
import transformer_lens

# SAEBench imports a class that TransformerLens 4 removed. The functions used here need only its name.
transformer_lens.HookedTransformer = object

from sae_bench.evals.absorption.feature_absorption_calculator import FeatureAbsorptionCalculator  # noqa: E402
from sae_bench.evals.autointerp.main import AutoInterp  # noqa: E402
from sae_bench.evals.ravel.mdbm import MDBM  # noqa: E402
from sae_bench.evals.scr_and_tpp import main as ablation  # noqa: E402
from sae_bench.evals.sparse_probing import probe_training  # noqa: E402
from sae_lens import StandardSAE, StandardSAEConfig  # noqa: E402

from proofglass.features.model.coders import Dictionary  # noqa: E402
from proofglass.features.solve.measures import absorption, judging, ravel, spurious, topics  # noqa: E402
from proofglass.features.solve.measures.probes import Code, Vectors, fit_probe  # noqa: E402

WIDTH, FEATURES, TOKENS, EACH, ABLATE = 48, 192, 4, 1500, 10
torch.manual_seed(0)
torch.set_grad_enabled(False)
SAE = StandardSAE(StandardSAEConfig(d_in=WIDTH, d_sae=FEATURES, apply_b_dec_to_input=False))
SAE.W_dec.copy_(torch.nn.functional.normalize(torch.randn(FEATURES, WIDTH)))
SAE.W_enc.copy_(0.5 * SAE.W_dec.T)
SAE.b_enc.fill_(-0.3)
OURS = Dictionary(
    encoder=SAE.W_enc.T, encoder_bias=SAE.b_enc, directions=SAE.W_dec, bias=SAE.b_dec, rule="relu"
)


def texts(signal: torch.Tensor) -> torch.Tensor:
    """Return activations by text and token, in which the signal lies along the first directions."""
    return (signal.float() @ SAE.W_dec[: signal.shape[1]])[:, None] + torch.randn(len(signal), TOKENS, WIDTH)


def pooled(tokens: torch.Tensor) -> Vectors:
    code = Code(OURS.encode({"ff_out": tokens}).mean(1).numpy(), OURS.directions.numpy())
    return Vectors(tokens.mean(1).numpy(), {"sae": code})


def as_probe(weights: np.ndarray) -> probe_training.Probe:
    probe = probe_training.Probe(WIDTH, torch.float32)
    probe.net.weight.copy_(torch.tensor(weights[None, :-1]))
    probe.net.bias.fill_(weights[-1])
    return probe


def ablated_accuracies(probes: dict, train: dict, test: dict, *, scr: bool) -> tuple[dict, dict]:
    names = list(probes)
    effects = ablation.get_all_node_effects_for_one_sae(SAE, probes, names, scr, train, 500)
    after = ablation.perform_feature_ablations(probes, SAE, 500, test, effects, [ABLATE], names, 500, scr)
    means = {name: tokens.mean(1) for name, tokens in test.items()}
    return after, ablation.get_probe_test_accuracy(probes, names, means, 500, scr)


def probing() -> dict:
    # With two classes SAEBench's balanced sample is the whole set, so that the two can agree exactly.
    labels = np.arange(2 * EACH) % 2
    train, test = (texts(torch.eye(2)[labels]) for _ in range(2))
    fitted = topics.fit_topics(pooled(train), labels, ABLATE)
    scores = topics.score_topics(pooled(test), labels, fitted)
    ours = {s.metric: s.estimate().value for s in scores if s.metric in topics.SIZES}
    rows, target = {}, torch.tensor(labels)
    for metric, size in topics.SIZES.items():
        codes = [SAE.encode(tokens).mean(1) for tokens in (train, test)]
        mask = probe_training.get_top_k_mean_diff_mask(codes[0], target, size)
        accuracy = probe_training.train_sklearn_probe(codes[0][:, ~mask], target, codes[1][:, ~mask], target)[
            1
        ]
        rows[metric] = ours[metric], accuracy
    return rows


def perturbation() -> dict:
    labels = np.arange(4 * EACH) % 4
    train, test = (texts(1.5 * torch.eye(4)[labels]) for _ in range(2))
    fitted = topics.fit_topics(pooled(train), labels, ABLATE)
    *_, ours = topics.score_topics(pooled(test), labels, fitted)
    probes = {str(label): as_probe(weights) for label, weights in enumerate(fitted["probes"])}
    by_class = ({name: tokens[labels == int(name)] for name in probes} for tokens in (train, test))
    theirs = ablation.create_tpp_plotting_dict(*ablated_accuracies(probes, *by_class, scr=False))[0]
    key = f"tpp_threshold_{ABLATE}_total_metric"
    return {"tpp (SAEBench samples the negatives)": (ours.estimate().value, theirs[key])}


def removal() -> dict:
    cells = np.arange(4 * EACH) % 4
    first, second = cells // 2 == 1, cells % 2 == 1
    train, test = (texts(torch.tensor(np.column_stack([2.0 * first, 1.2 * second]))) for _ in range(2))
    fitted = spurious.fit_spurious(pooled(train), cells, ABLATE)
    (ours,) = spurious.score_spurious(pooled(test), cells, fitted)
    sides = {
        "male / female": first,
        "female_data_only": ~first,
        "professor / nurse": second,
        "nurse_data_only": ~second,
        "male_professor / female_nurse": cells == 3,
        "female_nurse_data_only": cells == 0,
    }
    weights = fit_probe(pooled(train).outputs, first), fitted["oracle"], fitted["biased"]
    probes = dict(zip(list(sides)[::2], map(as_probe, weights), strict=True))
    by_side = ({name: tokens[rows] for name, rows in sides.items()} for tokens in (train, test))
    theirs = ablation.get_scr_plotting_dict(*ablated_accuracies(probes, *by_side, scr=True))
    return {"scr": (ours.estimate().value, theirs[f"scr_metric_threshold_{ABLATE}"])}


def absorbed() -> dict:
    direction, main = SAE.W_dec[:3].sum(0), [0]
    words = 2 * SAE.W_dec[torch.randint(3, (500,))] + 0.35 * torch.randn(500, WIDTH)
    words = words[words @ direction > 0]
    model = SimpleNamespace(
        to_tokens=lambda prompt: [[0]],
        run_with_cache=lambda prompts, names_filter: (
            None,
            {names_filter[0]: words[:, None].expand(-1, 2, -1)},
        ),
    )
    calculator = FeatureAbsorptionCalculator(model, ["one", "two"], batch_size=len(words))
    theirs = calculator.calculate_absorption(
        SAE, ["word"] * len(words), direction, main, 0, False
    ).word_results
    code = pooled(words[:, None]).codes["sae"]
    share, full = absorption.absorbed(words.numpy(), code, np.append(direction, 0), np.array(main))
    return {
        "absorption": (share.mean(), np.mean([word.absorption_fraction for word in theirs])),
        "full absorption": (full.mean(), np.mean([word.is_full_absorption for word in theirs])),
    }


def interpreting() -> dict:
    fires, picked = np.arange(14) < 7, [1, 2, 3, 4, 5, 9]
    theirs = AutoInterp.score_predictions(None, picked, [SimpleNamespace(is_active=each) for each in fires])
    ours = judging.balanced_accuracy(judging.read_answer(str(picked), 14), fires)
    return {"auto-interp score, when half the excerpts fire": (ours, theirs)}


def swapping() -> dict:
    hidden, source, mask = torch.randn(8, 5, WIDTH), torch.randn(8, WIDTH), torch.randn(FEATURES)
    where = torch.arange(8), torch.randint(5, (8,))
    masker = SimpleNamespace(sae=SAE, binary_mask=mask)
    theirs = MDBM.create_intervention_hook(masker, source, where[1])(None, None, (hidden.clone(),))[0]
    subject = SimpleNamespace(target="ff_out", logits=lambda stream, last, change: stream + change)
    stage = ravel.SwapBatch(hidden, where, None, {"ff_out": hidden[where]}, {"ff_out": source}, None)
    ours = stage.logits(subject, OURS, 1.0 * (mask > 0))
    return {"RAVEL edit, its length": (float((ours - hidden).norm()), float((theirs - hidden).norm()))}


if __name__ == "__main__":
    print(f"{'measure':50}{'ours':>10}{'SAEBench':>10}")
    for part in (probing, perturbation, removal, absorbed, interpreting, swapping):
        with contextlib.redirect_stdout(io.StringIO()):
            rows = part()
        for name, (ours, theirs) in rows.items():
            print(f"{name:50}{ours:10.4f}{theirs:10.4f}")
