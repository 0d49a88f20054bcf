"""ResNet-50's last feature maps for crops of the photographs in scikit-image and scikit-learn.

    pip install scikit-image
    python -m benchmarks.gradients_photos FOLDER

No photograph is in two splits. `gradients_gradcam.py` reads the folder.
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageClassification

from benchmarks.timing import timed

SPLITS = {
    "edit": (
        1500,
        "astronaut.png coffee.png china.jpg motorcycle_left.png hubble_deep_field.jpg ihc.png "
        "brick.png coins.png",
    ),
    "test": (1000, "chelsea.png rocket.jpg camera.png gravel.png"),
    "validation": (500, "flower.jpg retina.jpg grass.png moon.png"),
}
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def crop(split, number):
    """Return one seeded square crop, normalised for the model."""
    names = SPLITS[split][1].split()
    name = names[number % len(names)]
    folder = files("sklearn.datasets.images" if name in ("china.jpg", "flower.jpg") else "skimage.data")
    photograph = Image.open(folder / name).convert("RGB")
    generator = np.random.default_rng([list(SPLITS).index(split), number])
    side = int(min(photograph.size) * generator.uniform(0.4, 0.95))
    left, top = (generator.integers(length - side) for length in photograph.size)
    pixels = np.asarray(photograph.resize((224, 224), box=(left, top, left + side, top + side))) / 255
    return torch.tensor((pixels - MEAN) / DEVIATION, dtype=torch.float32).permute(2, 0, 1)


def resnet():
    return AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()


@torch.no_grad()
def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    trunk = resnet().resnet.to(memory_format=torch.channels_last)
    for split, (count, _) in SPLITS.items():
        maps, seconds = [], 0.0
        for first in range(0, count, 4):
            batch = torch.stack([crop(split, number) for number in range(first, first + 4)])
            took, found = timed(
                lambda batch=batch: trunk(batch.contiguous(memory_format=torch.channels_last))
            )
            seconds += took
            maps.append((found.last_hidden_state if split == "edit" else found.pooler_output).contiguous())
        np.save(folder / f"{split}.npy", torch.cat(maps).numpy())
        (folder / f"{split}.json").write_text(json.dumps({"cpu_seconds_per_image": seconds / count}))
        print(split, f"{seconds / count:.3f} CPU seconds an image", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
