"""Train a dictionary on cached activations, with checkpoints to resume from."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from proofglass.core.blocks import Series
from proofglass.core.errors import InputError
from proofglass.core.files import replacing
from proofglass.core.progress import track
from proofglass.core.types import File
from proofglass.features.inputs.session import Session
from proofglass.features.inputs.texts import TextFiles
from proofglass.features.model.coders import Dictionary
from proofglass.features.model.corpus import Corpus
from proofglass.features.model.outcomes import Outcome
from proofglass.features.model.settings import TrainSettings
from proofglass.features.model.sites import SITES
from proofglass.features.options import FEED_FORWARD
from proofglass.features.solve.fitting import Trainer
from proofglass.features.solve.measures.reconstruction import reconstruction
from proofglass.features.solve.survey import survey
from proofglass.models.activations import Site
from proofglass.models.activations_stream import cache_activations, read_shard, require_disk
from proofglass.models.forecast import Load, forecast

_SHARDS_MIXED = 4
_SAVE_EVERY_SECONDS = 30
_MOST_HELD_OUT = 50_000


def train_dictionary(
    session: Session,
    settings: TrainSettings,
    corpus: Corpus,
    width: int,
    seed: int,
    scratch: Callable[[str], Path],
    cache: File | None,
) -> tuple[Dictionary, Series]:
    """Return the dictionary, and the explained variance of its batches by tokens seen."""
    network, layer, checkpoint = session.network, settings.layer, scratch("checkpoint")
    both = [Site(layer, "ff_in"), Site(layer, SITES[settings.site].kind)]
    sites = both if settings.transcoder else both[1:]
    # Two checkpoints, each of two matrices with Adam's two moments, and the result.
    require_disk(checkpoint.parent, 14 * 4 * width * network.width(sites[0]))
    store = Path(cache) / _cache_key(session, layer, corpus) if cache else scratch("activations")
    serves_both = cache and settings.site == FEED_FORWARD
    shards = cache_activations(network, corpus.rows, both if serves_both else sites, store)
    steps = settings.epochs * corpus.tokens // settings.batch_size
    dictionary, curve = fit(shards, sites, settings, width, steps, network.device, seed, checkpoint)
    spans = np.array_split(np.arange(len(curve)), min(len(curve), 80))
    explained = [1 - np.mean(curve[span[0] : span[-1] + 1]) for span in spans]
    seen = [(span[-1] + 1) * settings.batch_size for span in spans]
    return dictionary, Series(x=seen, y=np.maximum(0, explained))


def _cache_key(session: Session, layer: int, corpus: Corpus) -> str:
    site = "" if session.settings.site == FEED_FORWARD else session.settings.site
    digest = hashlib.sha256(f"{session.weights} {layer}{site}".encode())
    for row in corpus.rows:
        digest.update(len(row).to_bytes(4) + row.tobytes())
    return digest.hexdigest()[:20]


def split_corpus(
    session: Session, texts: TextFiles, settings: TrainSettings, seed: int
) -> tuple[Corpus, Corpus]:
    """Return the passages that are held out, and those to train on."""
    corpus = session.corpus(texts, settings.tokens, seed)
    third = int(np.searchsorted(corpus.passages, np.unique(corpus.passages)[2]))
    fewest = sum(len(row) - 1 for row in corpus.rows[: third + 1])
    held_out, rest = corpus.split(max(fewest, min(corpus.tokens // 50, _MOST_HELD_OUT)))
    if rest.tokens < 2 * settings.batch_size:
        problem = f"{rest.tokens:,} tokens are left to train on, which is under two batches"
        raise InputError(texts.files["text"], "", problem, "Add text, or lower --batch-size")
    return held_out, rest


def held_out_scores(session: Session, dictionary: Dictionary, corpus: Corpus) -> list[Outcome]:
    name = "transcoder" if dictionary.transcodes else "sae"
    view = replace(session.views[0], coders={name: dictionary.to(session.network.device)})
    return list(reconstruction(survey(view, corpus)))


def fit(
    shards: Sequence[Path],
    sites: Sequence[Site],
    settings: TrainSettings,
    width: int,
    steps: int,
    device: torch.device,
    seed: int,
    checkpoint: Path,
) -> tuple[Dictionary, list[float]]:
    """Return the trained dictionary, and the share of variance unexplained at each step."""
    sample = [read_shard(shards[0], site).to(device) for site in sites]
    trainer = Trainer(
        sample[0], sample[-1], width=width, k=settings.k, steps=steps, rate=settings.learning_rate, seed=seed
    )
    curve: list[float] = []
    if checkpoint.exists():
        state = load_file(checkpoint)
        trainer.restore(state)
        curve = state["curve"].tolist()
    # The encoder's product, and the two of its gradient.
    operations = 6 * width * sample[0].shape[1] * settings.batch_size * (steps - trainer.done)
    forecast("Training", Load(operations, device, trainer.product_type))
    saved = time.monotonic()
    left = itertools.islice(batches(shards, sites, settings.batch_size, seed), trainer.done, steps)
    for batch in track(left, "Training", steps - trainer.done):
        curve.append(trainer.step(batch[0].to(device), batch[-1].to(device)))
        if not np.isfinite(curve[-1]):
            raise InputError(
                "--learning-rate", "", f"training diverged at step {len(curve)}", "Lower it, with --force"
            )
        if time.monotonic() - saved > _SAVE_EVERY_SECONDS:
            with replacing(checkpoint) as temporary:
                save_file(trainer.state() | {"curve": torch.tensor(curve)}, temporary)
            saved = time.monotonic()
    return replace(trainer.dictionary(), reads=sites[0].kind), curve


def batches(shards: Sequence[Path], sites: Sequence[Site], size: int, seed: int) -> Iterator[list[Tensor]]:
    """Yield shuffled batches for ever, a tensor for each site, with a few shards in memory at a time."""
    random = np.random.default_rng(seed)
    while True:
        for group in np.array_split(random.permutation(len(shards)), -(-len(shards) // _SHARDS_MIXED)):
            mixed = [torch.cat([read_shard(shards[number], site) for number in group]) for site in sites]
            for rows in np.array_split(
                random.permutation(len(mixed[0])), max(1, round(len(mixed[0]) / size))
            ):
                yield [tensor[rows] for tensor in mixed]
            del mixed
