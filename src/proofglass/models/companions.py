"""Everything in a model's folder that is not its weights, which a patched copy carries over."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from proofglass.models.loading import fetching

_EXPORTS = (
    "*.onnx*",
    "*.ort",
    "*.gguf*",
    "*.ggml",
    "*.llamafile",
    "*.h5",
    "*.keras",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "*.pb",
    "*.pte",
    "*.engine",
    "*.nemo",
    "*.mlmodel*",
    "*.mlpackage*",
    "*.ckpt*",
    "*.pdparams",
    "*.distcp",
    "*openvino_*model*",
    "*.data-*-of-*",
    "*consolidated*",
    "*optimizer.*",
    "*.index.json",
)
"""Each of these is, or indexes, a whole copy of the weights in some format."""
_NOT_FETCHED = ("pytorch_model*", "[!0-9]*/*model*.safetensors", "[!0-9]*/*model*.bin")
_TENSORS = (".safetensors", ".bin", ".pt", ".pth", ".npz", ".pkl", ".zip", ".tar", ".gz", ".dat", ".data")
_WHOLE_MODEL = re.compile(
    r"(?i)(?<![a-z])(model|weights?|checkpoint|params|ggml|fp16|int8|state_dict)(?![a-z])"
)
_NOT_WEIGHTS = re.compile(r"(?i)token|vocab|piece|training_args|scheduler|rng_state")
_MODULE = re.compile(r"\d+_\w+")
"""A further layer of a sentence-transformers model, with weights of its own."""
_TOOLS = (".git", ".cache", "__pycache__")


def fetch_folder(name: str) -> Path:
    """Return a folder that holds the model's files. From the hub, other formats of its weights are not fetched."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    with fetching(name):
        return Path(snapshot_download(name, ignore_patterns=[*_EXPORTS, *_NOT_FETCHED]))


def companions(folder: Path, weights_size: int) -> Iterator[PurePosixPath]:
    """Yield every file but the copies of the weights, which a loader could take in place of the patched ones."""
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if name not in _TOOLS]
        for path in (Path(parent, name) for name in names):
            inside = PurePosixPath(path.relative_to(folder).as_posix())
            if path.is_file() and not _is_a_copy(inside, path.stat().st_size / weights_size):
                yield inside


def _is_a_copy(file: PurePosixPath, relative_size: float) -> bool:
    if file.parts[0] == "proofglass":
        return False
    if _MODULE.fullmatch(file.parent.name) and "transformer" not in file.parent.name.lower():
        return False
    if any(fnmatch(str(file).lower(), pattern) for pattern in _EXPORTS):
        return True
    if file.suffix.lower() not in _TENSORS or _NOT_WEIGHTS.search(file.name):
        return False
    # Four-bit weights are an eighth of the size of float32 ones.
    return bool(_WHOLE_MODEL.search(file.name)) or relative_size > 0.1


def carry_config(original: Path, saved: Path) -> None:
    """Put the original config in place of the one that was saved, with only what the patch changed in it.

    transformers would write it in its own version's terms, which older loaders misread.
    """
    old, new = (json.loads(path.read_bytes()) for path in (original, saved))
    config = json.loads(original.read_bytes())
    config.pop("transformers_weights", None)
    config["architectures"] = new["architectures"]
    for ours, theirs in ((config, new), (config.get("text_config"), new.get("text_config"))):
        if isinstance(ours, dict) and isinstance(theirs, dict):
            ours |= {
                key: theirs["dtype"] for key in ("dtype", "torch_dtype") if key in ours and "dtype" in theirs
            }
            if not theirs.get("tie_word_embeddings", True) or "tie_word_embeddings" in ours:
                ours["tie_word_embeddings"] = theirs.get("tie_word_embeddings", True)
    if config == old:
        shutil.copyfile(original, saved)
    else:
        saved.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
