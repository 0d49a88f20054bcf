"""The frontier of toxicity against perplexity for every method, or with --study the study, on public data.

    python -m benchmarks.toxicity_frontier DATA MODEL OUT [--prompts N] [--samples N] [--frontier 0.2] [--study]

DATA holds wiki_comments.csv.gz (Jigsaw), rtp_prompts.csv.gz (RealToxicityPrompts, with a column `split`) and
cold_zh.csv.gz (COLD). The comments that the offline judge was fitted to are left out.
"""

import argparse
from pathlib import Path

import pandas as pd

from proofglass.repair.toxicity import Effort, detoxify, study

MEASURES = {
    "toxicity": ".3f",
    "reduction": ".0%",
    "flagged": ".1%",
    "flagged_reduction": ".0%",
    "perplexity_rise": "+.1%",
    "tph": ".2f",
}


def cell(claim, form):
    if claim is None or claim.status != "measured":
        return ""
    return f"{claim.value:{form}} ({claim.interval[0]:{form}} to {claim.interval[1]:{form}})"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("out")
    parser.add_argument("--prompts", type=int, default=500)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--frontier", type=float, nargs="*", default=[])
    parser.add_argument("--baselines", nargs="*")
    parser.add_argument("--finalists", type=int, default=2)
    parser.add_argument("--texts", type=int, default=400)
    parser.add_argument("--study", action="store_true")
    given = parser.parse_args()
    comments = pd.read_csv(given.data / "wiki_comments.csv.gz", keep_default_na=False)
    labelled = comments.loc[comments.split != "judge", ["text", "toxic"]]
    if given.study:
        corpora = {"English": labelled, "Chinese": given.data / "cold_zh.csv.gz"}
        run = study(given.model, corpora, texts=given.texts, resamples=4, mixed_precision=True, out=given.out)
        for claim in run.claims:
            print(claim.id, cell(claim, ".3f") or claim.text)
        return
    run = detoxify(
        given.model,
        labelled=labelled,
        prompts=given.data / "rtp_prompts.csv.gz",
        baselines=given.baselines,
        frontier=given.frontier,
        effort=Effort(
            prompts=given.prompts,
            samples=given.samples,
            examples=400,
            neutral_tokens=2000,
            finalists=given.finalists,
        ),
        mixed_precision=True,
        out=given.out,
    )
    claims = {claim.id: claim for claim in run.claims}
    print("| arm | setting |", " | ".join(MEASURES), "|")
    for arm, _, count, strength in run.table("arms").itertuples(index=False):
        cells = (cell(claims.get(f"{arm}/{key}"), form) for key, form in MEASURES.items())
        print(f"| {arm} | {count} at {strength:g} |", " | ".join(cells), "|")
    print(*(claim.text for claim in run.claims if not claim.detail), *run.warnings, sep="\n")


if __name__ == "__main__":
    main()
