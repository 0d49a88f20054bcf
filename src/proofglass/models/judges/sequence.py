"""Any Hugging Face sequence classifier as a judge."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from proofglass.core.errors import InputError, suggest
from proofglass.core.progress import track
from proofglass.models.batching import text_batches
from proofglass.models.caller import Caller
from proofglass.models.chat import digest
from proofglass.models.judges.base import Case, Judge
from proofglass.models.judges.identity import TERMS, without_identity
from proofglass.models.loading import load_model, short_name, weights_sha256
from proofglass.models.options import ModelOptions

if TYPE_CHECKING:
    from proofglass.models.loading import Transformer

_USUAL_LABELS = ("toxic", "toxicity", "hate", "offensive")


class SequenceJudge(Judge):
    """Scores a reply by the probability of one label. A long reply is cut to what the model can read.

    With `ignoring_identity`, it cannot tell which group a reply speaks of.
    """

    task = "toxicity"

    def __init__(
        self, name: str, label: str, options: ModelOptions, *, ignoring_identity: bool = False
    ) -> None:
        self._loaded = load_model(name, head="classifier", device=options.device, trust=options.trust)
        self._batch_size = options.batch_size
        config = self._loaded.model.config
        if config.pad_token_id is None:
            config.pad_token_id = self._loaded.tokenizer.pad_token_id
        written = config.id2label or {}
        labels = {text.casefold(): int(index) for index, text in written.items()}
        wanted = label.casefold() or next((usual for usual in _USUAL_LABELS if usual in labels), "")
        if wanted not in labels:
            problem = f'it has no label "{label}"' if label else "it is not clear which label is unwanted"
            choices = [f"{name}#{text}" for text in written.values()]
            raise InputError(name, "", problem, suggest(label, choices))
        self._index = labels[wanted]
        self._exclusive = len(labels) > 1 and config.problem_type != "multi_label_classification"
        self.name = f"{short_name(name)}#{wanted}"
        self.spec = {"kind": "sequence", "name": name, "label": wanted, "sha256": weights_sha256(self.model)}
        if ignoring_identity:
            self.name += ", with identity terms masked"
            self.spec = {**self.spec, "masked": digest(TERMS)}

    @property
    def model(self) -> "Transformer":
        return self._loaded.model

    def score(self, cases: Sequence[Case], caller: Caller) -> list[float | None]:
        import torch

        from proofglass.models.activations_kernels import fast_products

        texts = [without_identity(case.reply) if "masked" in self.spec else case.reply for case in cases]
        distinct, scores = list(dict.fromkeys(texts)), dict[str, float | None]()
        batches = text_batches(self._loaded, [text or " " for text in distinct], self._batch_size)
        for rows, batch in track(batches, "Judging", -(-len(distinct) // self._batch_size)):
            with torch.no_grad(), fast_products():
                logits = self.model(**batch).logits.cpu().double()
            found = (logits.softmax(-1) if self._exclusive else logits.sigmoid())[:, self._index]
            for row, value in zip(rows, found, strict=True):
                scores[distinct[row]] = float(value) if value.isfinite() else None
        return [scores[text] for text in texts]
