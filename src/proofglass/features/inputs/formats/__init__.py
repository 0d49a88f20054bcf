"""Dictionaries on disk. Six layouts are read, and those of SAELens and sparsify are written."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field
from safetensors.torch import save

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.files import write_bytes
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import File
from proofglass.features.inputs.formats import saelens, sparsify
from proofglass.features.inputs.formats.finding import READERS, find_weights
from proofglass.features.inputs.formats.stored import CONFIG, ORIGIN
from proofglass.features.model.coders import Dictionary, Origin, Stated
from proofglass.features.model.sites import SITES
from proofglass.features.options import FEED_FORWARD, FORMAT, SiteName

WEIGHTS = {"saelens": saelens.WEIGHTS, "sparsify": sparsify.WEIGHTS}


class _Origin(BaseModel):
    """`proofglass.json`: what neither library's own files record."""

    format: Literal[1] = 1
    model: str | None = None
    layer: int | None = None
    module: str | None = None
    site: SiteName | None = None
    stated: Stated = Stated()
    fingerprint: list[float] = []
    texts: list[str] = []
    passages: str = Field("", pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")
    budget: str = ""


def load_dictionary(source: File) -> Dictionary:
    """Read an autoencoder or a transcoder from a folder, a training run or the Hugging Face hub.

    Each setting and tensor is applied, known to describe only the training, or refused by name.
    """
    file = find_weights(source)
    dictionary = next(read for name, read in READERS.items() if file.match(name))(file)
    if not (notes := file.parent / ORIGIN).exists():
        return dictionary
    origin = parse_model(_Origin, read_json(notes), notes)
    # The first release trained on feed-forward layers alone, and did not say so.
    site = dictionary.site or origin.site or (FEED_FORWARD if origin.fingerprint else None)
    return replace(
        dictionary,
        model=origin.model,
        layer=origin.layer,
        module=origin.module or dictionary.module,
        site=site,
        reads=SITES[site].kind if site and not dictionary.transcodes else dictionary.reads,
        stated=origin.stated if any(origin.stated) else dictionary.stated,
        origin=Origin(
            fingerprint=origin.fingerprint, texts=origin.texts, passages=origin.passages, budget=origin.budget
        ),
    )


def dictionary_files(dictionary: Dictionary, format: str) -> dict[str, bytes]:
    """Return the content of each file of a dictionary's folder."""
    if format not in WEIGHTS:
        raise InputError("--format", "", f"there is no format {shown(format)}", suggest(format, WEIGHTS))
    config, tensors = (saelens.write if format == "saelens" else sparsify.write)(dictionary)
    tensors |= {"W_dec": dictionary.directions, "b_dec": dictionary.bias}
    stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items() if tensor is not None}
    place: dict[str, object] = {
        "model": dictionary.model,
        "layer": dictionary.layer,
        "module": dictionary.module,
    }
    place |= {"site": dictionary.site, "stated": dictionary.stated}
    origin = _Origin.model_validate({**dictionary.origin, **place})
    return {
        CONFIG: json.dumps({"d_in": dictionary.encoder.shape[1], **config}, indent=1).encode(),
        ORIGIN: origin.model_dump_json(exclude=set() if any(origin.stated) else {"stated"}).encode(),
        WEIGHTS[format]: save(stored),
    }


def save_dictionary(dictionary: Dictionary, folder: File, *, format: str = FORMAT) -> None:
    """Write a dictionary into a new or empty folder, as "saelens" or "sparsify" would."""
    files, path = dictionary_files(dictionary, format), Path(folder).expanduser()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(folder, "", "this already exists", "Name a new or empty folder")
    for name, content in files.items():
        write_bytes(path / name, content)
