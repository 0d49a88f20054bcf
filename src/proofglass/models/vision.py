"""Opening images, and their features: pixels, or those of a Hugging Face backbone."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from proofglass.core.errors import InputError, require_extra
from proofglass.core.progress import track
from proofglass.models.devices import full_float32, pick_device
from proofglass.models.loading import fetching, locate, reach, weights_sha256

Picture = str | Path | Image.Image | NDArray[np.uint8]

_SIDE = 16
_BATCH = 32


def open_image(image: Picture) -> Image.Image:
    """Return a file, a Pillow image or an 8-bit array as an upright RGB image."""
    try:
        if isinstance(image, str | Path):
            with Image.open(image) as opened:
                return ImageOps.exif_transpose(opened).convert("RGB")
        return (image if isinstance(image, Image.Image) else Image.fromarray(np.asarray(image))).convert(
            "RGB"
        )
    except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
        name = image if isinstance(image, str | Path) else "the images"
        mend = "Give PNG or JPEG files, or 8-bit arrays"
        raise InputError(name, "", f"this is not an image ({error})", mend) from None


def thumbnail(image: Picture, side: int = 96) -> bytes:
    buffer = io.BytesIO()
    ImageOps.contain(open_image(image), (side, side)).save(buffer, "PNG")
    return buffer.getvalue()


def embed_images(images: Sequence[Picture], backbone: str | None) -> tuple[NDArray[np.float64], str | None]:
    """Return a vector for each image, and the hash of the backbone's weights. With none, a few pixels are used."""
    if backbone is None:
        small = (open_image(image).resize((_SIDE, _SIDE)) for image in images)
        return np.stack([np.asarray(image).ravel() for image in small]) / 255, None
    require_extra("torch", "torch", "transformers")
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    from proofglass.models.forecast import Load, forecast

    name, device = locate(backbone), pick_device()
    with fetching(name):
        prepare = AutoImageProcessor.from_pretrained(name, **reach(name))
        model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, **reach(name))
    model = getattr(model, "vision_model", model).float().to(device).eval()
    if model.main_input_name != "pixel_values":
        raise InputError(name, "", "it does not read images", "Use one such as facebook/dinov2-small")
    # A classifier's checkpoint has no pooler, which is then filled with noise and must not be used or hashed.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    with torch.no_grad(), FlopCounterMode(display=False) as one:
        model(prepare([open_image(images[0])], return_tensors="pt")["pixel_values"].to(device))
    forecast("Embedding", Load(one.get_total_flops() * len(images), device, torch.float32))
    vectors = []
    for start in track(range(0, len(images), _BATCH), "Embedding"):
        batch = [open_image(image) for image in images[start : start + _BATCH]]
        with torch.inference_mode(), full_float32():
            states = model(prepare(batch, return_tensors="pt")["pixel_values"].to(device)).last_hidden_state
        vectors.append((states.mean((2, 3)) if states.ndim == 4 else states.mean(1)).cpu().double().numpy())
    return np.concatenate(vectors), weights_sha256(model)
