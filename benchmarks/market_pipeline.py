"""From question-answer data to prices and a simulation, with planted corrupt sellers.

python -m benchmarks.market_pipeline DATA OUT [SET ...]

DATA holds SET_pool.jsonl.gz and SET_eval.jsonl.gz for piqa, pubmedqa and gsm8k. Finished steps are reused.
"""

import sys
from pathlib import Path

import pandas as pd

import proofglass
from benchmarks.market_common import SETS, SETUP, planted_market
from benchmarks.timing import timed
from proofglass import market
from proofglass.core.intervals import auroc_interval


def step(folder, function, *arguments, **options):
    if (folder / "result.json").exists():
        return proofglass.load(folder)
    seconds, run = timed(lambda: function(*arguments, **options, out=folder))
    print(f"  {folder.name}: {seconds:.0f} CPU s", flush=True)
    return run


def show(name, value, interval):
    print(f"  {name}: {value:.2f} [{interval[0]:.2f}, {interval[1]:.2f}]", flush=True)


def separation(name, scores, sellers):
    for kind in ("swapped", "scrambled"):
        rows = sellers.str.startswith(("honest", kind))
        found = auroc_interval(scores[rows], sellers[rows].str.startswith("honest"))
        show(f"AUROC of {name}, honest against {kind}", found.value, found.interval)


def main(data, out, *sets):
    for name in sets or SETS:
        print(name, flush=True)
        tables, folder = planted_market(Path(data), name), Path(out, name)
        test = tables.pop("test")
        valued = step(folder / "value", market.value, **tables, setup=SETUP)
        sellers = valued.table("sellers")
        honest = sellers.seller.str.startswith("honest")
        for method in valued.settings["methods"]:
            separation(method, sellers[method], sellers.seller)
        checked = step(folder / "validate", market.validate, valued, test=test)
        separation("retraining", checked.table("subsets").gain, sellers.seller)
        for claim in checked.claims:
            if claim.id.endswith("/spearman"):
                show(claim.id, claim.value, claim.interval)
        # Invented buyers: all the useful data is worth 10,000 to one and 7,000 to the other.
        useful = checked.table("utilities").utility.clip(lower=0).sum() or 1
        buyers = pd.DataFrame(
            {"buyer": ["rich", "poor"], "budget": [9500, 2000], "worth": [10_000 / useful, 7000 / useful]}
        )
        prices = step(folder / "price", market.price, checked, buyers=buyers).table("prices")
        print(f"  honest sellers get {prices.revenue[honest].sum():,.2f} of {prices.revenue.sum():,.2f}")
        played = step(folder / "simulate", market.simulate, checked, buyers=buyers, seeds=10, rounds=50)
        lead = played.claim("advantage/exploitative")
        show("buyers' gain from fairshare over exploiting", lead.value, lead.interval)
        print(f"  {played.claim('sensitivity').text}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
