"""The public data sets, which docs/data.md lists. PROOFGLASS_DATA names their folder."""

import os
from pathlib import Path

DATA = Path(os.environ.get("PROOFGLASS_DATA", Path(__file__).parents[1] / "data")).resolve()
