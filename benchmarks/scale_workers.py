"""Two workers beside one, on a job bound by one core: explaining a model with pairs.

python -m benchmarks.scale_workers
"""

import pandas as pd

import proofglass
from benchmarks.gam_common import adult, adult_ebm, arguments
from benchmarks.timing import wall_timed
from proofglass import gam

if __name__ == "__main__":
    model, times = adult_ebm(True, arguments(__doc__, ()).cache)[1], {}
    rows = pd.concat([adult("train")[0], adult("test")[0]], ignore_index=True)
    for workers in (1, 2):
        with proofglass.parallel(workers=workers):
            times[workers] = wall_timed(lambda: gam.explain(model, rows))
    pd.testing.assert_frame_equal(times[1][1].table("rows"), times[2][1].table("rows"))
    print(f"one worker {times[1][0]:.1f} s, two {times[2][0]:.1f} s: {times[1][0] / times[2][0]:.2f}x")
