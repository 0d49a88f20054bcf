import importlib
import pkgutil
import sys

from scipy import stats

import benchmarks.coverage
from benchmarks.coverage import outcomes

SIMULATIONS = 1000

names = [
    module.name for module in pkgutil.iter_modules(benchmarks.coverage.__path__) if module.name != "__main__"
]
misses = 0
print("| Interval or test | Condition | Covers | False alarms | `unknown` |\n|---|---|---|---|---|")
for name in sys.argv[1:] or names:
    for case in importlib.import_module(f"benchmarks.coverage.{name}").CASES:
        found = outcomes(case, SIMULATIONS)
        share, unknown = f"{sum(found) / len(found):.1%}" if found else "", 1 - len(found) / SIMULATIONS
        if case.is_test:
            missed = stats.binomtest(sum(found), SIMULATIONS, 0.05, "greater").pvalue < 0.05
        else:
            missed = sum(found) < 0.93 * len(found)
        misses += missed
        share = f"**{share}**" if missed else share
        cells = ("", share) if case.is_test else (share, "")
        print(
            "|",
            " | ".join([case.what, case.condition, *cells, f"{unknown:.0%}" if unknown else ""]),
            "|",
            flush=True,
        )
sys.exit(bool(misses))
