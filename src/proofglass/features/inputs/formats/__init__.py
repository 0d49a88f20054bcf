"""Dictionaries on disk, in the layouts of SAELens and sparsify. Only JSON and safetensors are read."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.files import write_bytes
from proofglass.core.folder import is_finished, is_run
from proofglass.core.text import parse_model, read_json
from proofglass.core.types import File
from proofglass.features.inputs.formats import saelens, sparsify
from proofglass.features.inputs.formats.stored import CONFIG, ORIGIN, Keys, Weights
from proofglass.features.model.coders import Dictionary, Origin
from proofglass.features.options import FORMAT

WEIGHTS = {"saelens": saelens.WEIGHTS, "sparsify": sparsify.WEIGHTS}


class _Origin(BaseModel):
    """`proofglass.json`: what neither library's own files record."""

    format: Literal[1] = 1
    model: str | None = None
    layer: int | None = None
    module: str | None = None
    fingerprint: list[float] = []
    texts: list[str] = []
    passages: str = Field("", pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")
    budget: str = ""


def find_dictionary(source: File, layer: int | None = None) -> Path:
    """Return a dictionary's folder, given it, a file in it, a training run or a folder of many layers."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(source, "", "there is no such folder", "Check the path, or download the dictionary")
    if is_run(path) and not is_finished(path):
        raise InputError(source, "", "its training is unfinished", "Repeat the training command to resume")
    path = path.parent if path.is_file() else path
    patterns = (f"{depth}{name}" for depth in ("", "*/", "*/*/") for name in WEIGHTS.values())
    folders = sorted({file.parent for pattern in patterns for file in path.glob(pattern)})
    if path in folders:
        return path
    if not folders:
        problem = f"it holds neither {' nor '.join(WEIGHTS.values())}"
        raise InputError(
            source, "", problem, "Name a SAELens or sparsify folder, or a run of `features train`"
        )
    fitting = [folder for folder in folders if f".{layer}." in str(folder.relative_to(path))] or folders
    if len(fitting) > 1:
        mend = f"Name one, such as {fitting[0]}"
        raise InputError(source, "", f"it holds {len(fitting)} dictionaries", mend)
    return fitting[0]


def load_dictionary(source: File) -> Dictionary:
    """Read an autoencoder or a transcoder that SAELens, sparsify or `train` wrote.

    Each setting and tensor is applied, known to describe only the training, or refused by name.
    """
    folder = find_dictionary(source)
    kind = next(kind for kind, name in WEIGHTS.items() if (folder / name).exists())
    keys = Keys(folder, read_json(folder / CONFIG))
    try:
        weights = Weights(folder, load_file(folder / WEIGHTS[kind]))
    except SafetensorError as error:
        raise InputError(folder, "", f"its files are damaged ({error})", "Save or copy them again") from None
    dictionary = (saelens.read if kind == "saelens" else sparsify.read)(keys, weights)
    weights.refuse_others()
    if not (folder / ORIGIN).exists():
        return dictionary
    origin = parse_model(_Origin, read_json(folder / ORIGIN), folder / ORIGIN)
    return replace(
        dictionary,
        model=origin.model,
        layer=origin.layer,
        module=origin.module or dictionary.module,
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
    place = {"model": dictionary.model, "layer": dictionary.layer, "module": dictionary.module}
    origin = _Origin.model_validate({**dictionary.origin, **place})
    return {
        CONFIG: json.dumps({"d_in": dictionary.encoder.shape[1], **config}, indent=1).encode(),
        ORIGIN: origin.model_dump_json().encode(),
        WEIGHTS[format]: save(stored),
    }


def save_dictionary(dictionary: Dictionary, folder: File, *, format: str = FORMAT) -> None:
    """Write a dictionary into a new or empty folder, as "saelens" or "sparsify" would."""
    files, path = dictionary_files(dictionary, format), Path(folder).expanduser()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(folder, "", "this already exists", "Name a new or empty folder")
    for name, content in files.items():
        write_bytes(path / name, content)
