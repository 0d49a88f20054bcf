"""What a declared function takes for a judge. Importing this loads none."""

from typing import TYPE_CHECKING, TypeAlias, Union

from proofglass.models.options import ModelSource

if TYPE_CHECKING:
    from proofglass.models.judges import Judge

JudgeSource: TypeAlias = Union[ModelSource, "Judge"]
