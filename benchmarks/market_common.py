"""Markets with planted sellers of wrong answers, for the benchmarks of valuation."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.data import DATA
from proofglass.market import Setup
from proofglass.models.devices import has_fast_bfloat16, pick_device

MODEL = "distilbert/distilgpt2"
SIZES = {
    "adult": (20, 4, 100, 200, 1000),
    "digits": (20, 5, 25, 200, 500),
    **dict.fromkeys(("intents", "sources", "topics", "sentiment"), (20, 5, 12, 48, 80)),
    **dict.fromkeys(("piqa", "pubmedqa", "gsm8k"), (8, 2, 4, 8, 32)),
}
"""Sellers, those of them with wrong answers, examples of each, base examples, and validation and test examples each."""
TABLES = ("adult", "digits")


def setup_for(task, model=MODEL):
    if task in TABLES:
        return Setup(target="answer")
    dtype = "bfloat16" if has_fast_bfloat16(pick_device()) else "float32"
    return Setup(model=model, dtype=dtype, max_tokens=128)


def _examples(task, generator):
    if task == "adult":
        return (
            pd.read_csv(DATA / "tabular/adult_train.csv.gz").fillna("?").rename(columns={"income": "answer"})
        )
    if task == "digits":
        return load_digits(as_frame=True).frame.rename(columns={"target": "answer"})
    if task in ("intents", "topics"):
        rows = pd.read_csv(DATA / "text/topics_clinc150.csv.gz")
        if task == "topics":
            return pd.DataFrame({"question": rows.text, "answer": rows.topic.str.split("_").str[0]})
        names = generator.choice([name for name in rows.intent.unique() if "_" not in name], 8, replace=False)
        return pd.DataFrame({"question": rows.text, "answer": rows.intent})[rows.intent.isin(names)]
    if task in ("sentiment", "sources"):
        rows = pd.read_csv(DATA / "text/crossed_sentiment_source.csv")
        rows = rows[rows.text.str.split().str.len().between(4, 12)]
        about = rows.source.map({"amazon": "phone", "imdb": "film", "yelp": "food"})
        return pd.DataFrame({"question": rows.text, "answer": about if task == "sources" else rows.sentiment})
    rows = pd.read_json(DATA / f"market/{task}_pool.jsonl.gz", lines=True)
    if task == "piqa":
        return pd.DataFrame({"question": rows.goal, "answer": rows.sol1.where(rows.label == 0, rows.sol2)})
    # The answer is the verdict or the number, which a wrong seller can get wrong.
    answers = rows.decision if task == "pubmedqa" else rows.answer.str.split("#### ").str[1]
    return pd.DataFrame({"question": rows.question, "answer": answers})


def planted_market(task, seed, *, graded=False):
    """Return the pool, base, validation and test tables. Every answer of a wrong seller is wrong.

    If `graded`, the other sellers differ too: from none of their answers to most of them are wrong.
    """
    sellers, wrong, each, base, held_out = SIZES[task]
    generator = np.random.default_rng(seed)
    rows = _examples(task, generator).sample(frac=1, random_state=seed).reset_index(drop=True)
    ends = np.cumsum([0, sellers * each, base, held_out, held_out])
    roles = ("pool", "base", "validation", "test")
    tables = {role: rows[ends[k] : ends[k + 1]].copy() for k, role in enumerate(roles)}
    pool, answers = tables["pool"], rows.answer.unique()
    pool["seller"] = np.repeat([f"{'wrong' if k < wrong else 'honest'}-{k:02}" for k in range(sellers)], each)
    spoilt = pool.index[: wrong * each]
    if graded:
        rates = np.r_[np.ones(wrong), np.linspace(0.75, 0, sellers - wrong)]
        spoilt = pool.index[np.tile(np.arange(each), sellers) < np.repeat(np.rint(rates * each), each)]
    pool.loc[spoilt, "answer"] = [
        generator.choice(answers[answers != right]) for right in pool.answer[spoilt]
    ]
    return tables
