"""Opening and saving a model."""

import re
from os import PathLike
from pathlib import Path

from proofglass.core.errors import InputError
from proofglass.core.files import write_bytes
from proofglass.core.record import RESULT
from proofglass.core.run import Run
from proofglass.core.text import decode, parse_json, read_bytes
from proofglass.gam.inputs import storage
from proofglass.gam.inputs.scorecard.reading import is_card, read_scorecard
from proofglass.gam.inputs.sources import ebm
from proofglass.gam.inputs.sources.adopting import convert_ebm
from proofglass.gam.model.structure import Model
from proofglass.gam.options import Ebm, ImportOptions, ModelSource

MODEL_FILE = "model.json"
MODEL_LIMIT = 1 << 30
_IMPORT = "Convert it with gam import, or with gam.import_model in Python"
_DUMPS = rb'booster\[0\]|\[\s*{\s*"nodeid"|{\s*"name":\s*"tree"|binf'


def model_path(source: ModelSource) -> Path | None:
    """Return the file that a model comes from, if it comes from one."""
    if isinstance(source, Run):
        return source.path(MODEL_FILE)
    if not isinstance(source, str | PathLike):
        return None
    return Path(source, MODEL_FILE) if Path(source, MODEL_FILE).is_file() else Path(source)


def load_model(source: ModelSource) -> Model:
    """Return the model in a run, a `model.json`, an EBM's JSON export, a scorecard table or a fitted EBM."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Ebm):
        return convert_ebm(source, None, ImportOptions())
    if (path := model_path(source)) is None:
        if not is_card(source):
            raise InputError("the model", "", f"a {type(source).__name__} must be imported first", _IMPORT)
        return read_scorecard(source)
    is_pickle = path.suffix.lower() in (".pkl", ".pickle", ".joblib", ".pt")
    content = b"" if is_pickle else read_bytes(path, limit=MODEL_LIMIT)
    if is_pickle or re.match(rb"\x80[\x02-\x05]", content):
        problem = "this is a pickle, which would run code when opened"
        raise InputError(path, "", problem, "Load it yourself in Python, and call gam.import_model")
    if library := library_of_file(content):
        raise InputError(path, "", f"this model of {library} must be imported first", _IMPORT)
    if re.match(_DUMPS, _start(content)):
        problem = (
            "this is a dump of trees or an old binary model, which its library cannot load to check an import"
        )
        raise InputError(path, "", problem, "Write the model with save_model, as JSON for XGBoost")
    if not {".json", ".ebm"} & set(path.suffixes) and not re.match(
        rb'{\s*"(type|version|ebm)"', _start(content)
    ):
        return read_scorecard(path)
    data = parse_json(decode(content, path)[0], path)
    if isinstance(data, dict) and data.get("type") == storage.TYPE:
        return storage.from_json(data, path)
    if isinstance(data, dict) and "ebm" in data:
        return ebm.from_export(data, path)
    raise InputError(path, "", "this is neither a proofglass model nor an EBM's to_json file", _IMPORT)


def _start(content: bytes) -> bytes:
    """Return a file's first ASCII characters, whichever Unicode encoding it has."""
    return re.sub(rb"[\0\x80-\xff]", b"", content[:400]).lstrip()


def library_of_file(content: bytes) -> str | None:
    """Return which tree library saved a file, if one did."""
    if re.match(rb"tree\s+version=", _start(content)):
        return "lightgbm"
    return "xgboost" if re.match(rb'{(\s*"version"[^"]*)?(\s*"|L\x07)learner', _start(content)) else None


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Write a model as versioned JSON. Only a file that was written in this way is ever replaced."""
    target = Path(path)
    if target.exists():
        is_model = target.is_file() and storage.is_stored(read_bytes(target, limit=MODEL_LIMIT))
        if not is_model or (target.name == MODEL_FILE and target.with_name(RESULT).exists()):
            problem = "this exists, and is not a model that save_model wrote"
            raise InputError(target, "", problem, "Move or delete it, or choose another name")
    write_bytes(target, storage.to_json(load_model(model)).encode())
