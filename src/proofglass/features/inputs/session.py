"""Opening the model and dictionaries of a run, when it is made and again when it is checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.core.inputs import Named, Source
from proofglass.core.types import File
from proofglass.features.inputs.brought import Brought
from proofglass.features.inputs.texts import TextFiles
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.corpus import Corpus, sample_corpus
from proofglass.features.model.layer import LayerView, views_of
from proofglass.features.model.settings import Settings
from proofglass.features.model.sites import SITES, baselines_at
from proofglass.features.options import BASELINE
from proofglass.models.activations import Network, Site
from proofglass.models.activations_kernels import arrange_for_reading
from proofglass.models.loading import load_model, weights_sha256

_FEWEST_PASSAGES = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Session:
    """Everything that a command computes with, checked to fit together."""

    settings: Settings
    network: Network
    weights: str
    """The SHA-256 of the model's weights."""
    is_fused: bool
    """Whether some of its operations run as one kernel, which rounds otherwise."""
    views: list[LayerView]
    dictionaries: Mapping[str, Dictionary]
    """As they apply to this model."""
    brought: Brought
    inputs: Mapping[str, Source]
    warnings: list[str]

    @property
    def directions(self) -> dict[str, Tensor]:
        """Those of the dictionaries and of the plain baselines that lie in the same space."""
        site, layer = self.settings.site, self.settings.layer
        names = [baselines_at(site, layer)[0], *([] if site == "attn_z" else [BASELINE]), *self.dictionaries]
        coders = {name: coder for view in self.views for name, coder in view.coders.items()}
        return {name: coders[name].directions for name in names if name in coders}

    @property
    def arithmetic(self) -> str:
        """Name what decides the last digits of a result."""
        device = self.network.device.type
        kernels = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
        kernels += ", fused" if self.is_fused else ""
        return f"torch {torch.__version__} on {device}" + (f" ({kernels})" if device == "cpu" else "")

    def corpus(self, texts: TextFiles, tokens: int, seed: int) -> Corpus:
        """Draw and tokenise passages."""
        files, passages = list(texts.files.values()), texts.passages
        context = self.views[0].context
        corpus = sample_corpus(self.network.tokenizer, passages, tokens=tokens, context=context, seed=seed)
        if (used := len(set(corpus.passages))) < _FEWEST_PASSAGES:
            problem = (
                f"the {corpus.tokens:,} tokens come from {used} passages, and {_FEWEST_PASSAGES} are needed"
            )
            raise InputError(
                files[0], "", problem, "Put each passage on its own line, add text or raise --tokens"
            )
        return corpus


def open_session(
    model: File,
    settings: Settings,
    brought: Brought,
    *,
    seed: int,
    device: str | None,
    trust: bool,
) -> Session:
    """Load the model, and refuse a dictionary whose files say that it belongs elsewhere."""
    network = Network(load_model(model, device=device, dtype=settings.dtype, trust=trust))
    network.model.requires_grad_(False)
    place = SITES[settings.site]
    if not network.has(Site(settings.layer, place.kind)):
        problem = f"{network.loaded.name} does not compute {place.about.format(settings.layer)}"
        raise InputError("--site", "", problem, "Use another site or layer")
    weights, is_fused = weights_sha256(network.model), arrange_for_reading(network.model)
    # TransformerLens centres only under LayerNorm, which removes the mean anyway.
    centrable = any(isinstance(part, torch.nn.LayerNorm) for part in network.block(settings.layer).modules())
    dictionaries = {
        name: replace(dictionary, centres=dictionary.trained_centred and centrable)
        for name, dictionary in brought.dictionaries.items()
    }
    warnings = [
        warning
        for name, dictionary in dictionaries.items()
        if (warning := _check_fit(brought.place(name), dictionary, network, settings))
    ]
    name = Path(network.loaded.name)
    inputs: dict[str, Source] = {
        "model": Named(str(name.resolve()) if name.is_dir() else str(model), weights)
    }
    return Session(
        settings=settings,
        network=network,
        weights=weights,
        is_fused=is_fused,
        views=views_of(
            network,
            settings.layer,
            settings.coders,
            dictionaries,
            top_k=settings.top_k,
            seed=seed,
            site=settings.site,
        ),
        dictionaries=dictionaries,
        brought=brought,
        inputs=inputs | {f"coder.{name}": source for name, source in brought.inputs.items()},
        warnings=warnings,
    )


def fingerprint(network: Network, layer: int) -> list[float]:
    """Return a few of the layer's weights, which tell models apart whatever their name or number type."""
    values = network.values(layer)[0].flatten()
    return values[:: max(1, len(values) // 64) + 1].tolist()


def _check_fit(folder: str, dictionary: Dictionary, network: Network, settings: Settings) -> str | None:
    """Refuse a dictionary of another model or layer. Return a warning if its files leave that open."""
    model, layer = network.loaded.name, settings.layer
    width = network.width(Site(layer, SITES[settings.site].kind))
    mend = "Use the model and layer that it was trained on, or train one with `proofglass features train`"
    if {dictionary.encoder.shape[1], dictionary.directions.shape[1]} != {width}:
        problem = (
            f"it is for vectors of width {dictionary.encoder.shape[1]}, and those of {model} have {width}"
        )
        raise InputError(folder, "", problem, mend)
    if dictionary.layer not in (None, layer):
        raise InputError(folder, "", f"it is for layer {dictionary.layer}, not {layer}", mend)
    norm = network.layout.attention_norm if settings.site == "attn_out" else network.layout.post_norm
    if norm and dictionary.module not in (None, norm):
        raise InputError(folder, "", "it describes the layer's output before the norm that follows it", mend)
    if recorded := dictionary.origin.get("fingerprint"):
        ours, theirs = torch.tensor(fingerprint(network, layer)), torch.tensor(recorded)
        # bfloat16 keeps two to three digits.
        if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=0.01, atol=1e-6):
            raise InputError(folder, "", f"it was trained on {dictionary.model}, whose weights differ", mend)
        return None
    if settings.any_pairing:
        return (
            f"Nothing has checked that {Path(folder).name} belongs to this model, as --any-pairing was given."
        )
    if dictionary.model and _short(dictionary.model) != _short(model) and not Path(model).is_dir():
        problem = f"it was trained on {dictionary.model}, not {model}"
        raise InputError(folder, "", problem, "Use that model, or pass --any-pairing")
    if not dictionary.model or Path(model).is_dir() or dictionary.layer is None or dictionary.site is None:
        where = SITES[settings.site].about.format(layer)
        return (
            f"The files in {Path(folder).name} fit, but do not show that they are for {where} of this model."
        )
    return None


def _short(model: str) -> str:
    """Reduce the hub's, TransformerLens's and a publisher's name of a model to one spelling."""
    name = model.rpartition("/")[2].lower().replace("gpt2-small", "gpt2").replace("gemma-v3", "gemma-3")
    return name.removeprefix("meta-").removesuffix("-pt").removesuffix("-v0.1")
