"""What callers may pass for a model, a decision or an import. Importing this loads no numerical library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    Union,
    runtime_checkable,
)

from proofglass.core.errors import InputError
from proofglass.core.options import Option
from proofglass.core.parameters import check_options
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
Reference: TypeAlias = Literal["average", "passing"]
TIES: Literal["below"] = "below"
SCORE_TOLERANCE = 1e-4
_xgboost = partial(Option, panel="What XGBoost does not keep")


class DecisionOptions(NamedTuple):
    cutoff: float | None = None
    threshold: float | None = None
    tolerance: float | None = None
    adverse: object = None
    ties: str = TIES


@dataclass(frozen=True)
class ImportOptions:
    """What the user tells an import that the model does not keep."""

    features: Annotated[
        Sequence[str] | None,
        Option("The columns of a model that keeps no names, in the order of fitting.", "A,B"),
    ] = None
    classes: Annotated[Sequence[object] | None, Option("Names for its classes, in its order.", "A,B")] = None
    offset: Annotated[str | None, Option("Column that is added to the score.", "COL")] = None
    exposure: Annotated[str | None, Option("Column that multiplies the prediction.", "COL")] = None
    missing: Annotated[
        float | None, _xgboost("What marks a missing value: a number, nan, or 0 for a sparse matrix.")
    ] = None
    trees: Annotated[Trees | None, _xgboost("Which rounds of an early-stopped booster count.")] = None
    codes: Annotated[Codes | None, _xgboost("How categories were numbered, if their names are not kept.")] = (
        None
    )

    def __post_init__(self) -> None:
        check_options(self)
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
        found = vars(self) | {"classes": self.classes and list(map(str, self.classes))}
        found["missing"] = None if self.missing is None else str(self.missing)
        return {name: value for name, value in found.items() if value is not None}

    def refuse(self, *names: str, because: str) -> None:
        """Refuse these options, if they are given, as having no effect."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"--{name}", "", because, "Leave it out")

    def refuse_xgboosts(self) -> None:
        self.refuse("missing", "trees", "codes", because="it is for an XGBoost model by itself")
