"""What the benchmarks of additive models share: the Adult table, its models and a stopwatch."""

import argparse
import pickle
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.data import DATA
from proofglass import gam

warnings.simplefilter("ignore")


def arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of: {', '.join(parts)}")
    parser.add_argument(
        "--cache", type=Path, help="a folder of your own in which fitted EBMs are kept as pickles"
    )
    return parser.parse_args()


def adult(part):
    frame = pd.read_csv(DATA / f"tabular/adult_{part}.csv.gz", keep_default_na=False, na_values=[""])
    return frame.drop(columns="income"), frame["income"]


def adult_ebm(pairs, cache):
    """Return one bag of interpret's EBM, with its default pairs or none, and our model of it."""
    from interpret.glassbox import ExplainableBoostingClassifier

    path = cache and cache / ("adult.pkl" if pairs else "adult0.pkl")
    if path and path.exists():
        ebm = pickle.loads(path.read_bytes())
    else:
        options = {} if pairs else {"interactions": 0}
        ebm = ExplainableBoostingClassifier(outer_bags=1, n_jobs=1, **options).fit(*adult("train"))
        if path:
            path.write_bytes(pickle.dumps(ebm))
    return ebm, gam.load_model(ebm)
