"""Train a dictionary on cached activations, with checkpoints to resume from."""

import hashlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from proofglass.core.blocks import Paragraph, Plot, Section, Series
from proofglass.core.claims import Claim
from proofglass.core.errors import InputError
from proofglass.core.files import replacing, sha256
from proofglass.core.progress import track
from proofglass.core.run import Out, Run
from proofglass.features.claims import score_claim, tokens_claim
from proofglass.features.coders import Dictionary
from proofglass.features.corpus import Corpus, File, as_files, read_passages
from proofglass.features.fitting import Trainer
from proofglass.features.formats import dictionary_files
from proofglass.features.measures.reconstruction import reconstruction
from proofglass.features.outcomes import Outcome, outcomes_table
from proofglass.features.session import Session, fingerprint, open_session
from proofglass.features.settings import BASELINE, TrainSettings, checked
from proofglass.features.subject import Subject
from proofglass.features.survey import survey
from proofglass.models.activations import Site, Tensor
from proofglass.models.activations_stream import cache_activations, read_shard, require_disk

_SHARDS_MIXED = 4
_SAVE_EVERY_SECONDS = 30
_MOST_HELD_OUT = 50_000


def train(
    model: File,
    text: File | Sequence[File],
    *,
    layer: int,
    transcoder: bool = False,
    width: int | None = None,
    k: int = 32,
    tokens: int = 2_000_000,
    epochs: int = 4,
    batch_size: int = 1024,
    learning_rate: float = 3e-3,
    cache: File | None = None,
    dtype: str = "float32",
    device: str | None = None,
    trust: bool = False,
    seed: int = 0,
    out: Out = None,
    force: bool = False,
) -> Run:
    """Train a top-k sparse autoencoder, or a transcoder, for a feed-forward layer.

    `width` defaults to the number of the layer's own neurons. The same call resumes an interrupted run.
    A `cache` folder keeps the activations for other runs on the same model, layer, text and seed.
    """
    settings = checked(
        TrainSettings,
        layer=layer,
        dtype=dtype,
        coders=[BASELINE],
        transcoder=transcoder,
        width=width,
        k=k,
        tokens=tokens,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    files = as_files(text)
    passages = read_passages(list(files.values()))
    session = open_session(model, settings, {}, seed=seed, device=device, trust=trust)
    network, (held_out, corpus) = session.network, split_corpus(session, files, passages, settings, seed)
    width = width or network.width(Site(layer, "neurons"))
    if k > width:
        raise InputError("--k", "", f"{k} is more than the {width} features", "Lower it, or raise --width")
    both = [Site(layer, "ff_in"), Site(layer, "ff_out")]
    sites = both if transcoder else both[1:]
    with session.start("train", files, seed=seed, out=out, force=force) as work:
        # Two checkpoints, each of two matrices with Adam's two moments, and the result.
        require_disk(work.folder, 14 * 4 * width * network.width(sites[0]))
        store = Path(cache) / _cache_key(session, layer, corpus) if cache else work.cache("activations")
        shards = cache_activations(network, corpus.rows, both if cache else sites, store)
        steps = epochs * corpus.tokens // batch_size
        dictionary, curve = fit(
            shards, sites, settings, width, steps, network.device, seed, work.cache("checkpoint")
        )
        budget = f"{width:,} features, k = {k}, {epochs} passes over {corpus.tokens:,} tokens"
        origin = {
            "fingerprint": fingerprint(network, layer),
            "texts": list(map(sha256, files.values())),
            "budget": budget,
        }
        dictionary = replace(dictionary, model=str(model), layer=layer, origin=origin)
        layout, kind = network.layout, "transcoder" if transcoder else "sparse autoencoder"
        folder = f"dictionary/{layout.blocks}.{layer}.{layout.post_norm or layout.feed_forward}"
        outcomes = held_out_scores(session, dictionary, held_out)
        return work.finish(
            f"A {kind} for layer {layer} of {Path(model).name}",
            training_claims(outcomes, corpus),
            tables={"outcomes": outcomes_table(outcomes)},
            artefacts={
                f"{folder}/{name}": content
                for name, content in dictionary_files(dictionary, "sparsify").items()
            },
            sections=[_progress_section(curve, batch_size, budget)],
        )


def _cache_key(session: Session, layer: int, corpus: Corpus) -> str:
    digest = hashlib.sha256(f"{session.weights} {layer}".encode())
    for row in corpus.rows:
        digest.update(len(row).to_bytes(4) + row.tobytes())
    return digest.hexdigest()[:20]


def split_corpus(
    session: Session, files: dict[str, Path], passages: list[str], settings: TrainSettings, seed: int
) -> tuple[Corpus, Corpus]:
    """Return the passages that are held out, and those to train on."""
    corpus = session.corpus(files.values(), passages, settings.tokens, seed)
    third = int(np.searchsorted(corpus.passages, np.unique(corpus.passages)[2]))
    fewest = sum(len(row) - 1 for row in corpus.rows[: third + 1])
    held_out, rest = corpus.split(max(fewest, min(corpus.tokens // 50, _MOST_HELD_OUT)))
    if rest.tokens < 2 * settings.batch_size:
        problem = f"{rest.tokens:,} tokens are left to train on, which is under two batches"
        raise InputError(files["text"], "", problem, "Add text, or lower --batch-size")
    return held_out, rest


def held_out_scores(session: Session, dictionary: Dictionary, corpus: Corpus) -> list[Outcome]:
    name = "transcoder" if dictionary.reads == "ff_in" else "sae"
    subject = Subject(session.network, session.settings.layer, {name: dictionary.to(session.network.device)})
    return list(reconstruction(survey(subject, corpus)))


def training_claims(outcomes: Sequence[Outcome], corpus: Corpus) -> list[Claim]:
    return [
        *(score_claim(outcome, detail=False) for outcome in outcomes),
        tokens_claim(corpus.tokens, "It was trained"),
    ]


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
    return trainer.dictionary(), curve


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


def _progress_section(curve: Sequence[float], batch_size: int, budget: str) -> Section:
    spans = np.array_split(np.arange(len(curve)), min(len(curve), 80))
    explained = [1 - np.mean(curve[span[0] : span[-1] + 1]) for span in spans]
    series = Series(x=[(span[-1] + 1) * batch_size for span in spans], y=np.maximum(0, explained))
    caption = "On the training batches, as logged. Far above the held-out score, it means too little text."
    plot = Plot(series=[series], x_label="tokens seen", y_label="explained variance", caption=caption)
    return Section(title="Training", blocks=[Paragraph(text=f"The budget was {budget}."), plot])
