"""Training a small model with LoRA, for the recipes that make a positive control."""

from collections.abc import Sequence
from pathlib import Path

from proofglass.core.progress import progress
from proofglass.core.work import Work
from proofglass.models.adapters import ADAPTER, ADAPTER_FILES, load_adapter
from proofglass.models.loading import LoadedModel
from proofglass.models.lora import Example, add_lora, fine_tune

_BATCH = 8


def train(
    loaded: LoadedModel,
    examples: Sequence[Example],
    work: Work,
    *,
    steps: int,
    rank: int,
    seed: int,
    start: Path | None = None,
    together: int = 1,
) -> list[float]:
    """Put a trained adapter into the run, and return each step's loss. `start` is an adapter to go on from."""
    from proofglass.models.forecast import forecast, passes
    from proofglass.models.prefix import can_share

    share = can_share(loaded.model)
    tuned = (
        load_adapter(loaded, start, trainable=True) if start else add_lora(loaded, rank=rank, seed=seed)
    ).model
    typical = sum(len(prompt) + len(reply) for prompt, reply in examples) / len(examples)
    forecast("Training", passes(tuned, steps * _BATCH * typical, training=True))
    with progress("Training", steps) as advance:
        losses = fine_tune(
            tuned,
            examples,
            steps=steps,
            batch_size=_BATCH,
            learning_rate=2e-3,
            seed=seed,
            share=share,
            together=together,
            on_step=lambda _: advance(1),
        )
    tuned.save_pretrained(work.cache(ADAPTER), save_embedding_layers=False)
    for name in ADAPTER_FILES:
        (work.cache(ADAPTER) / name).replace(work.artefact(f"{ADAPTER}/{name}"))
    return losses


def count_weights(path: Path) -> int:
    from safetensors.numpy import load_file

    return sum(tensor.size for tensor in load_file(path).values())
