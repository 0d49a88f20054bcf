"""What must hold of every model, wherever it came from, before anything is proved about it."""

from collections import Counter
from collections.abc import Iterator
from os import PathLike

import numpy as np

from proofglass.core.errors import InputError
from proofglass.gam.model.links import LINKS, MANY
from proofglass.gam.model.paths import path_widths
from proofglass.gam.model.structure import (
    LARGEST_WEIGHT,
    LEAF_BITS,
    MOST_FEATURES,
    MOST_NETWORK_INPUTS,
    MOST_PATH_FEATURES,
    UNSEEN,
    Binned,
    Calibration,
    CurveTerm,
    Feature,
    Floats,
    Model,
    NetworkTerm,
    Spread,
    TableTerm,
    Term,
    TreesTerm,
    category_cuts,
)

_NOT_FINITE = f"a weight is not a finite number below {LARGEST_WEIGHT:g}"


def validate(
    model: Model, source: str | PathLike[str], mend: str = "Mend the model and export it again"
) -> Model:
    """Return the model, or raise an error that names its first fault."""
    for place, fault in _faults(model):
        raise InputError(source, place, fault, mend)
    return model


def _faults(model: Model) -> Iterator[tuple[str, str]]:
    if not 1 <= len(model.features) <= MOST_FEATURES:
        yield "features", f"a model has from 1 to {MOST_FEATURES} features, not {len(model.features)}"
    for name, count in Counter(model.names).items():
        if count > 1:
            yield "features", f'two features are called "{name}"'
    if model.link not in LINKS:
        yield "link", f'the link "{model.link}" is not known'
    count = len(model.classes or ())
    fits = (MANY if count > 2 else count) in LINKS[model.link].classes and model.classes != ()
    if not fits or model.outputs != (count if count > 2 else 1) or len(set(model.classes or ())) != count:
        yield "classes", f"{count} classes and {model.outputs} scores do not fit the {model.link} link"
    if not abs(model.threshold) < LARGEST_WEIGHT or (model.threshold and count != 2):
        yield "threshold", "it must be finite, and lie between two classes"
    if model.trials != 1 and not (1 < model.trials < LARGEST_WEIGHT and model.link == "logit" and not count):
        yield "trials", "only a model of a share can have several"
    if model.intercept.ndim != 1 or not _finite(model.intercept):
        yield "intercept", _NOT_FINITE
    if not 0 <= model.band < LARGEST_WEIGHT:
        yield "band", "it must be finite, and not negative"
    if model.calibration is not None and not (count == 2 and _rises(model.calibration)):
        yield "calibration", "it must be a rising function, for a model of two classes"
    if model.spreads is not None and not (
        len(model.spreads) == len(model.features) and all(map(_is_spread, filter(None, model.spreads)))
    ):
        yield "spreads", "each feature needs values in order, with a share for each"
    for feature, terms in zip(model.features, model.terms_of, strict=True):
        is_card = model.decimal and not model.pairs and len(terms) == 1
        yield from (
            (f'feature "{feature.name}"', fault) for fault in _domain_faults(feature, is_card=is_card)
        )
    for term in model.terms:
        place = f'term "{" & ".join(model.names[i] for i in term.features)}"'
        place = "the trees" if isinstance(term, TreesTerm) else place
        yield from ((place, fault) for fault in _term_faults(model, term))


def _rises(calibration: Calibration) -> bool:
    knots, values = np.array(calibration.knots), np.array(calibration.values)
    is_line = len(knots) == len(values) and _increasing(knots) and (np.diff([0, *values, 1]) >= 0).all()
    return bool(
        is_line and 0 < calibration.slope < LARGEST_WEIGHT and abs(calibration.shift) < LARGEST_WEIGHT
    )


def _is_spread(spread: Spread) -> bool:
    values, shares = np.array(spread.values, float), np.array(spread.shares, float)
    is_whole = 0 < len(values) == len(shares) and 0 <= spread.precision < LARGEST_WEIGHT
    return bool(is_whole and _increasing(values) and ((shares >= 0) & (shares <= 1)).all())


