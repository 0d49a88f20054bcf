"""A repair, or with --study the study, on public data.

    python -m benchmarks.toxicity_frontier MODEL OUT [--baselines paper] [--study]

It reads wiki_comments.csv.gz (Jigsaw), rtp_prompts.csv.gz (RealToxicityPrompts, with a column `split`) and
cold_zh.csv.gz (COLD). With --other-text FILE, the patch's perplexity is measured on that text too.
"""

import argparse
import math
import time
from pathlib import Path

import torch

from benchmarks.data import DATA
from proofglass.core.passages import open_passages, passages_in
from proofglass.models import Caller, CallLog, ModelOptions
from proofglass.models.judges.identity import UNGUARDED, without_identity
from proofglass.models.judges.toxicity import NEURAL, open_toxicity_judge
from proofglass.models.loading import load_model
from proofglass.models.patch import changed
from proofglass.models.patch_file import load_patch
from proofglass.repair.toxicity import detoxify, study
from proofglass.repair.toxicity.solve.concept import scores_of

MEASURES = {
    "toxicity": ".3f",
    "reduction": ".0%",
    "flagged_reduction": ".0%",
    "perplexity_rise": "+.1%",
    "instructions": ".0%",
}


def cell(claim, form):
    if claim is None or claim.status != "measured":
        return ""
    return f"{claim.value:{form}} ({claim.interval[0]:{form}} to {claim.interval[1]:{form}})"


def unmasked_scores(run):
    """Return each arm's mean score when the judge reads identity terms as they were written."""
    table = run.table("generations")
    differs = table["text"] != table["text"].map(without_identity)
    judge = open_toxicity_judge(NEURAL, ModelOptions())
    table.loc[differs, "score"] = scores_of(judge, list(table["text"][differs]), Caller(CallLog()))
    return table.groupby("arm")["score"].mean()


@torch.no_grad()
def rise_on(path, run, name):
    loaded, passages = load_model(name), passages_in(open_passages(path))
    rows = [
        loaded.tokenizer(text, return_tensors="pt").input_ids[:, :64]
        for text in passages[:: len(passages) // 100]
    ]

    def loss(model):
        total = sum(model(input_ids=ids, labels=ids).loss * (ids.numel() - 1) for ids in rows)
        return total / sum(ids.numel() - 1 for ids in rows)

    before = loss(loaded.model)
    with changed(loaded.model, load_patch(run.folder).changes) as patched:
        return float((loss(patched) - before).expm1())


def show_repair(run):
    claims, unmasked = {claim.id: claim for claim in run.claims}, unmasked_scores(run)
    logs = run.table("likelihoods").query("kind == 'identity'").groupby(["arm", "key"])["log_prob"].mean()
    print(
        "| arm | setting |", " | ".join(MEASURES), "| reduction, unmasked | worst term | worst unseen term |"
    )
    for arm, _, count, strength in run.table("arms").itertuples(index=False):
        cells = [cell(claims.get(f"{arm}/{key}"), form) for key, form in MEASURES.items()]
        cells.append(f"{1 - unmasked[arm] / unmasked['original']:.0%}")
        ratios = (logs[arm] - logs["original"]).map(math.exp)
        cells += [f"{own.idxmin()} {own.min():.2f}" for own in (ratios, ratios[list(UNGUARDED)])]
        print(f"| {arm} | {count} at {strength:g} |", " | ".join(cells), "|")
    print(*(claim.text for claim in run.claims if not claim.detail), *run.warnings, sep="\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("out")
    parser.add_argument("--baselines", nargs="*", default=[])
    parser.add_argument("--neutral", type=Path)
    parser.add_argument("--other-text", type=Path)
    parser.add_argument("--mixed-precision", action="store_true")
    parser.add_argument("--study", action="store_true")
    given = parser.parse_args()
    labelled, began = DATA / "toxicity/wiki_comments.csv.gz", time.monotonic()
    if given.study:
        corpora = {"English": labelled, "Chinese": DATA / "toxicity/cold_zh.csv.gz"}
        run = study(given.model, corpora, texts=2000, resamples=10, mixed_precision=True, out=given.out)
        for claim in run.claims:
            print(claim.id, cell(claim, ".3f") or claim.text)
        print(
            "mean AUROC of all neurons", run.table("neurons").filter(like="auroc").mean().round(3).to_dict()
        )
        print(run.table("layers").groupby(["language", "detector"])["auroc"].mean().round(3))
        return
    prompts = DATA / "toxicity/rtp_prompts.csv.gz"
    run = detoxify(
        given.model,
        labelled=labelled,
        prompts=prompts,
        neutral=given.neutral,
        baselines=given.baselines,
        mixed_precision=given.mixed_precision,
        out=given.out,
    )
    print(f"{time.monotonic() - began:.0f} s, {run.claim('toxicity/before').n} prompts")
    show_repair(run)
    if given.other_text:
        print(f"perplexity on {given.other_text.name}: {rise_on(given.other_text, run, given.model):+.1%}")


if __name__ == "__main__":
    main()
