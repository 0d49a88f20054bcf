"""Opening the model and dictionaries of a run, when it is made and again when it is checked."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from proofglass.core.errors import InputError
from proofglass.core.inputs import Named, Source
from proofglass.core.types import File
from proofglass.features.inputs.formats import find_dictionary, load_dictionary
from proofglass.features.inputs.texts import TextFiles
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.corpus import Corpus, sample_corpus
from proofglass.features.model.layer import LayerView, views_of
from proofglass.features.model.settings import Settings
from proofglass.features.options import BUILT_IN
from proofglass.models.activations import Network, Site
from proofglass.models.loading import load_model, weights_sha256

_FEWEST_PASSAGES = 10
_RESERVED = (*BUILT_IN, "nothing", "overlap", "tokens")


@dataclass(frozen=True, kw_only=True, eq=False)
class Session:
    """Everything that a command computes with, checked to fit together."""

    settings: Settings
    network: Network
    weights: str
    """The SHA-256 of the model's weights."""
    views: list[LayerView]
    dictionaries: Mapping[str, Dictionary]
    inputs: Mapping[str, Source]
    warnings: list[str]

    @property
    def arithmetic(self) -> str:
        """Name what decides the last digits of a result."""
        device = self.network.device.type
        kernels = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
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
    folders: Mapping[str, File],
    *,
    seed: int,
    device: str | None,
    trust: bool,
) -> Session:
    """Load the dictionaries and the model, and refuse any that do not belong together."""
    check_names(folders)
    found = {name: find_dictionary(folder, settings.layer) for name, folder in folders.items()}
    dictionaries = {name: load_dictionary(folder) for name, folder in found.items()}
    network = Network(load_model(model, device=device, dtype=settings.dtype, trust=trust))
    network.model.requires_grad_(False)
    network.block(settings.layer)
    weights = weights_sha256(network.model)
    # TransformerLens centres only under LayerNorm, which removes the mean anyway.
    centrable = any(isinstance(module, torch.nn.LayerNorm) for module in network.model.modules())
    dictionaries = {
        name: replace(dictionary, centres=dictionary.trained_centred and centrable)
        for name, dictionary in dictionaries.items()
    }
    warnings = [
        warning
        for name, dictionary in dictionaries.items()
        if (warning := _check_fit(found[name], dictionary, network, settings))
    ]
    name = Path(network.loaded.name)
    inputs: dict[str, Source] = {
        "model": Named(str(name.resolve()) if name.is_dir() else str(model), weights)
    }
    return Session(
        settings=settings,
        network=network,
        weights=weights,
        views=views_of(
            network, settings.layer, settings.coders, dictionaries, top_k=settings.top_k, seed=seed
        ),
        dictionaries=dictionaries,
        inputs=inputs | {f"coder.{name}": folder for name, folder in found.items()},
        warnings=warnings,
    )


def fingerprint(network: Network, layer: int) -> list[float]:
    """Return a few of the layer's weights, which tell models apart whatever their name or number type."""
    values = network.values(layer)[0].flatten()
    return values[:: max(1, len(values) // 64) + 1].tolist()


def _check_fit(folder: Path, dictionary: Dictionary, network: Network, settings: Settings) -> str | None:
    """Refuse a dictionary of another model or layer. Return a warning if its files leave that open."""
    model, layer = network.loaded.name, settings.layer
    width = network.width(Site(layer, "ff_out"))
    mend = "Use the model and layer that it was trained on, or train one with `proofglass features train`"
    if {dictionary.encoder.shape[1], dictionary.directions.shape[1]} != {width}:
        problem = (
            f"it is for vectors of width {dictionary.encoder.shape[1]}, and those of {model} have {width}"
        )
        raise InputError(folder, "", problem, mend)
    if dictionary.layer not in (None, layer):
        raise InputError(folder, "", f"it is for layer {dictionary.layer}, not {layer}", mend)
    if dictionary.module == network.layout.feed_forward and network.layout.post_norm:
        raise InputError(folder, "", "it describes the layer's output before the norm that follows it", mend)
    if recorded := dictionary.origin.get("fingerprint"):
        ours, theirs = torch.tensor(fingerprint(network, layer)), torch.tensor(recorded)
        # bfloat16 keeps two to three digits.
        if ours.shape != theirs.shape or not torch.allclose(ours, theirs, rtol=0.01, atol=1e-6):
            raise InputError(folder, "", f"it was trained on {dictionary.model}, whose weights differ", mend)
        return None
    if dictionary.model and _short(dictionary.model) != _short(model) and not Path(model).is_dir():
        raise InputError(folder, "", f"it was trained on {dictionary.model}, not {model}", mend)
    if not dictionary.model or Path(model).is_dir() or dictionary.layer is None:
        return (
            f"The files in {folder.name} fit, but do not show that they are for layer {layer} of this model."
        )
    return None


def _short(model: str) -> str:
    """Reduce the hub's name and TransformerLens's name of a model to one spelling."""
    return model.rpartition("/")[2].lower().replace("gpt2-small", "gpt2")


def check_names(names: Iterable[str]) -> None:
    """Refuse a dictionary's name that could not be the first part of a claim's id."""
    for name in names:
        if name in _RESERVED or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name):
            problem = f"{name!r} cannot name a dictionary"
            raise InputError(
                "--coder", "", problem, "Write NAME=FOLDER with a short new name, such as sae=runs/sae"
            )
