"""Count the entries of SAELens's registry that can be read, from the registry's metadata.

    pip install sae-lens
    python -m benchmarks.features_registry

Each entry of a layout that we know gets small files at its published path, and our reader must find there the layer
and the site that SAELens's loader names. The registry does not hold the settings of SAELens's own format, so those
entries are counted apart. No weights are downloaded.
"""

import re
import shutil
import tempfile
from collections import Counter
from importlib import metadata, resources
from pathlib import Path

import yaml
from huggingface_hub.errors import EntryNotFoundError
from sae_lens.loading import pretrained_sae_loaders as loaders

from proofglass.core.errors import InputError
from proofglass.features import load_dictionary
from proofglass.features.model.sites import INPUTS, SITES
from tests.features import published

WRITERS = {
    "gemma_2": published.gemma_scope,
    "gemma_2_transcoder": published.gemma_scope,
    "gemma_3": published.gemma_scope_2,
    "dictionary_learning_1": published.dictionary_learning,
    "qwen_scope": published.qwen_scope,
}
EXPERTS = re.compile(r"-A\d+B|gpt-oss")
"""Mixtures of experts, which have no single layer of memories."""


def outcome(home, release, entry):
    layout, repository, path = release.get("conversion_func"), release["repo_id"], str(entry["path"])
    if layout is None:
        return "SAELens's own format: its settings are not in the registry"
    if layout not in WRITERS:
        return "refused: another layout"
    try:
        ours = load_dictionary(WRITERS[layout](home / repository, path))
    except InputError as error:
        return f"refused: {error.args[2]}"
    theirs = loaders.NAMED_PRETRAINED_SAE_CONFIG_GETTERS[layout](repository, path, "cpu")
    place = INPUTS[ours.reads] if ours.transcodes else SITES[ours.site]
    if theirs["hook_name"] != f"blocks.{ours.layer}.{place.hook}":
        return f"MISREAD: {repository}/{path}"
    return "read, but the model is a mixture of experts" if EXPERTS.search(release["model"]) else "read"


if __name__ == "__main__":
    registry = yaml.load((resources.files("sae_lens") / "pretrained_saes.yaml").read_text(), yaml.CSafeLoader)
    counts = Counter()
    with tempfile.TemporaryDirectory() as name:

        def download(repo_id, filename, **_):
            """Without our settings, SAELens reads the site of Gemma Scope 2 from the path."""
            if "gemma-scope-2-" in repo_id:
                raise EntryNotFoundError(filename)
            return Path(name, repo_id, filename)

        loaders.hf_hub_download = download
        loaders.get_safetensors_tensor_shapes = lambda *_: {"w_enc": [1, 1], "w_dec": [1, 1]}
        for release in registry.values():
            counts.update(
                (release.get("conversion_func") or "sae_lens", outcome(Path(name), release, entry))
                for entry in release["saes"]
            )
            shutil.rmtree(Path(name, release["repo_id"]), ignore_errors=True)
    for (layout, result), count in counts.most_common():
        print(f"{count:6,} {layout:28}{result}")
    for label, start in (("Read", "read.*"), ("Read, for a model that can be compared", "read")):
        read = sum(count for (_, result), count in counts.items() if re.fullmatch(start, result))
        print(f"{label}: {read:,} of {counts.total():,}, {read / counts.total():.1%}")
    print(f"SAELens {metadata.version('sae-lens')}")
