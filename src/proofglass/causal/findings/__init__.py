"""From each command's evidence to its claims, tables, sections and warnings."""

import pyarrow as pa

from proofglass.causal import sections
from proofglass.causal.findings import claims
from proofglass.causal.model.evidence import Answerable, Answers, Tradeoff, Verdicts
from proofglass.causal.model.stored import CausalModel
from proofglass.core.findings import Findings
from proofglass.core.intervals import exact_interval

_NAMES = pa.list_(pa.string())


def of_check(reach: Answerable) -> Findings:
    verdicts = reach.verdicts
    return Findings(
        title="Which counterfactual questions the model can answer",
        claims=[
            *claims.interpretable(verdicts.each),
            claims.maximal_features(verdicts.allowed, reach.possibly_allowed),
            claims.supported_queries(len(reach.supported), reach.complete),
        ],
        tables={
            "queries": _queries(verdicts),
            "supported": {"query": pa.array(reach.supported, _NAMES)},
            "overturning": {
                "cause": pa.array([cause for cause, _ in reach.overturning], pa.string()),
                "effect": pa.array([effect for _, effect in reach.overturning], pa.string()),
            },
        },
        sections=[sections.graph(verdicts), *sections.witnesses(verdicts), sections.queries(reach)],
    )


def of_fit(frontier: Tradeoff) -> Findings:
    verdicts, model = frontier.verdicts, frontier.model
    sets = [classifier.features for classifier in model.classifiers]
    tested, warnings = claims.independences(model.independences)
    right = [frontier.holdout[f"correct {k}"] for k in range(len(sets))]
    intervals = [exact_interval(int(hits.sum()), len(hits)) for hits in right]
    table = pa.table(
        {
            "features": sets,
            "supports": [[" + ".join(query) for query in queries] for queries in frontier.supports],
            "accuracy": [hits.mean() for hits in right],
            "low": [low for low, _ in intervals],
            "high": [high for _, high in intervals],
        }
    )
    return Findings(
        title="A model that can answer counterfactual questions",
        claims=[
            *claims.interpretable(verdicts.each),
            *claims.fitted(sets, model.names, frontier.holdout),
            tested,
        ],
        tables={
            "queries": _queries(verdicts),
            "frontier": table,
            "holdout": frontier.holdout,
            "independences": _independences(model),
        },
        sections=[
            sections.graph(verdicts, model.target.name),
            sections.frontier(table, len(frontier.candidates)),
            *sections.witnesses(verdicts),
            *sections.images(frontier.examples),
            sections.INDEPENDENCES,
        ],
        warnings=warnings,
    )


def of_ask(answers: Answers) -> Findings:
    verdicts, model = answers.verdicts, answers.model
    tested, warnings = claims.independences(model.independences)
    said = [claims.withheld(answers, answers.refuted)] if answers.refuted else claims.answered(answers)
    return Findings(
        title="What the model would have predicted",
        claims=[*claims.interpretable(verdicts.each), *said, tested],
        tables={
            "rows": {name: pa.array(column, from_pandas=True) for name, column in answers.rows.items()},
            "queries": _queries(verdicts),
            "independences": _independences(model),
        },
        sections=[
            sections.graph(verdicts, model.target.name),
            *sections.witnesses(verdicts),
            sections.rows(answers),
        ],
        warnings=warnings,
    )


def _queries(verdicts: Verdicts) -> pa.Table:
    schema = pa.schema({"query": _NAMES, "interpretable": pa.bool_(), "path": _NAMES})
    return pa.Table.from_pylist([vars(verdict) for verdict in verdicts.each], schema)


def _independences(model: CausalModel) -> pa.Table:
    types = {
        "first": pa.string(),
        "second": pa.string(),
        "given": _NAMES,
        "p": pa.float64(),
        "rejected": pa.bool_(),
    }
    return pa.Table.from_pylist([test.model_dump() for test in model.independences], pa.schema(types))
