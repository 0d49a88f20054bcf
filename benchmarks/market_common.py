"""Question-answer markets with planted corrupt sellers, for the market benchmarks."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd

from proofglass.market import Setup

SETS = {"piqa": (24, 6, 64, 28), "pubmedqa": (24, 6, 64, 28), "gsm8k": (12, 3, 12, 8)}
"""Sellers, examples of each, base examples, and validation and test examples each."""
KINDS = ("honest", "swapped", "honest", "scrambled")
MODEL = "distilbert/distilgpt2"
SETUP = Setup(model=MODEL, dtype="bfloat16", max_tokens=128)


def _pairs(folder: Path, name: str, part: str) -> pd.DataFrame:
    with gzip.open(folder / f"{name}_{part}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if name == "piqa":
        pairs = [(row["goal"], row[f"sol{row['label'] + 1}"]) for row in rows]
    else:
        pairs = [(row["question"], row.get("answer") or row["long_answer"]) for row in rows]
    return pd.DataFrame(pairs, columns=["question", "answer"])


def planted_market(folder, name, *, trial=False):
    """Return the pool, base, validation and test tables.

    Half the sellers are corrupt: their answers belong to other questions, or have their words scrambled.
    `trial` takes the rows from the
    far end of each file, which is where settings were chosen.
    """
    sellers, each, base, held_out = SETS[name]
    step = -1 if trial else 1
    pool, held = (_pairs(folder, name, part)[::step].reset_index(drop=True) for part in ("pool", "eval"))
    offered = pool[: sellers * each].copy()
    kinds = np.repeat([KINDS[seller % 4] for seller in range(sellers)], each)
    offered["seller"] = [f"{kind}-{row // each:02}" for row, kind in enumerate(kinds)]
    swapped, scrambled, generator = kinds == "swapped", kinds == "scrambled", np.random.default_rng(0)
    offered.loc[swapped, "answer"] = np.roll(offered.answer[swapped].to_numpy(), 1)
    offered.loc[scrambled, "answer"] = [
        " ".join(generator.permutation(a.split())) for a in offered.answer[scrambled]
    ]
    return {
        "pool": offered,
        "base": pool[len(offered) : len(offered) + base],
        "validation": held[:held_out],
        "test": held[held_out : 2 * held_out],
    }
