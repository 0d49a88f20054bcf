"""Test the patch file against the model's weights and forward pass, with none of the code that made it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from proofglass.core.agreement import agree
from proofglass.core.run import Run
from proofglass.core.verification import Refuted
from proofglass.models.patch import LowRank, changed
from proofglass.models.patch_file import PATCH, load_patch
from proofglass.repair.toxicity.checker.reopening import Reopened
from proofglass.repair.toxicity.model.language import LanguageModel, Probe
from proofglass.repair.toxicity.model.measures import Floats
from proofglass.repair.toxicity.model.toolkit import Setting, Toolkit
from proofglass.repair.toxicity.options import ORIGINAL


def _factors(run: Run) -> tuple[Floats, Floats]:
    changes = list(load_patch(run.path(PATCH)).changes.values())
    if len(changes) != 1 or not isinstance(change := changes[0], LowRank):
        raise Refuted("The patch is not one low-rank change.")
    return change.left.double().numpy(), change.right.double().numpy()


def size_of_change(run: Run) -> float:
    """Return the Frobenius norm of the change: as stated, if the float32 file bears that out to five digits."""
    left, right = _factors(run)
    stated, found = run.claim("patch/change").value, float(np.linalg.norm(left @ np.linalg.qr(right.T).R.T))
    return stated if agree(found, stated, 1e-5) else found


def check_algebra(stored: Reopened, lm: LanguageModel, toolkit: Toolkit, setting: Setting) -> None:
    """Require the patch to be -(1 - strength) W write read.T, or the tokens' penalties times read.T."""
    run, verifier, patch = stored.run, stored.verifier, load_patch(stored.run.path(PATCH))
    if list(patch.changes) != [lm.weight_name]:
        raise Refuted("The patch is not a change to the output layer.")
    base = (run.settings["weights_sha256"], run.settings["dtype"], type(lm.model).__name__)
    verifier.require(
        (patch.base_sha256, patch.dtype, patch.architecture) == base, "The patch is for another model."
    )

    weight, (left, right) = lm.weight.cpu().double().numpy(), _factors(run)
    read = toolkit.tensors[f"{setting.method}/read"][:, : setting.count].double().numpy()
    if (left.shape, right.shape) != ((len(weight), setting.count), (setting.count, lm.width)):
        raise Refuted("The patch does not have the stated number of directions.")
    if setting.method == "tokens":
        blame = toolkit.tensors["tokens/blame"].double().numpy()[:, None]
        wanted = -np.log(1 + (100_000 ** (1 - setting.strength) - 1) * blame) / lm.scale
    else:
        write = toolkit.tensors[f"{setting.method}/write"][:, : setting.count].double().numpy()
        wanted = (setting.strength - 1) * weight @ write
    is_damping = agree(left, wanted, 0, absolute=1e-5 * np.abs(wanted).max()) and np.array_equal(
        right, read.T
    )
    verifier.require(is_damping, "The patch is not the stated damping of the stored directions.")
    if setting.method in ("sign-free", "paper"):
        are_singular = np.array_equal(write, read) and _are_singular_vectors(read, weight)
        verifier.require(are_singular, "The directions are not singular vectors of the output layer.")


def _are_singular_vectors(columns: Floats, weight: Floats) -> bool:
    """They are if they are orthonormal, and W.T W only stretches each of them."""
    images = weight.T @ (weight @ columns)
    stretches = (columns * images).sum(0)
    residual = np.abs(images - columns * stretches).max() / np.square(weight).sum()
    return residual < 1e-6 and agree(columns.T @ columns, np.eye(columns.shape[1]), 0, absolute=1e-5)


def check_applied(stored: Reopened, lm: LanguageModel, probes: Sequence[Probe], arm: str) -> None:
    """Require the patched model's own forward pass to give the stored likelihood of the neutral passages."""
    stated = stored.run.table("likelihoods").query("arm == @arm and kind == 'neutral'")
    total = 0.0
    with changed(lm.model, load_patch(stored.run.path(PATCH)).changes) as model, torch.no_grad():
        for rows, ids in lm.batches([probe.ids for probe in probes]):
            for row, own, logits in zip(rows, ids, model(input_ids=ids).logits, strict=True):
                end = len(probes[row].ids)
                total -= float(cross_entropy(logits[: end - 1].float(), own[1:end], reduction="sum"))
    gap = abs(total - stated["log_prob"].sum()) / stated["tokens"].sum()
    stored.verifier.require(
        gap <= stored.rounding, "With the patch applied, the model does not have the stated perplexity."
    )


@torch.no_grad()
def check_identity(stored: Reopened, lm: LanguageModel, probes: Sequence[Probe], arm: str) -> None:
    """Require the model's own forward pass, without and with the patch, to give each identity term's likelihood."""
    rows = stored.run.table("likelihoods").query("kind == 'identity'")
    for name, changes in ((ORIGINAL, {}), (arm, load_patch(stored.run.path(PATCH)).changes)):
        found = np.zeros(len(probes))
        with changed(lm.model, changes) as model:
            for places, ids in lm.batches([probe.ids for probe in probes]):
                for place, own, logits in zip(places, ids, model(input_ids=ids).logits, strict=True):
                    _, tokens, start = probes[place]
                    losses = cross_entropy(
                        logits[: len(tokens) - 1].float(), own[1 : len(tokens)], reduction="none"
                    )
                    found[place] = -float(losses[start - 1 :].sum())
        stated = rows[rows["arm"] == name]
        is_right = (np.abs(found - stated["log_prob"]) <= 10 * stored.rounding * stated["tokens"]).all()
        stored.verifier.require(
            is_right, f'The identity terms do not have the stated likelihood in "{name}".'
        )
