"""Finding a dictionary's weights in a folder, or downloading them by their name on the Hugging Face hub."""

import glob
import os
import re
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.folder import is_finished, is_run
from proofglass.core.types import File
from proofglass.features.inputs.formats import dictionary_learning, gemma_scope, qwen_scope, saelens, sparsify
from proofglass.features.inputs.formats.stored import CONFIG, ORIGIN

READERS = {
    saelens.WEIGHTS: saelens.read,
    sparsify.WEIGHTS: sparsify.read,
    gemma_scope.ARRAYS: gemma_scope.read_first,
    gemma_scope.TENSORS: gemma_scope.read_second,
    dictionary_learning.WEIGHTS: dictionary_learning.read,
    qwen_scope.WEIGHTS: qwen_scope.read,
}
"""By the name of the file of weights."""
COMPANIONS = (CONFIG, "config.json", ORIGIN, saelens.DENSITIES, dictionary_learning.SCORES)
"""The files beside it that a reader may open."""
_HUB_NAME = re.compile(r"(?:hf://)?(\w[\w.-]*)/(\w[\w.-]*)(?:@([\w.-]+))?((?:/[^/.][^/]*)*)/?")


def is_on_the_hub(source: File) -> bool:
    """A text that begins in a folder here is a path, so that a mistyped one is sent nowhere."""
    match = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    return bool(match and (match[0].startswith("hf://") or not os.path.lexists(match[1])))


def find_weights(source: File, layer: int | None = None) -> Path:
    """Return a dictionary's file of weights, given it, its settings, a folder above it or a hub name."""
    path = _download(str(source), layer) if is_on_the_hub(source) else Path(source).expanduser()
    if not path.exists():
        raise InputError(source, "", "there is no such folder", "Check the path, or download the dictionary")
    if is_run(path) and not is_finished(path):
        raise InputError(source, "", "its training is unfinished", "Repeat the training command to resume")
    if path.is_file() and any(map(path.match, READERS)):
        return path
    if path.is_file() and path.name not in COMPANIONS:
        # It may be an earlier checkpoint, which the weights beside it must not stand in for.
        mend = f"Copy it and its settings to a new folder, and name it {' or '.join(READERS)}, as its format does"
        raise InputError(source, "", "no format has weights of this name", mend)
    path = path.parent if path.is_file() else path
    files = _weights_in(path, [""]) or _weights_in(path, ["*/", "*/*/", "*/*/*/"])
    if not files:
        mend = "Name a published dictionary's own folder, or a run of `features train`"
        raise InputError(source, "", f"it holds neither {' nor '.join(READERS)}", mend)
    named = re.compile(rf"((?<!\d)\.|layer_?){layer}(?!\d)")
    fitting = [file for file in files if named.search(str(file.relative_to(path)))] or files
    if len(fitting) > 1:
        raise InputError(
            source, "", f"it holds {len(fitting)} dictionaries", f"Name one, such as {fitting[0]}"
        )
    return fitting[0]


def _weights_in(folder: Path, depths: list[str]) -> list[Path]:
    return sorted(file for depth in depths for name in READERS for file in folder.glob(depth + name))


def _download(name: str, layer: int | None) -> Path:
    """Fetch the files of one dictionary. A repository may hold thousands, and terabytes."""
    from huggingface_hub import snapshot_download

    match = _HUB_NAME.fullmatch(name)
    assert match is not None
    inside = Path(match[4].lstrip("/"))
    is_file = any(map(inside.match, READERS))
    folder = inside.parent if is_file else inside
    weights = [inside.name] if is_file else [each.replace("*", str(layer)) for each in READERS]
    # sparsify's trainer names the model one folder up.
    wanted = [*(folder / each for each in (*weights, *COMPANIONS)), folder.parent / "config.json"]
    try:
        root = snapshot_download(
            f"{match[1]}/{match[2]}",
            revision=match[3],
            allow_patterns=[glob.escape(file.as_posix()) for file in wanted],
        )
    except Exception as error:  # The hub and its HTTP client share no base class of errors.
        problem = f"it is not a folder, and the hub did not supply it ({' '.join(str(error).split())[:200]})"
        mend = "Check the name and the network; a gated dictionary needs `hf auth login`"
        raise InputError(name, "", problem, mend) from error
    # Only these count, since the cache may hold other dictionaries of the repository.
    if not (found := [file for each in weights if (file := Path(root, folder, each)).exists()]):
        mend = "Write OWNER/REPOSITORY/PATH, down to the dictionary's own folder or file"
        raise InputError(name, "", "the repository has no dictionary at this path", mend)
    return found[0]
