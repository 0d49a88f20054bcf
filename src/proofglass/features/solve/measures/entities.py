"""The facts that RAVEL edits, and which of them a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from proofglass.core.conversations import read_texts
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.names import loose
from proofglass.core.passages import single_answers
from proofglass.core.tables import Table, is_identifier
from proofglass.features.model.corpus import Row, encode, start_token
from proofglass.features.model.layer import LayerView, signals_of
from proofglass.features.model.outcomes import Flags, Ints
from proofglass.models.activations_stream import Batch

_TRIED, _KEPT, _TRIAL_ENTITIES = 8, 2, 16


class Prompt(NamedTuple):
    row: Row
    position: int
    """Where the entity's last token is."""
    answer: int
    """The first token of the right answer."""


@dataclass(frozen=True)
class Facts:
    """Entities and their attributes. Attribute 0 is the one to edit, and the others should stay."""

    entities: list[str]
    values: list[list[str]]
    """By attribute, then by entity. A blank value is not known."""
    templates: list[tuple[int, str]]
    columns: list[str]
    """The columns of the entities' table that were read."""

    @classmethod
    def read(cls, entities: Table, prompts: Table) -> "Facts":
        naming = _entity_column(entities)
        names = single_answers(entities, naming)
        columns: list[str] = []
        templates = []
        for row, (attribute, text) in enumerate(
            zip(prompts.texts("attribute"), read_texts(prompts, "template"), strict=True)
        ):
            if not entities.has(attribute):
                problem = f"{entities.name} has no column {shown(attribute)}"
                raise prompts.error(row, "attribute", problem, suggest(attribute, entities.columns))
            if text.count("%s") != 1:
                raise prompts.error(row, "template", "it must hold %s once", "Write %s where the entity goes")
            column = entities.find(attribute)
            columns += [column] * (column not in columns)
            templates.append((columns.index(column), text))
        if len(columns) < 2:
            raise InputError(prompts.name, "", "it asks for one attribute", "Add templates for a second one")
        rows = np.unique(np.array([name.strip() for name in names], object), return_index=True)[1]
        cells = [single_answers(entities, column, allow_missing=True) for column in columns]
        return cls(
            [names[row].strip() for row in rows],
            [[each[row].strip() for row in rows] for each in cells],
            templates,
            [naming, *columns],
        )

    def prompt(self, view: LayerView, entity: int, template: int) -> Prompt:
        attribute, text = self.templates[template]
        before, after = text.split("%s")
        opening = before + self.entities[entity]
        question = (opening + after).rstrip(" ")
        joint = "" if question.endswith(('"', "(", "\n")) else " "
        tokenizer = view.network.tokenizer
        up_to, asked, answered = encode(
            tokenizer, [opening, question, question + joint + self.values[attribute][entity]]
        )
        fits = len(asked) < min(view.context, len(answered)) and self.values[attribute][entity]
        row = np.array([start_token(tokenizer), *asked][: view.context], np.int32)
        return Prompt(row, min(len(up_to), len(row) - 1), answered[len(asked)] if fits else -1)

    def known(self, view: LayerView, most: int, seed: int) -> Ints:
        """Return the pairs of entity and template that the model answers rightly, on its best templates."""
        random = np.random.default_rng(seed)
        # A name of few tokens is a common one, and so more likely to be known.
        lengths = [len(ids) for ids in encode(view.network.tokenizer, [f" {name}" for name in self.entities])]
        entities = np.lexsort((random.random(len(lengths)), np.array(lengths)))[:most]
        kept = []
        for attribute in range(len(self.values)):
            own = [number for number, (asked, _) in enumerate(self.templates) if asked == attribute]
            tried = random.permutation(own)[:_TRIED]
            right = self._right(view, entities[:_TRIAL_ENTITIES], tried)
            kept += list(tried[np.argsort(-right.sum(0), kind="stable")[:_KEPT]])
        rows, columns = np.nonzero(self._right(view, entities, np.array(kept)))
        return np.column_stack([entities[rows], np.array(kept)[columns]])

    def _right(self, view: LayerView, entities: Ints, templates: Ints) -> Flags:
        prompts = [self.prompt(view, entity, template) for entity in entities for template in templates]
        return answers_rightly(view, prompts).reshape(len(entities), len(templates))


def _entity_column(table: Table) -> str:
    """Return `entity`, or else the first column that is no row number or id."""
    if table.has("entity"):
        return "entity"
    # Names differ on every row, as ids do, so a text is an id only under that heading.
    for name in table.columns:
        is_id = is_identifier(table, name) and (table.is_numeric(name) or loose(name).split()[-1:] == ["id"])
        if not is_id:
            return name
    raise InputError(table.name, "", "every column is an id", 'Add a column "entity" with the names')


def answers_rightly(view: LayerView, prompts: Sequence[Prompt]) -> Flags:
    right = np.zeros(len(prompts), bool)
    for rows, tokens in view.scan([prompt.row for prompt in prompts], _next_tokens, "Asking for facts"):
        right[rows] = tokens == [prompts[row].answer for row in rows]
    return right


def last_tokens(batch: Batch) -> torch.Tensor:
    return batch.mask & ~batch.mask.roll(-1, 1)


def _next_tokens(view: LayerView, batch: Batch) -> tuple[Ints, Ints]:
    signals = signals_of(batch.at)
    logits = view.logits(
        signals[view.resumes_from], last_tokens(batch), torch.zeros_like(signals[view.target])
    )
    return batch.rows, logits.argmax(1).cpu().numpy()