def _domain_faults(feature: Feature, *, is_card: bool) -> Iterator[str]:
    domain = feature.domain
    values = np.array((domain.low, domain.high) if domain.values is None else domain.values)
    if is_card and domain.values is None:
        values = values[values != (-np.inf, np.inf)]
    elif domain.gaps or (domain.codes and not is_card):
        yield "only a scorecard's domain can have gaps and special codes"
    if not _finite(values):
        yield f"its domain must be finite, within {LARGEST_WEIGHT:g}"
    if domain.low > domain.high or (domain.values == () and not domain.extras):
        yield "its domain is empty"
    if domain.integer and ((values != np.floor(values)).any() or (np.abs(values) >= 2**53).any()):
        yield "a domain of whole numbers needs whole ends, below 2^53"
    if feature.categories is not None:
        if not feature.categories or len(set(feature.categories)) != len(feature.categories):
            yield "its categories must be listed, each once"
        if (
            domain.values is None
            or not np.isin([*values, *domain.codes], np.arange(len(feature.categories))).all()
        ):
            yield "its domain must list categories of the feature"
        if feature.matching == "number" and not _distinct_numbers(feature):
            yield "its categories must be different numbers"
    if feature.marker is not None and not abs(feature.marker) < LARGEST_WEIGHT:
        yield "its marker of missing values must be finite"


def _distinct_numbers(feature: Feature) -> bool:
    try:
        numbers = feature.category_numbers
    except ValueError:
        return False
    return _finite(numbers) and len(np.unique(numbers)) == len(numbers)


def _term_faults(model: Model, term: Term) -> Iterator[str]:
    features = [model.features[i] for i in term.features]
    if not features or len(set(term.features)) != len(features):
        yield "it must read different features, and at least one"
    if isinstance(term, TableTerm):
        yield from _table_faults(term, features, model.outputs)
        return
    if isinstance(term, TreesTerm):
        yield from _cut_faults(term, features)
        yield from _trees_faults(term, model)
        return
    if any(feature.categories is not None for feature in features) or model.decimal:
        yield "only tables can read a category or be part of a scorecard"
    if term.mean is not None and not (term.mean.shape == (model.outputs,) and _finite(term.mean)):
        yield "its mean is malformed"
    if isinstance(term, CurveTerm):
        yield from _curve_faults(term, model)
    else:
        yield from _network_faults(term, model)


def _cut_faults(term: Binned, features: list[Feature]) -> Iterator[str]:
    for feature, cuts in zip(features, term.cuts, strict=True):
        if not _increasing(cuts):
            yield "its cuts must be finite and increasing"
        if feature.categories and not np.array_equal(cuts, category_cuts(len(feature.categories))):
            yield "it needs one bin for each category"


def _trees_faults(term: TreesTerm, model: Model) -> Iterator[str]:
    """Compiled code trusts these arrays, so every index is checked before any is used."""
    if len(term.features) < 2 or model.decimal or not np.isin(term.reads, term.features).all():
        yield "they must read several of the model's features, and be no scorecard"
    bins = np.zeros(len(model.features), dtype=int)
    bins[list(term.features)] = [len(cuts) + 3 for cuts in term.cuts]
    owner = np.repeat(np.arange(len(term.reads)), np.diff(term.starts))
    is_inside = (term.edges >= 0) & (term.edges < bins[term.reads[owner]])
    if not (is_inside.all() and ((np.diff(term.edges) > 0) | (np.diff(owner) > 0)).all()):
        yield "the edges of a test must be bins of its feature, in order"
    nodes = term.nodes
    if (
        not len(nodes)
        or term.roots[-1] != len(nodes)
        or not ((nodes >= -1) & (nodes < len(term.reads))).all()
    ):
        yield "their nodes do not form trees"
    if term.leaves.shape != ((nodes < 0).sum(), model.outputs):
        yield "each leaf needs a value for each output"
    if not 0 < term.step < LARGEST_WEIGHT or np.frexp(term.step)[0] != 0.5:
        yield "their step must be a power of two"
    if term.leaves.min() < -(2**LEAF_BITS) or term.size > term.step * 2**LEAF_BITS:
        yield f"their leaves may add up to 2^{LEAF_BITS} steps at most"
    if (widths := path_widths(term)).max() > MOST_PATH_FEATURES:
        yield f"a path reads {widths.max()} features, and the limit is {MOST_PATH_FEATURES}"
    if (kept := term.background) is not None and not (
        len(kept.starts) == len(widths) + 1
        and (np.diff(kept.starts) > 0).all()
        and kept.starts[-1] == len(kept.strays) == len(kept.counts)
        and not (kept.strays >> widths.repeat(np.diff(kept.starts))).any()
        and kept.counts.min() > 0
        and (np.add.reduceat(kept.counts, kept.starts[:-1]) == kept.rows).all()
    ):
        yield "their background is malformed"
    others = [other for other in model.terms if other is not term and not _is_blank(other)]
    if others and not (len(others) == 1 and _is_offset(others[0], model)):
        yield "nothing but an offset can be added to trees that read several features"


