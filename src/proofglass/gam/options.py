"""What callers may pass for a model, a decision or an import. Importing this loads no numerical library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, Union, get_args, runtime_checkable

from proofglass.core.errors import InputError, shown, suggest
from proofglass.core.types import File, TableSource

if TYPE_CHECKING:
    import optbinning
    import pandas

    from proofglass.core.run import Run
    from proofglass.gam.model.structure import Model


@runtime_checkable
class Ebm(Protocol):
    """One of interpret's Explainable Boosting Machines."""

    def to_jsonable(self, detail: str) -> Mapping[str, object]: ...


CardSource: TypeAlias = Union[TableSource, "Mapping[str, pandas.DataFrame]", "optbinning.Scorecard"]
"""A scorecard: a table, scorecardpy's card or optbinning's fitted one."""
ModelSource: TypeAlias = Union[File, "Model", "Run", Ebm, CardSource]
"""A `Model`, a run or a file that holds one, an EBM or its export, or a scorecard."""
Specification: TypeAlias = Union[File, "Mapping[str, object]"]
"""Settings as a mapping, or the TOML file that holds them."""


Trees: TypeAlias = Literal["best", "all"]
Codes: TypeAlias = Literal["sorted", "values"]
TIES: Literal["below"] = "below"
SCORE_TOLERANCE = 1e-4


class DecisionOptions(NamedTuple):
    cutoff: float | None
    threshold: float | None
    tolerance: float | None
    adverse: object
    ties: str


_CHOICES = {"trees": get_args(Trees), "codes": get_args(Codes)}


@dataclass(frozen=True)
class ImportOptions:
    """What the user tells an import that the model does not keep."""

    features: Sequence[str] | None = None
    classes: Sequence[object] | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: float | None = None
    trees: str | None = None
    codes: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"--{name}", "", f"{shown(value)} is not known", suggest(str(value), choices)
                )
        if self.offset is not None and self.exposure is not None:
            raise InputError("--offset and --exposure", "", "a model has one offset", "Give one of them")
        if self.missing is not None and abs(self.missing) > 1e30:
            raise InputError(
                "--missing", "", f"{self.missing} is too large", "Give a number such as -999, or nan"
            )

    @property
    def offset_column(self) -> str | None:
        return self.exposure if self.offset is None else self.offset

    def given(self) -> dict[str, object]:
        """Return the options that are set, in a form that JSON holds."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        found["classes"] = self.classes and list(map(str, self.classes))
        found["missing"] = None if self.missing is None else str(self.missing)
        return {name: value for name, value in found.items() if value is not None}

    def refuse(self, *names: str, because: str) -> None:
        """Refuse these options, if they are given, as having no effect."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"--{name}", "", because, "Leave it out")

    def refuse_xgboosts(self) -> None:
        self.refuse("missing", "trees", "codes", because="it is for an XGBoost model by itself")
