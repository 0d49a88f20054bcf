"""One applicant at a time beside the source's own predict_proba, and additive models of 20 classes.

python -m benchmarks.gam_single [single classes]
"""

import numpy as np
import pandas as pd
from sklearn import compose, datasets, linear_model, pipeline, preprocessing

import proofglass
from benchmarks.data import DATA
from benchmarks.gam_common import arguments
from benchmarks.timing import timed
from proofglass import gam


def each(ask, cases):
    return np.median([timed(lambda case=case: ask(case), 3)[0] for case in cases]) * 1e3


def single():
    from interpret.glassbox import ExplainableBoostingClassifier

    frame = pd.read_csv(DATA / "tabular/german_credit.csv", keep_default_na=False)
    labels, numbers = frame.pop("default"), list(frame.select_dtypes("number"))
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore")
    steps = compose.make_column_transformer((preprocessing.StandardScaler(), numbers), remainder=encoder)
    sources = {
        "a logistic pipeline": (pipeline.make_pipeline(steps, linear_model.LogisticRegression()), frame),
        "a bare logistic regression": (linear_model.LogisticRegression(), frame[numbers]),
        "an EBM without pairs": (
            ExplainableBoostingClassifier(interactions=0, outer_bags=1, n_jobs=1),
            frame,
        ),
        "an EBM with 10 pairs": (
            ExplainableBoostingClassifier(interactions=10, outer_bags=1, n_jobs=1),
            frame,
        ),
        "an EBM with its default 60 pairs": (ExplainableBoostingClassifier(outer_bags=1, n_jobs=1), frame),
    }
    for name, (source, table) in sources.items():
        explainer = gam.Explainer(gam.import_model(source.fit(table, labels), table), adverse="yes")
        theirs = each(source.predict_proba, [table[k : k + 1] for k in range(40)])
        ours, declined = (
            each(explainer.explain, table[:40].to_dict("records")),
            table[source.predict(table) == "yes"],
        )
        reasons, recourse = (
            each(ask, declined[:10].to_dict("records")) for ask in (explainer.reasons, explainer.recourse)
        )
        print(
            f"{name}: explain {ours:.3f} ms, predict_proba {theirs:.3f} ms: {theirs / ours:.2g}x;"
            f" reasons {reasons:.2f} ms, recourse {recourse:.1f} ms"
        )


def classes():
    """This part runs on any version, so that another can be timed beside this one."""
    rng, labels = np.random.default_rng(1), np.arange(2000) % 20
    centres = rng.choice([-1.0, 1.0], (20, 40))
    flags = np.where(rng.random((2000, 40)) < 0.05, -centres[labels], centres[labels])
    amounts, of_amounts = datasets.make_classification(
        2000, 20, n_informative=16, n_classes=20, random_state=1
    )
    splines = pipeline.make_pipeline(preprocessing.SplineTransformer(), linear_model.LogisticRegression())
    for name, source, values, y in (
        ("40 flags", linear_model.LogisticRegression(), flags, labels),
        ("20 splines", splines, amounts, of_amounts),
    ):
        table = pd.DataFrame(values).add_prefix("v")
        model = gam.import_model(source.fit(table, y), table)
        seconds, run = timed(lambda m=model, t=table: gam.explain(m, t[:10]))
        checking, found = timed(lambda run=run: proofglass.verify(run))
        assert found.ok, found
        proved = (run.table("rows").status == "proved").sum()
        print(
            f"20 classes, {name}, 10 rows: {seconds / 10:.3f} s a row, {proved} proved;"
            f" verify {checking / 10:.2f} s a row",
            flush=True,
        )


if __name__ == "__main__":
    PARTS = {"single": single, "classes": classes}
    for part in arguments(__doc__, PARTS).parts:
        PARTS[part]()
