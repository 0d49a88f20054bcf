"""The dictionaries that a command is given, and the one site that they describe."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.files import sha256
from proofglass.core.inputs import Named
from proofglass.core.types import File
from proofglass.features.inputs.formats import load_dictionary, qwen_scope
from proofglass.features.inputs.formats.finding import COMPANIONS, find_weights, is_on_the_hub
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.sites import SITES
from proofglass.features.options import BUILT_IN, COORDINATES, FEED_FORWARD, SiteName
from proofglass.models.activations import Kind

_RESERVED = (*BUILT_IN, "nothing", "overlap", "tokens")


@dataclass(frozen=True, kw_only=True)
class Brought:
    site: SiteName
    dictionaries: Mapping[str, Dictionary]
    inputs: Mapping[str, Path | Named]
    """What a run records of each."""

    @property
    def settings(self) -> dict[str, object]:
        return {"site": self.site, "reads": {name: each.reads for name, each in self.dictionaries.items()}}

    def place(self, name: str) -> str:
        """Return what to call a dictionary in a message."""
        source = self.inputs[name]
        return source.name if isinstance(source, Named) else str(source)


def bring(
    sources: Mapping[str, File], layer: int, site: SiteName | None, reads: Mapping[str, Kind] | None = None
) -> Brought:
    """Load the dictionaries. The site is the one that is given, or else theirs, or else the feed-forward layer.

    `reads` is what a run recorded. It serves a dictionary that has been moved out of the folders that told.
    """
    files = {name: find_weights(source, layer) for name, source in sources.items()}
    found = {name: load_dictionary(file) for name, file in files.items()}
    site = site or next((each.site for each in found.values() if each.site), FEED_FORWARD)
    _check_names(sources, _RESERVED if site == FEED_FORWARD else (*_RESERVED, *COORDINATES))
    for name, dictionary in found.items():
        if (own := FEED_FORWARD if dictionary.transcodes else dictionary.site) is None:
            found[name] = replace(dictionary, reads=(reads or {}).get(name, SITES[site].kind))
        elif own != site:
            mend = f"Compare the dictionaries of one site at a time, this one with --site {own}"
            raise InputError(sources[name], "", f"it is for the site {own}, not {site}", mend)
    inputs = {name: _as_input(sources[name], file) for name, file in files.items()}
    return Brought(site=site, dictionaries=found, inputs=inputs)


def _as_input(source: File, weights: Path) -> Path | Named:
    """A folder is hashed whole. One that the hub's cache or other layers share is not the dictionary's own."""
    if not is_on_the_hub(source) and not weights.match(qwen_scope.WEIGHTS):
        return weights.parent
    files = [file for name in (weights.name, *COMPANIONS) if (file := weights.parent / name).exists()]
    digest = hashlib.sha256(" ".join(map(sha256, files)).encode()).hexdigest()
    return Named(str(source) if is_on_the_hub(source) else os.path.abspath(weights), digest)


def _check_names(names: Collection[str], reserved: Collection[str]) -> None:
    """Refuse a dictionary's name that could not be the first part of a claim's id."""
    for name in names:
        if name in reserved or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name):
            mend = "Write NAME=FOLDER with a short new name, such as sae=runs/sae"
            raise InputError("--coder", "", f"{name!r} cannot name a dictionary", mend)
