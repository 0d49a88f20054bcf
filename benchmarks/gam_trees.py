"""Proved reasons for boosted trees of any depth, on Adult and German credit, beside Veritas and a MILP.

pip install xgboost lightgbm dtai-veritas; python -m benchmarks.gam_trees [default peers brute]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import optimize, sparse

import proofglass
from benchmarks.data import DATA
from benchmarks.gam_common import adult
from benchmarks.timing import timed
from proofglass import gam
from proofglass.gam.inputs.question import pose
from proofglass.gam.options import DecisionOptions
from proofglass.gam.solve.scores import ScaledScores
from proofglass.gam.solve.trees.reasons import TreeRows
from proofglass.gam.solve.trees.space import TreeSpace
from tests.gam import library_trees


def tables(name, gaps):
    """Return training rows, their labels and other rows. German credit has no gaps, so 5% of its cells are emptied."""
    if name == "Adult":
        (train, labels), (test, _) = adult("train"), adult("test")
        frame = pd.concat([train, test[1000:]], ignore_index=True)
    else:
        frame = pd.read_csv(DATA / "tabular/german_credit.csv", keep_default_na=False).sample(
            frac=1, random_state=1
        )
        frame, labels = frame.drop(columns="default").reset_index(drop=True), frame["default"][:700]
        frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05 * gaps)
    frame = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.astype("category"))
    return (
        frame[: len(labels)],
        pd.factorize(labels, sort=True)[0],
        frame[len(labels) :].reset_index(drop=True),
    )


def changed(frame, rows, names, values):
    """Return these rows of a frame, each with some values replaced by their texts."""
    cells = frame.iloc[rows].astype(object).reset_index(drop=True)
    for k, (own, texts) in enumerate(zip(names, values, strict=True)):
        cells.loc[k, list(own)] = list(texts)
    return cells.astype({name: kind if kind == "category" else float for name, kind in frame.dtypes.items()})


def default(given):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    for name in ("Adult", "German credit"):
        train, labels, test = tables(name, gaps=True)
        for source in (
            XGBClassifier(enable_categorical=True, n_jobs=1),
            LGBMClassifier(verbose=-1, n_jobs=1),
        ):
            model, cases = gam.import_model(source.fit(train, labels), train), test[: given.rows]
            theirs, explainer = source.predict(test), gam.Explainer(model)
            ours = model.total(pose(model, test, DecisionOptions()).cases.columns)[:, 0] > 0
            times, found = zip(
                *(timed(lambda c=case, e=explainer: e.explain(c)) for case in cases.to_dict("records")),
                strict=True,
            )
            run = gam.explain(model, cases[:40])
            checking, verdict = timed(lambda run=run: proofglass.verify(run))
            lists = run.arrow("witnesses")["witnesses"].to_pylist()
            rows = [k for k, own in enumerate(lists) for _ in own]
            texts = [
                [f.show(v) for f, v in zip(model.features, w["input"], strict=True)]
                for own in lists
                for w in own
            ]
            witnesses = source.predict(changed(cases, rows, [model.names] * len(rows), texts)) != theirs[rows]
            seconds, advice = timed(
                lambda m=model, c=cases: gam.recourse(m, c[:40], adverse=int(m.names[0] != "age"))
            )
            options = advice.table("options").dropna(subset="cost")
            works = (
                source.predict(changed(cases, options.row, options.features, options.after))
                != theirs[options.row]
            )
            assert verdict.ok and proofglass.verify(advice).ok
            print(
                f"{name}, {type(source).__name__}: {(ours == theirs).sum():,} of {len(test):,} decisions equal;"
                f" {np.mean([each.status == 'proved' for each in found]):.1%} of {len(cases)} rows proved minimal;"
                f" median {np.median(times) * 1e3:.1f} ms, mean {np.mean(times) * 1e3:.0f} ms;"
                f" verify {checking / 40 * 1e3:.0f} ms a row\n"
                f"  {witnesses.sum():,} of {len(rows):,} witnesses and {works.sum()} of {len(works)} proposals replay;"
                f" recourse {seconds / len(options) * 1e3:.0f} ms a row,"
                f" {(options.status == 'proved').sum()} proved cheapest",
                flush=True,
            )


def veritas_reason(trees, point, order, ends):
    """Free each feature in turn if Veritas finds that the score cannot then cross zero."""
    import veritas

    below = trees.eval(point[None])[0, 0] <= 0
    mode = veritas.HeuristicType.MAX_OUTPUT if below else veritas.HeuristicType.MIN_OUTPUT
    box = [veritas.Interval.constant(value) for value in point]
    for i in order:
        config = veritas.Config(mode)
        config.ignore_state_when_worse_than = 0.0
        config.stop_when_num_solutions_exceeds = 1
        config.stop_when_optimal = True
        trial = [*box[:i], veritas.Interval(ends[0, i], ends[1, i] + 0.5), *box[i + 1 :]]
        search = config.get_search(trees, trial)
        while search.steps(100) == veritas.StopReason.NONE:
            pass
        box = box if search.num_solutions() else trial
    return [i for i, interval in enumerate(box) if interval.hi - interval.lo < 0.4]


def milp_contrastive(splits, base, point, upwards, seconds):
    """Mišić's formulation: a variable for each leaf and each threshold, and one for whether each feature changes."""
    inner = splits[splits.Feature != "Leaf"].assign(feature=lambda s: s.Feature.str[1:].astype(int))
    leaves = splits[splits.Feature == "Leaf"]
    cuts = sorted(set(zip(inner.feature, inner.Split, strict=True)))
    leaf_at = {node: k for k, node in enumerate(leaves.ID)}
    cut_at = {cut: len(leaves) + k for k, cut in enumerate(cuts)}
    first, children = len(leaves) + len(cuts), {node.ID: (node.Yes, node.No) for node in inner.itertuples()}

    def under(node):
        return (
            [leaf_at[node]]
            if node in leaf_at
            else [leaf for child in children[node] for leaf in under(child)]
        )

    # Each constraint is its coefficients and its two ends. A threshold's variable is 1 where the value lies below it.
    rows = [(dict.fromkeys(under(f"{tree}-0"), 1), 1, 1) for tree in leaves.Tree.unique()]
    for node in inner.itertuples():
        cut = cut_at[node.feature, node.Split]
        rows.append(({**dict.fromkeys(under(node.Yes), 1), cut: -1}, -np.inf, 0))
        rows.append(({**dict.fromkeys(under(node.No), 1), cut: 1}, -np.inf, 1))
    for k, (feature, cut) in enumerate(cuts):
        at = len(leaves) + k
        rows.append(
            ({at: 1, first + feature: 1}, 1, np.inf)
            if point[feature] < cut
            else ({at: 1, first + feature: -1}, -np.inf, 0)
        )
        if k and cuts[k - 1][0] == feature:
            rows.append(({at - 1: 1, at: -1}, -np.inf, 0))
    rows.append((dict(enumerate(leaves.Gain)), *((-base, np.inf) if upwards else (-np.inf, -base))))
    matrix = sparse.dok_array((len(rows), first + len(point)))
    for k, (coefficients, _, _) in enumerate(rows):
        for column, value in coefficients.items():
            matrix[k, column] = value
    columns, limits = (
        np.arange(matrix.shape[1]),
        optimize.LinearConstraint(matrix.tocsr(), *np.array([row[1:] for row in rows]).T),
    )
    options = {"integrality": columns >= len(leaves), "bounds": (0, 1), "options": {"time_limit": seconds}}
    return timed(lambda: optimize.milp(1.0 * (columns >= first), constraints=limits, **options))


