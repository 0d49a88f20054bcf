import importlib.util
from types import SimpleNamespace

import pytest

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A tiny model on disk, texts for it, and an autoencoder and a transcoder trained on some of them."""
    from proofglass import features
    from tests.features import tiny

    folder = tmp_path_factory.mktemp("world")
    model = tiny.save(tiny.network(), folder / "model")
    for seed, name in enumerate(("train.txt", "test.txt")):
        (folder / name).write_text("\n".join(tiny.passages(300, seed=seed)))
    options = {"layer": 1, "width": 64, "k": 4, "batch_size": 128, "epochs": 4, "learning_rate": 0.02}
    sae = features.train(model, folder / "train.txt", **options)
    transcoder = features.train(model, folder / "train.txt", transcoder=True, **options)
    texts = {"train": folder / "train.txt", "test": folder / "test.txt"}
    return SimpleNamespace(model=model, sae=sae, transcoder=transcoder, options=options, **texts)
