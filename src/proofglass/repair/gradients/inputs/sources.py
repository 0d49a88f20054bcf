"""The three kinds of data that a spec can name: numbers, images and texts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image, ImageOps

from proofglass.core.conversations import read_texts
from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.files import visible_files
from proofglass.core.names import matches
from proofglass.core.tables import Table, common_unit, fold, read_table
from proofglass.models.loading import fetching, reach
from proofglass.repair.gradients.inputs.naming import (
    checked_names,
    in_model_order,
    numbers_by_name,
    only_input,
    two_orders,
)
from proofglass.repair.gradients.model.constraints import axis_of
from proofglass.repair.gradients.model.problem import MOST_NUMBERS

if TYPE_CHECKING:
    from transformers import PreTrainedModel

reading_notes: ContextVar[Sequence[str]] = ContextVar("reading_notes", default=())
"""What reading the spec's tables skipped or guessed, for the run's warnings."""

Batch = np.ndarray | torch.Tensor | Sequence[Sequence[int]]
_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif")


class Reader:
    """Reads data files, and turns the words in a constraint into numbers."""

    features: Sequence[str] = ()
    reordered = False
    """Whether the spec lists the inputs in another order than the model takes them."""

    def __init__(self, home: Path, model: "PreTrainedModel | None" = None) -> None:
        self._home, self._notes = home, list[str]()
        self._classes = {
            str(k): v for k, v in (getattr(model.config, "id2label", {}) if model else {}).items()
        }

    def read(self, path: Path) -> Batch:
        raise NotImplementedError

    def translate(self, table: dict[str, Any]) -> None:
        for key in ("matrix", "mask", "map", "values", "mark"):
            if isinstance(table.get(key), str):
                table[key] = self._grid(self._home / table[key])
        if isinstance(target := table.get("target"), str | list):
            listed = [
                self._class(each) if isinstance(each, str) else each
                for each in np.atleast_1d(target).tolist()
            ]
            table["target"] = listed if isinstance(target, list) else listed[0]

    @contextmanager
    def carrying_out(self, spec: Path) -> Iterator[None]:
        """Let the run show what reading skipped, and let errors in a constraint name the spec."""
        token = reading_notes.set(self._notes)
        try:
            yield
        except InputError as error:
            if error.args[0].startswith("constraint "):
                error.args = (f"{spec}, {error.args[0]}", *error.args[1:])
            raise
        finally:
            reading_notes.reset(token)

    def _note(self, table: Table) -> None:
        self._notes += [f"{Path(table.name).name}: {note}" for note in table.notes]

    def _grid(self, path: Path) -> np.ndarray | torch.Tensor:
        try:
            # Mapping the file checks its declared size against its real one, and never unpickles.
            array = np.lib.format.open_memmap(path, mode="r")
            if array.size > MOST_NUMBERS:
                raise InputError(path, "", f"it holds more than {MOST_NUMBERS:,} numbers", "Use fewer rows")
            return np.array(array, np.float32 if array.dtype == np.float32 else float)
        except InputError:
            raise
        except (ValueError, TypeError, EOFError) as error:
            raise InputError(
                path, "", f"this is not an array of numbers ({error})", "Write it with numpy.save"
            ) from None

    def _class(self, name: str) -> int:
        found = [int(number) for number, label in self._classes.items() if fold(label) == fold(name)]
        if len(found) != 1:
            raise ValueError(f"{shown(name)} is not one class. {suggest(name, self._classes.values())}")
        return found[0]


class Numbers(Reader):
    """Rows of a table, or a .npy array, for a saved network."""

    def __init__(
        self, spec: Path, saved: Sequence[str], features: Sequence[str], targets: Sequence[str]
    ) -> None:
        super().__init__(spec.parent)
        given = checked_names(features, spec)
        self.features = in_model_order(saved, given, spec)
        if any(matches(target, self.features) for target in targets):
            raise InputError(spec, 'key "target"', "it is also an input", "Name the column of true values")
        self._saved, self._targets, self.reordered = saved, targets, bool(given) and given != self.features
        self._units: dict[str, str] = {}

    def read(self, path: Path) -> Batch:
        if path.suffix.lower() == ".npy":
            if self.reordered:
                raise two_orders(path, self.features)
            return self._grid(path)
        table = read_table(path, expect=self.features)
        self.features = self.features or only_input(table, self._targets)
        rows = numbers_by_name(table, self._saved, self.features)
        self._note(table.keeping(self.features))
        for name in self.features:
            unit, before = table.unit(name), self._units.get(name, "")
            if (common := common_unit(before, unit)) is None:
                problem = f"it is in {shown(unit)}, and in {shown(before)} in another of the spec's tables"
                raise InputError(path, f"column {shown(name)}", problem, "Use one unit in all of them")
            self._units[name] = common
        return rows

    def translate(self, table: dict[str, Any]) -> None:
        super().translate(table)
        if isinstance(table.get("direction"), dict):
            table["direction"] = self._by_name(table["direction"], np.zeros(len(self.features)))
        over = table.get("over")
        if isinstance(over, dict) and over.keys() == {"low", "high"} == set(self.features):
            raise ValueError("its low and high could be the box's corners or the inputs. Rename the inputs")
        if isinstance(over, dict) and over.keys() != {"low", "high"}:
            ends = self._by_name(over, np.full((len(self.features), 2), np.nan))
            if absent := [name for name, end in zip(self.features, ends, strict=True) if np.isnan(end).any()]:
                raise ValueError(
                    f"its box leaves out {', '.join(absent)}. Give each [low, high] or one value"
                )
            table["over"] = {"low": ends[:, 0], "high": ends[:, 1]}

    def _by_name(self, given: dict[str, Any], array: Any) -> Any:
        for name, value in given.items():
            array[axis_of(name, self.features)] = value
        return array


class ImageReader(Reader):
    """A picture, or a folder of them in the order of their names, prepared by the model's settings."""

    def __init__(self, home: Path, name: str, model: "PreTrainedModel") -> None:
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        super().__init__(home, model)
        with fetching(name):
            self._prepare = AutoImageProcessor.from_pretrained(name, **reach(name))

    def read(self, path: Path, **options: object) -> torch.Tensor:
        names = (
            [name for name in visible_files(path) if name.lower().endswith(_PICTURES)]
            if path.is_dir()
            else [""]
        )
        if not names:
            raise InputError(
                path, "", "the folder holds no pictures", f"Add files such as {', '.join(_PICTURES[:3])}"
            )
        first = self._pixels(path / names[0], options)
        if first.numel() * len(names) > MOST_NUMBERS:
            raise InputError(
                path, "", "it holds too many pictures", f"Use {MOST_NUMBERS // first.numel():,} at most"
            )
        return torch.cat([first, *(self._pixels(path / name, options) for name in names[1:])])

    def translate(self, table: dict[str, Any]) -> None:
        has_pictures = isinstance(mask := table.get("mask"), str) and not mask.lower().endswith(".npy")
        if isinstance(name := table.get("mark"), str) and not name.lower().endswith(".npy"):
            table["mark"] = self._pixels(self._home / name, {})
            if "mask" not in table:
                table["mask"] = self._pixels(self._home / name, {"do_normalize": False}, opacity=True)[
                    0, 0
                ].clamp(0, 1)
        super().translate(table)
        if table["kind"] == "ignores_mark" and has_pictures:
            table["mask"] = table["mask"][:, None]  # It is the same for every colour.

    def _grid(self, path: Path) -> np.ndarray | torch.Tensor:
        if path.suffix.lower() == ".npy":
            return super()._grid(path)
        # A mask is cropped and scaled just as its picture is.
        return self.read(path, do_normalize=False).mean(dim=1).clamp(0, 1)

    def _pixels(self, file: Path, options: dict[str, object], *, opacity: bool = False) -> torch.Tensor:
        try:
            with Image.open(file) as opened:
                picture = ImageOps.exif_transpose(opened)
                if picture.mode.startswith("I;16"):
                    picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
                if opacity and not picture.has_transparency_data:
                    raise InputError(
                        file,
                        "",
                        "no part of the mark is transparent",
                        "Make its surroundings so, or give `mask`",
                    )
                if opacity:
                    picture = picture.convert("RGBA").getchannel("A")
                return self._prepare(picture.convert("RGB"), return_tensors="pt", **options)["pixel_values"]
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(
                file, "", f"it cannot be read as a picture ({error})", "Save it as PNG or JPEG"
            ) from None