def peers(given):
    """Veritas takes neither gaps nor categories, so here categories are numbered and a gap is one more."""
    import veritas
    from xgboost import XGBClassifier

    for name in ("Adult", "German credit"):
        train, labels, test = tables(name, gaps=False)
        train, test = (
            f.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
            for f in (train, test)
        )
        source, ends = (
            XGBClassifier(n_jobs=1).fit(train, labels),
            np.array([train.min(axis=0), train.max(axis=0)]),
        )
        test = test[((test >= ends[0]) & (test <= ends[1])).all(axis=1)][:40]
        question, trees = (
            pose(gam.import_model(source, train), test, DecisionOptions()),
            veritas.get_addtree(source, silent=True),
        )
        columns = question.cases.columns
        rows = TreeRows(TreeSpace(ScaledScores(question.model, question.decision, columns)), columns, 60)

        def ours(row, step, rows=rows):
            search = rows.search(row)
            getattr(search, step)()
            return search

        mine, theirs, same = [], [], 0
        for row, point in enumerate(test):
            seconds, search = timed(lambda row=row, ours=ours: ours(row, "any_reason"), 2)
            order = np.argsort(-search.importance, kind="stable")[::-1]
            other, held = timed(lambda t=trees, p=point, o=order, e=ends: veritas_reason(t, p, o, e), 2)
            mine, theirs, same = (
                [*mine, seconds],
                [*theirs, other],
                same + (held == np.flatnonzero(~search.safe[0][0]).tolist()),
            )
        print(
            f"{name}, subset-minimal reasons, {len(test)} rows: median {np.median(mine) * 1e3:.2f} ms, Veritas"
            f" {np.median(theirs) * 1e3:.1f} ms: {np.median(theirs) / np.median(mine):.0f}x,"
            f" and {sum(theirs) / sum(mine):.0f}x in all; {same} are the same set",
            flush=True,
        )
        splits, base = source.get_booster().trees_to_dataframe(), question.model.intercept[0]
        mine, theirs, finished = [], [], 0
        for row, point in enumerate(test[: given.milps]):
            seconds, search = timed(lambda row=row, ours=ours: ours(row, "fewest_changes"), 2)
            other, solved = milp_contrastive(splits, base, point, rows.outcomes[row] == 0, 10)
            assert solved.status == 1 or round(solved.fun) == search.least_flipped
            mine, theirs, finished = [*mine, seconds], [*theirs, other], finished + (solved.status == 0)
        print(
            f"  minimum contrastive reasons, {len(mine)} rows: median {np.median(mine) * 1e3:.2f} ms, HiGHS"
            f" {np.median(theirs):.1f} s: {np.median(theirs) / np.median(mine):,.0f}x;"
            f" it finished {finished} within 10 s",
            flush=True,
        )


def brute(given):
    """Hold small ensembles against asking their libraries about every input. Every tenth is verified too."""
    for kind in library_trees.KINDS:
        seeds = range(given.first, given.first + given.models // len(library_trees.KINDS))
        rows, proved = np.sum(
            [library_trees.check(kind, seed, rows=3, verify=not seed % 10) for seed in seeds], axis=0
        )
        print(
            f"{kind}: {len(seeds)} models agree; {proved} of {rows} rows are proved",
            flush=True,
        )


if __name__ == "__main__":
    PARTS = {"default": default, "peers": peers, "brute": brute}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--rows", type=int, default=300, help="for default")
    parser.add_argument("--milps", type=int, default=3, help="rows for the MILP, for peers")
    parser.add_argument("--models", type=int, default=2004, help="for brute")
    parser.add_argument("--first", type=int, default=1000, help="the first seed, for brute")
    arguments = parser.parse_args()
    for part in arguments.parts:
        start = time.monotonic()
        PARTS[part](arguments)
        print(f"{part} took {time.monotonic() - start:.0f} s")