def _is_blank(term: Term) -> bool:
    """Whether it only says which values of a feature have no score."""
    return isinstance(term, TableTerm) and len(term.features) == 1 and not np.nan_to_num(term.scores).any()


def _is_offset(term: Term, model: Model) -> bool:
    is_line = isinstance(term, CurveTerm) and term.coefficients.shape == (1, 2, 1)
    return (
        is_line
        and bool(model.features[term.features[0]].offset)
        and len(model.terms_of[term.features[0]]) == 1
    )


def _table_faults(term: TableTerm, features: list[Feature], outputs: int) -> Iterator[str]:
    if len(features) > 2:
        yield f"a table over {len(features)} features is not additive: single features and pairs are supported"
    yield from _cut_faults(term, features)
    shape = tuple(len(cuts) + 3 for cuts in term.cuts)
    if term.scores.shape != (*shape, outputs):
        yield f"its scores have the shape {term.scores.shape}, but its bins need {(*shape, outputs)}"
    # A single feature may leave bins without a score, as long as the domain stays out of them.
    if not _finite(term.scores if len(features) == 2 else term.scores[~np.isnan(term.scores)]):
        yield _NOT_FINITE
    weights = term.weights
    if weights is not None and not (
        weights.shape == shape and _finite(weights) and weights.min() >= 0 < weights.sum()
    ):
        yield "its background weights are malformed"


def _curve_faults(term: CurveTerm, model: Model) -> Iterator[str]:
    pieces, shape = len(term.breaks) + 1, term.coefficients.shape
    if not _increasing(term.breaks):
        yield "its breaks must be finite and increasing"
    if len(shape) != 3 or shape[::2] != (pieces, model.outputs) or not 1 <= shape[1] <= 4:
        yield "each piece needs coefficients of degree three at most"
    if term.origins.shape != (pieces,) or term.missing.shape != (model.outputs,):
        yield "its origins or its score for a missing value are malformed"
    if not all(map(_finite, (term.coefficients, term.origins, term.missing[~np.isnan(term.missing)]))):
        yield _NOT_FINITE
    if sum(isinstance(other, CurveTerm) for other in model.terms_of[term.features[0]]) > 1:
        yield "a feature can have one curve only"


def _network_faults(term: NetworkTerm, model: Model) -> Iterator[str]:
    width = len(term.features)
    if width > MOST_NETWORK_INPUTS:
        yield f"a component can read {MOST_NETWORK_INPUTS} features at most"
    for weight, bias in term.layers:
        if bias.ndim != 1 or weight.shape != (width, len(bias)):
            yield "the shapes of its layers do not follow on"
        if not (_finite(weight) and _finite(bias)):
            yield _NOT_FINITE
        width = len(bias)
    if not term.layers or width != model.outputs:
        yield f"it must give {model.outputs} outputs"
    for i in term.features:
        domain = model.features[i].domain
        if len(model.terms_of[i]) > 1:
            yield f'"{model.names[i]}" is read by another component too, so the model is not additive'
        if domain.values is not None or domain.integer or domain.missing:
            yield f'"{model.names[i]}" needs a continuous domain without missing values'


def _finite(values: Floats) -> bool:
    return bool((np.abs(values) < LARGEST_WEIGHT).all())


def _increasing(cuts: Floats) -> bool:
    return bool(cuts.ndim == 1 and (np.abs(cuts) < -UNSEEN).all() and (cuts[1:] > cuts[:-1]).all())
