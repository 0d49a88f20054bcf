"""Reading images, and the concepts in them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from proofglass.causal.model.concepts import Chosen, Floats
from proofglass.causal.model.counts import Matrix
from proofglass.causal.model.stored import Extractor
from proofglass.core.errors import InputError
from proofglass.core.tables import Table
from proofglass.models.vision import embed_images

Pictures = Sequence[Any]
"""Files, Pillow images or 8-bit arrays, or one array of them all."""
IMAGE_COLUMN = "image"


def image_columns(path: Path | None, table: Table) -> list[str]:
    """Return the column that names the images' files, if there are images and such a column."""
    return [table.find(IMAGE_COLUMN)] if path is not None and table.has(IMAGE_COLUMN) else []


def read_images(path: Path, table: Table, rows: Chosen = slice(None)) -> Pictures:
    """Return these rows' images: from an array in the order of the table, or the files that `image` names."""
    if path.is_dir():
        names = table.texts(IMAGE_COLUMN, allow_missing=True)
        files = {row: path / names[row].strip() for row in np.arange(len(table))[rows].tolist()}
        for row, file in files.items():
            if not (file.is_file() and file.resolve().is_relative_to(path.resolve())):
                raise table.error(
                    row, IMAGE_COLUMN, f"{path} has no such file", "Name a file inside that folder"
                )
        return list(files.values())
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError):
        array = None
    if (
        not isinstance(array, np.ndarray)
        or array.dtype != np.uint8
        or array.ndim not in (3, 4)
        or len(array) != len(table)
    ):
        problem = f"this is neither a folder nor a .npy file of {len(table):,} 8-bit images"
        raise InputError(path, "", problem, "Give one image for each row of the table")
    return list(array[rows])


def forward(layers: Sequence[tuple[Matrix, list[float]]], features: Floats) -> Floats:
    """Return a network's probabilities for each image."""
    for depth, (weight, bias) in enumerate(layers):
        features = (features.clip(0) if depth else features) @ np.array(weight) + bias
    return special.softmax(features, axis=1)


def look(extractor: Extractor, images: Pictures) -> Floats:
    """Return `[image, combination]` probabilities."""
    return forward(extractor.layers, embed(extractor, images))


def embed(extractor: Extractor, images: Pictures) -> Floats:
    features, digest = embed_images(images, extractor.backbone)
    if digest != extractor.backbone_sha256:
        problem = "its weights are not those that the extractor was fitted on"
        raise InputError(str(extractor.backbone), "", problem, "Restore them, or fit again")
    return features
