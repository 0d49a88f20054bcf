"""Recourse beside DiCE, counting beside Monte Carlo, and time against the number of features.

pip install dice-ml "pandas<3"; python -m benchmarks.gam_questions
"""

import contextlib
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import vl_convert
from scipy import optimize

import proofglass
from benchmarks.gam_common import adult, adult_ebm, arguments
from benchmarks.timing import wall_timed
from proofglass import gam
from proofglass.core.tables import read_table
from proofglass.gam.inputs.cases import read_cases
from proofglass.gam.inputs.decision import decide
from proofglass.gam.inputs.sources.networks import to_curve
from proofglass.gam.model.sampling import InputSampler
from proofglass.gam.model.structure import Domain, Feature, Model, TableTerm
from proofglass.gam.options import DecisionOptions
from proofglass.gam.solve.counting import Convolver
from proofglass.gam.solve.reasons import Reasoner
from proofglass.gam.solve.scores import ScaledScores

FROZEN = ["race", "sex", "native_country", "age", "fnlwgt"]


def recourse(cache):
    import dice_ml

    ebm, model = adult_ebm(False, cache)
    train, labels = adult("train")
    numeric = list(train.select_dtypes("number"))
    frame = adult("test")[0].dropna()
    inside = ((frame[numeric] >= train[numeric].min()) & (frame[numeric] <= train[numeric].max())).all(axis=1)
    frame = frame[inside & (ebm.predict(frame) == ebm.classes_[0])].reset_index(drop=True)
    spans = train[numeric].max() - train[numeric].min()
    as_dice = {name: {"cost": 1 / float(spans.get(name, 1))} for name in frame if name not in FROZEN}
    options = {
        "rules": {"frozen": FROZEN, "features": as_dice},
        "domain": {name: {"integer": True} for name in numeric},
    }
    ours, run = wall_timed(lambda: gam.recourse(model, frame, **options), 2)
    assert proofglass.verify(gam.recourse(model, frame[:200], **options)).ok
    costs = run.table("options").cost
    print(
        f"recourse, {len(frame):,} rows: {ours:.2f} s as a stored run, {ours / len(frame) * 1e6:.0f} µs a row"
    )
    data = dice_ml.Data(
        dataframe=train.assign(income=(labels == ebm.classes_[1]) * 1).dropna(),
        continuous_features=numeric,
        outcome_name="income",
    )
    for method, count in (("random", 40), ("genetic", 10)):
        dice = dice_ml.Dice(data, dice_ml.Model(model=Numbered(ebm), backend="sklearn"), method=method)
        vary = [name for name in frame if name not in FROZEN]
        with contextlib.redirect_stderr(io.StringIO()):
            seconds, found = wall_timed(
                lambda d=dice, n=count, v=vary: d.generate_counterfactuals(
                    frame[:n], 1, desired_class=1, features_to_vary=v
                )
            )
        theirs = np.full(count, np.nan)
        for k, example in enumerate(found.cf_examples_list):
            new = example.final_cfs_df if example.final_cfs_df_sparse is None else example.final_cfs_df_sparse
            new = None if new is None else new[list(frame)].astype(frame.dtypes)
            if (
                new is not None
                and ebm.predict(new)[0] == ebm.classes_[1]
                and (new[FROZEN].iloc[0] == frame[FROZEN].iloc[k]).all()
            ):
                changed = (new.iloc[0] != frame.iloc[k]).drop(numeric).sum()
                theirs[k] = changed + ((new[numeric].iloc[0] - frame[numeric].iloc[k]).abs() / spans).sum()
        print(
            f"  DiCE {method}, {count} rows: {seconds / count * 1e3:.0f} ms a row,"
            f" {seconds / count / ours * len(frame):,.0f}x ours;"
            f" {np.isfinite(theirs).sum()} valid; median cost {np.nanmedian(theirs):.3f} against"
            f" {costs[:count].median():.3f};"
            f" cheaper than ours in {(theirs < costs[:count] - 1e-12).sum()}"
        )


class Numbered:
    """The EBM with the classes 0 and 1, as DiCE wants them."""

    def __init__(self, ebm):
        self.predict_proba = ebm.predict_proba

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)


