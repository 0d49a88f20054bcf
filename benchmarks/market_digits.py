"""Linear valuation on the demo's digits market, over several splits: planted sellers and retraining.

python -m benchmarks.market_digits
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from proofglass import market
from proofglass.market.demo import digits_market


def main():
    found = {}
    for seed in range(10, 15):
        tables = digits_market(seed)
        test = tables.pop("test")
        valued = market.value(**tables, setup=market.Setup(target="target"), seed=seed)
        checked = market.validate(valued, test=test, seed=seed)
        sellers = valued.table("sellers").query("counted > 0")
        for method in valued.settings["methods"]:
            area = roc_auc_score(sellers.seller.str.startswith("careful"), sellers[method])
            found.setdefault(method, []).append((area, checked.claim(f"{method}/spearman").value))
    for method, rows in found.items():
        area, agreement = (
            f"{side.mean():.2f} ({side.min():.2f} to {side.max():.2f})" for side in np.array(rows).T
        )
        print(f"{method:14} AUROC {area}   Spearman {agreement}")


if __name__ == "__main__":
    main()
