import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def loans():
    """Generated loans with a missing value, a category called NA and an interaction."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": rng.normal(40, 12, 400).round(1),
            "age": rng.integers(18, 70, 400),
            "debt": np.where(rng.random(400) < 0.1, np.nan, rng.exponential(5, 400).round(2)),
            "region": rng.choice(["NA", "EU", "Asia"], 400),
        }
    )
    risk = (
        (40 - frame.income) / 8 + frame.debt.fillna(9) / 4 - 1 + (frame.region == "EU") * (frame.age < 35) * 2
    )
    return frame.assign(risk=risk, status=np.where(risk + rng.logistic(size=400) / 2 > 0.5, "bad", "good"))