def counting(cache):
    _, model = adult_ebm(False, cache)
    columns = read_cases(model, read_table(adult("test")[0])).columns
    scores, nothing = (
        ScaledScores(model, decide(model, DecisionOptions()), columns),
        np.zeros(len(model.names), dtype=bool),
    )
    for name, background in (("uniform", None), ("data", columns)):
        ours, (((low, high),), _) = wall_timed(
            lambda b=background: Convolver(scores, b, 1e-3, 60).share(columns[:, :1], nothing), 3
        )
        draws = int(4 * 1.96**2 * low * (1 - low) / 1e-3**2)
        sampler, outcome = InputSampler(model, background, 50_000, 0), scores.outcomes(columns[:, :1])[0]
        batches = range(-(-draws // 50_000))
        theirs, share = wall_timed(
            lambda s=sampler, b=batches, o=outcome: np.mean([(model.total(s.draw(k)) > 0) == o for k in b])
        )
        print(
            f"counting, {name}: [{low:.5f}, {high:.5f}] in {ours * 1e3:.0f} ms; Monte Carlo needs"
            f" {draws:,} draws for that width at 95%:"
        )
        print(f"  {share:.5f} in {theirs * 1e3:.0f} ms, {theirs / ours:.0f}x ours")


def boosted(count, rng):
    features = tuple(Feature(name=f"x{i}", domain=Domain(high=15.0, integer=True)) for i in range(count))
    terms = tuple(
        TableTerm(features=(i,), cuts=(np.arange(1.0, 16),), scores=rng.normal(size=(18, 1)))
        for i in range(count)
    )
    return Model(
        kind="ebm", features=features, terms=terms, intercept=np.zeros(1), link="logit", classes=("0", "1")
    )


def layers(rng, inputs, hidden):
    return [
        (rng.normal(size=(inputs, hidden)) / inputs**0.5, rng.normal(size=hidden)),
        (rng.normal(size=(hidden, 1)), np.zeros(1)),
    ]


def reasons(model, columns):
    return Reasoner(ScaledScores(model, decide(model, DecisionOptions()), columns), 10).reasons(columns)


def network_check(network, limit):
    """One sufficiency check of an ordinary network: its least value over a box, as a big-M MILP."""
    (weight, bias), (out, _) = network
    inputs, hidden = weight.shape
    reach, eye, none = abs(weight).sum(axis=0), np.eye(hidden), np.zeros((hidden, hidden))
    low, high = np.minimum(bias - reach, 0), np.maximum(bias + reach, 0)
    matrix = np.block(
        [[weight.T, -eye, none], [-weight.T, eye, -np.diag(low)], [0 * weight.T, eye, -np.diag(high)]]
    )
    return optimize.milp(
        np.concatenate([np.zeros(inputs), out[:, 0], np.zeros(hidden)]),
        constraints=optimize.LinearConstraint(matrix, ub=np.concatenate([-bias, bias - low, 0 * bias])),
        integrality=np.arange(inputs + 2 * hidden) >= inputs + hidden,
        bounds=optimize.Bounds(
            np.append(-np.ones(inputs), np.zeros(2 * hidden)),
            np.concatenate([np.ones(inputs), high, np.ones(hidden)]),
        ),
        options={"time_limit": limit},
    )


def scaling(_):
    rng, points, gave_up = np.random.default_rng(0), [], False
    for count in (10, 20, 50, 100, 300, 1000):
        model, row = boosted(count, rng), rng.integers(16, size=(count, 1)).astype(float)
        scores = ScaledScores(model, decide(model, DecisionOptions()), row)
        networks = [layers(rng, 1, 4) for _ in range(count)]

        def nam(model=model, networks=networks, row=row):
            features = tuple(
                replace(feature, domain=Domain(low=-1.0, high=1.0)) for feature in model.features
            )
            return reasons(
                replace(model, features=features, terms=tuple(map(to_curve, range(len(row)), networks))),
                row / 15,
            )

        times = {
            "trees: minimum reasons (P)": wall_timed(lambda m=model, r=row: reasons(m, r), 3)[0],
            "trees: share to 0.01 (#P-complete)": wall_timed(
                lambda s=scores, r=row: Convolver(s, None, 0.01, 60).share(r, r[:, 0] < 0)
            )[0],
            "neural additive model: minimum reasons": wall_timed(nam, 2)[0],
        }
        if not gave_up:
            seconds, result = wall_timed(lambda n=count: network_check(layers(rng, n, 4 * n), 10))
            times["ordinary network: one check, stopped at 10 s"], gave_up = seconds, result.status != 0
        points += [
            {"features": count, "seconds": seconds, "question": name} for name, seconds in times.items()
        ]
    print(
        pd.DataFrame(points)
        .pivot(index="question", columns="features", values="seconds")
        .round(4)
        .to_string()
    )
    axes = {
        axis: {"field": field, "type": "quantitative", "scale": {"type": "log"}}
        for axis, field in (("x", "features"), ("y", "seconds"))
    }
    legend = {"field": "question", "legend": {"title": None, "labelLimit": 320}}
    chart = {
        "data": {"values": points},
        "mark": {"type": "line", "point": True},
        "encoding": {**axes, "color": legend},
        "width": 380,
    }
    (Path(__file__).parents[1] / "docs/images/gam-scaling.svg").write_text(vl_convert.vegalite_to_svg(chart))


if __name__ == "__main__":
    PARTS = {"recourse": recourse, "counting": counting, "scaling": scaling}
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.cache)