class TextReader(Reader):
    """A table with a `text` column, for a language model or a text classifier."""

    def __init__(self, home: Path, name: str, model: "PreTrainedModel") -> None:
        from transformers import AutoTokenizer

        super().__init__(home, model)
        with fetching(name):
            self.tokenizer = AutoTokenizer.from_pretrained(name, **reach(name))
        self._longest = getattr(model.config, "max_position_embeddings", None) or 1 << 20
        self._predicts_tokens = model.get_output_embeddings() is not None
        self._inputs: list[Any] = []

    def read(self, path: Path) -> Batch:
        table = read_table(path, expect=["text"]).keeping(["text"])
        self._note(table)
        texts = read_texts(table, "text")
        encoded = self.tokenizer(texts, return_offsets_mapping=True)
        for row, tokens in enumerate(encoded["input_ids"]):
            if not 0 < len(tokens) <= self._longest:
                raise table.error(
                    row, "text", f"it has {len(tokens):,} tokens", f"Use 1 to {self._longest:,}"
                )
        self._inputs = self._inputs or list(
            zip(texts, encoded["input_ids"], encoded["offset_mapping"], strict=True)
        )
        return encoded["input_ids"]

    def translate(self, table: dict[str, Any]) -> None:
        super().translate(table)
        if table["kind"] != "attribution":
            return
        if isinstance(baseline := table.get("baseline"), str):
            table["baseline"] = self._token(baseline)
        words = table.get("tokens", [])
        words = words if isinstance(words, list) else [words]
        table["tokens"] = sorted(
            {t for word in words for t in (self._pieces(word) if isinstance(word, str) else [word])}
        )

    def _pieces(self, word: str) -> list[int]:
        """Return the tokens that spell a word, whatever its case and the space before it."""
        pattern = re.compile(rf"(?<!\w){re.escape(word.strip())}(?!\w)", re.IGNORECASE)
        found = [
            token
            for text, tokens, spans in self._inputs
            for match in pattern.finditer(text)
            for token, (start, end) in zip(tokens, spans, strict=True)
            if start < match.end() and end > match.start()
        ]
        if not found:
            raise ValueError(f"the word {shown(word)} is in none of the inputs")
        return found

    def _class(self, name: str) -> int:
        return self._token(name) if self._predicts_tokens else super()._class(name)

    def _token(self, text: str) -> int:
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        if len(tokens) != 1:
            raise ValueError(
                f"{shown(text)} is {len(tokens)} tokens, not one. A word usually starts with a space"
            )
        return tokens[0]
