"""The claims of `causal ask`. Each says whom it covers, and what kind of answer it is."""

import numpy as np

from proofglass.causal.findings.claims import GIVEN, disagreement
from proofglass.causal.model.confounding import back_door
from proofglass.causal.model.evidence import Answers, Means, Verdicts
from proofglass.causal.model.stored import Independence
from proofglass.causal.sections import some
from proofglass.core.claims import Claim, Measured, Proved, Unknown
from proofglass.core.errors import listed


def claims(answers: Answers) -> list[Claim]:
    in_the_way = [_in_the_way(answers.verdicts)] if answers.verdicts.in_the_way else []
    if answers.refuted or in_the_way:
        return [_withheld(answers, answers.refuted) if answers.refuted else _bounded(answers), *in_the_way]
    known = answers.rows["status"] == "measured"
    unsupported = Unknown(
        id="unsupported" if known.any() else "counterfactual",
        text=f"{(~known).sum():,} of {len(known):,} rows have no answer."
        + f" As things are, the model gives {np.mean(answers.rows['factual']):.3f}." * (not known.any()),
        reason=f"Fewer than {answers.min_support} rows of the data have their changed combination.",
        remedy="Collect such rows, or fit on fewer features.",
        bounds=(0, 1),
    )
    if answers.means is None:
        return [unsupported]
    measured = _measured(answers, answers.means, known)
    return measured if known.all() else [_everyone(answers, answers.means, known), *measured, unsupported]


def _subject(answers: Answers) -> str:
    change = ", ".join(f"{name} been {value}" for name, value in answers.setting.items())
    if answers.decides:
        return f'Had {change}, the share of rows that the model classes as "{answers.label}"'
    mean = "mean " if len(answers.rows["row"]) > 1 else ""
    return f'Had {change}, the {mean}probability that the model gives "{answers.label}"'


def _withheld(answers: Answers, test: Independence) -> Claim:
    """Return the claim where the data rejects a part of the graph that the answer rests on."""
    subject, factual = _subject(answers), np.mean(answers.rows["factual"])
    return Unknown(
        id="counterfactual",
        text=f"{subject} cannot be told under this graph. As things are, it is {factual:.3f}.",
        reason=f"{disagreement(test)} An edge between them could change a feature that the answer holds fixed.",
        remedy=f"Add what links {test.first} and {test.second} to the graph, as a -> b or a <-> b, and fit again.",
        bounds=(0, 1),
    )


def _bounded(answers: Answers) -> Claim:
    status = set(answers.rows["status"])
    low, high, factual = (float(np.mean(answers.rows[name])) for name in ("low", "high", "factual"))
    kind = "sharp" if status == {"sharp bounds"} else "outer"
    found = (
        f"would lie between {low:.3f} and {high:.3f} ({kind} bounds, taking the data's frequencies as exact)"
    )
    return Unknown(
        id="counterfactual",
        text=f"{_subject(answers)} {'cannot be told' if status == {'unknown'} else found}."
        f" As things are, it is {factual:.3f}.",
        reason="The query is not identified.",
        remedy="More data will not settle it. Fit a model for this query.",
        bounds=(low, high),
    )


def _in_the_way(verdicts: Verdicts) -> Claim:
    return Proved(
        id="in_the_way",
        text=f"To be sure of an answer, a model must do without {some(verdicts.in_the_way)}.",
        value=sorted(verdicts.in_the_way),
        certificate="the graph",
        assumptions=GIVEN,
    )


def _everyone(answers: Answers, means: Means, known: np.ndarray) -> Claim:
    low, high = known.mean() * np.array(means.counterfactual) + [0, (~known).mean()]
    return Unknown(
        id="everyone",
        text=f"{_subject(answers)} would lie between {low:.3f} and {high:.3f} over all {len(known):,} rows,"
        f" against {np.mean(answers.rows['factual']):.3f} as things are.",
        reason="The rows without support could have any answer. The others count with their 95% interval.",
        remedy="Collect rows like those, with the value that is set.",
        bounds=(low, high),
    )


def _measured(answers: Answers, means: Means, known: np.ndarray) -> list[Claim]:
    value, factual = (float(answers.rows[name][known].mean()) for name in ("counterfactual", "factual"))
    whom = f" for the {known.sum():,} of {len(known):,} rows ({known.mean():.1%}) that have support"
    whom, them = ("", "") if known.all() else (whom, " for those rows")
    kind, reminder = _kind(answers)
    text = f"{_subject(answers)} would be {value:.3f}{whom}, against {factual:.3f}{them} as things are{kind}."

    def claim(id: str, text: str, value: float, interval: tuple[float, float]) -> Claim:
        return Measured(
            id=id,
            text=text + " The interval takes the model as it is." * (not means.covers_training),
            value=value,
            interval=interval,
            n=means.n,
            unit=means.unit,
            errors=(~known).sum(),
            how=means.how,
        )

    found = [claim("counterfactual", text, value, means.counterfactual)]
    if not answers.setting.keys().isdisjoint(answers.verdicts.features):
        text = (
            f"The model's prediction would change by {round(value - factual, 3) + 0.0:+.3f}{them}{reminder}."
        )
        found.append(claim("change", text, value - factual, means.change))
    return found


def _kind(answers: Answers) -> tuple[str, str]:
    """Return how the answer's sentence ends, in full and in short: whether it is also an effect on the outcome."""
    graph, features, outcome = answers.verdicts.graph, answers.verdicts.features, answers.target
    query = list(answers.setting)
    effect = f"the effect of {listed(query)}"
    short = f", which is not {effect}"
    if unread := [name for name in query if name not in features]:
        return f"{short}: the model does not read {listed(unread)}, so setting that changes nothing", short
    if outcome not in graph.nodes:
        why = "no --target names the outcome" if outcome is None else f"the graph lacks {outcome}"
        return f"; whether that is {effect} is open, since {why}", ""
    assert outcome is not None
    if (path := back_door(graph, query, outcome, features)) is not None:
        through = f" through {listed(path)}" if path else ""
        return f"{short} on {outcome}: the graph shows confounding{through}, which the model leaves in", short
    if graph.has_undecided_edges:
        return f"; edges of unknown direction leave open whether that is {effect} on {outcome}", ""
    if path := back_door(graph, query, outcome, set(features) - set(answers.gaps)):
        empty = listed(name for name in path if name in answers.gaps) or listed(answers.gaps)
        return f"; where {empty} is empty, confounding is left in, and that is not {effect} on {outcome}", ""
    return f"; the graph shows no confounding with {outcome} that the model leaves in", ""
