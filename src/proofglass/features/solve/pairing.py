"""Catch a dictionary that is given the wrong vectors, and look for the ones that it was made for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.features.inputs.session import Session
from proofglass.features.model.coders import Dictionary, Scaling, Stated, decode
from proofglass.features.model.corpus import Corpus
from proofglass.features.model.sites import INPUTS, SITES
from proofglass.features.options import FEED_FORWARD
from proofglass.models.activations import Site
from proofglass.models.activations_kernels import fast_products
from proofglass.models.activations_stream import batches_by_length, read_batch

_SEQUENCES, _OPENING, _TOKENS = 64, 64, 1024
_SHARE_OF_STATED = 0.5
"""Publishers measure on other text, and often with the start token, whose huge vector is easy to explain."""
_SHARE_OF_BEST = 0.5
"""Most files state no score. What a dictionary explains at another layer or site then stands in for one."""
_TIMES_AS_ACTIVE = 4
_OUTLIER = 10
"""Trainers drop the few vectors that are this many times the usual length."""
_FACTORS = [2 ** (step / 2) for step in range(-20, 21) if step]
_SCALINGS: tuple[Scaling, ...] = ("none", "layer_norm", "constant_norm_rescale")

Sample = Mapping[Site, Tensor]


class Fit(NamedTuple):
    explained: float
    active: float

    def shortfall(self, stated: Stated) -> str:
        """Say how this is far from what the publisher states, or return an empty text."""
        if not self.explained >= max(0, _SHARE_OF_STATED * (stated.explained_variance or 0)):
            against = "which is worse than predicting the mean"
            if stated.explained_variance is not None:
                against = f"where its files say {stated.explained_variance:.2f}"
            return f"its explained variance is {self.explained:,.2f}, {against}"
        if stated.active and not 1 / _TIMES_AS_ACTIVE <= self.active / stated.active <= _TIMES_AS_ACTIVE:
            return f"{self.active:,.1f} features fire at a token, where its files say {stated.active:g}"
        return ""


class Guess(NamedTuple):
    fit: Fit
    cause: str
    mend: str


def require_pairing(session: Session, corpus: Corpus) -> None:
    """Stop at a dictionary that does far worse than it should. One that `train` made has proved its model."""
    if session.settings.any_pairing:
        return
    layer, target = session.settings.layer, SITES[session.settings.site].kind
    for name, dictionary in session.dictionaries.items():
        if dictionary.origin.get("fingerprint"):
            continue
        dictionary = dictionary.to(session.network.device)
        here = Site(layer, dictionary.reads), Site(layer, target)
        sample = _sample(session, corpus, list(here))
        fit = _fit(dictionary, *(sample[site] for site in here))
        problem = fit.shortfall(dictionary.stated)
        if not problem and fit.explained >= _SHARE_OF_BEST:
            continue
        # A high threshold or penalty is also eased by scaling up, so that is no sign of a mistake by itself.
        best = _best_guess(session, corpus, dictionary, rescale=bool(problem))
        if problem or (best and fit.explained < _SHARE_OF_BEST * best.fit.explained):
            problem = problem or f"its explained variance is only {fit.explained:.2f}"
            raise _mismatch(session.brought.place(name), problem, best)


def _mismatch(place: str, problem: str, best: Guess | None) -> InputError:
    if best:
        cause, mend = f"The likely cause is {best.cause} it explains {best.fit.explained:.2f}", best.mend
    else:
        cause = "No other layer, site or scaling mends that, so it is probably for another model or revision"
        mend = "Use the model that it was trained on"
    return InputError(place, "", f"{problem}. {cause}", f"{mend}. To score it as it is, pass --any-pairing")


def _sample(session: Session, corpus: Corpus, sites: list[Site]) -> Sample:
    """Read about a thousand tokens, from the openings of many passages."""
    step = max(1, len(corpus.rows) // _SEQUENCES)
    rows, left = [], _TOKENS
    for row in corpus.rows[::step]:
        rows.append(row[: _OPENING + 1])
        if (left := left - len(rows[-1])) <= 0:
            break
    network = session.network
    batches = [read_batch(network, rows, chosen, sites) for chosen in batches_by_length(rows, network.device)]
    return {site: torch.cat([batch.at[site][batch.mask] for batch in batches]).float() for site in sites}


@torch.no_grad()
def _fit(dictionary: Dictionary, inputs: Tensor, targets: Tensor) -> Fit:
    lengths = targets.norm(dim=1)
    usual = lengths <= _OUTLIER * lengths.median()
    signals, targets = {dictionary.reads: inputs[usual]}, targets[usual]
    with fast_products():
        activations = dictionary.encode(signals)
        error = (decode(dictionary, activations, signals) - targets).square().sum()
    explained = 1 - error / (targets - targets.mean(0)).square().sum()
    return Fit(float(explained), float(activations.count_nonzero(1).float().mean()))


def _best_guess(session: Session, corpus: Corpus, dictionary: Dictionary, *, rescale: bool) -> Guess | None:
    """Return the one change that fits best, if that fits as the publisher says."""
    network = session.network
    kinds = [*(place.kind for place in SITES.values()), *INPUTS]
    sites = [Site(layer, kind) for layer in range(len(network.blocks)) for kind in kinds]
    sample = _sample(session, corpus, list(filter(network.has, sites)))
    scalings = _other_scalings(session, dictionary, sample) if rescale else ()
    guesses = [*scalings, *_other_places(session, dictionary, sample)]
    # Shrinking any dictionary's part brings it to about zero, which explains nothing.
    fitting = [
        each for each in guesses if each.fit.explained > 0.2 and not each.fit.shortfall(dictionary.stated)
    ]
    return max(fitting, key=lambda each: each.fit.explained, default=None)


def _other_places(session: Session, dictionary: Dictionary, sample: Sample) -> Iterator[Guess]:
    own = session.settings
    for layer in range(len(session.network.blocks)):
        for name, place in SITES.items():
            targets = sample.get(Site(layer, place.kind))
            if targets is None or targets.shape[1] != len(dictionary.bias):
                continue
            # The stream before a block is the stream after the one before.
            twin = "resid_post" if own.site == "resid_pre" else "resid_pre"
            is_repeated = name == twin and layer != (
                0 if twin == "resid_pre" else len(session.network.blocks) - 1
            )
            if is_repeated or (dictionary.transcodes and name != FEED_FORWARD):
                continue
            inputs = sample[Site(layer, dictionary.reads)] if dictionary.transcodes else targets
            yield Guess(
                _fit(dictionary, inputs, targets),
                f"the wrong {'layer' if name == own.site else 'site'}: on {place.about.format(layer)}",
                f"Pass --layer {layer} and --site {name}, and correct its files if they say otherwise",
            )
    for kind, place in INPUTS.items() if dictionary.transcodes else ():
        yield Guess(
            _fit(dictionary, sample[Site(own.layer, kind)], sample[Site(own.layer, "ff_out")]),
            f"the wrong input: reading {place.about},",
            f'Write it with `features convert`, and set its "hook_name" to blocks.{own.layer}.{place.hook}',
        )


def _other_scalings(session: Session, dictionary: Dictionary, sample: Sample) -> Iterator[Guess]:
    layer, cause = session.settings.layer, "the wrong scaling: with"
    inputs, targets = (
        sample[Site(layer, kind)] for kind in (dictionary.reads, SITES[session.settings.site].kind)
    )
    for factor in _FACTORS:
        yield Guess(
            _fit(dictionary, factor * inputs, factor * targets),
            f"{cause} the vectors multiplied by {factor:.2g},",
            "Fold the publisher's scaling factor into its weights",
        )
    for scaling in _SCALINGS:
        yield Guess(
            _fit(replace(dictionary, scaling=scaling), inputs, targets),
            f'{cause} the normalisation "{scaling}"',
            f'In the format of SAELens, set "normalize_activations" to "{scaling}"',
        )
    if not dictionary.transcodes:
        yield Guess(
            _fit(replace(dictionary, centres=True), inputs, targets),
            f"{cause} each vector less its own mean,",
            'In the format of SAELens, set "center_writing_weights" in "model_from_pretrained_kwargs"',
        )
