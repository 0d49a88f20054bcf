"""A judge's TOML file, and where the model that it names is reached."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from proofglass.core.errors import InputError
from proofglass.models.addresses import check_url
from proofglass.models.endpoint_file import read_private_file
from proofglass.models.options import ADDRESS, ModelOptions, kind_of, read_by, suited
from proofglass.models.services import default_address


class JudgeFile(BaseModel):
    model_config = ConfigDict(extra="forbid")
    patterns: list[str] = []
    model: str = ""
    base_url: str | None = None
    key_variable: str | None = None
    revision: str | None = None
    extra_body: dict[str, object] | None = Field(default=None, repr=False)
    question: str = ""
    votes: int | None = Field(default=None, ge=1, le=100)
    threshold: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int = Field(default=512, ge=1)
    plain_answers: bool = False

    @property
    def own(self) -> dict[str, Any]:
        """The model options that the file sets."""
        return self.model_dump(include={*ADDRESS, "revision"}, exclude_none=True)

    @property
    def decides(self) -> frozenset[str]:
        """The names of the options that its model does not take from the command."""
        has_own_server = self.base_url is not None or self.key_variable is not None
        return frozenset(self.own) | (ADDRESS if has_own_server else frozenset())

    def options(self, shared: ModelOptions) -> ModelOptions:
        """Return its model's options. A server of its own gets no key and no field that is meant for another."""
        shared = suited(shared, self.model)
        if "base_url" not in self.decides:
            return replace(shared, only_for=None, **self.own)
        usual = shared.base_url or default_address(kind_of(self.model))
        is_usual = self.base_url is not None and self.base_url.rstrip("/") == usual.rstrip("/")
        key_variable = shared.key_variable if is_usual else ""
        apart = replace(shared, only_for=None, base_url=None, key_variable=key_variable, extra_body={})
        return replace(apart, **self.own)


def is_judge_file(source: object) -> bool:
    return str(source).lower().endswith(".toml") and not str(source).startswith("endpoint:")


def read_judge_file(path: str) -> JudgeFile:
    file = read_private_file(JudgeFile, path)
    if bool(file.patterns) == bool(file.model):
        raise InputError(path, "", 'a judge has either "patterns" or a "model"', "Give exactly one of them")
    for key in file.own.keys() - (read_by(file.model) if file.model else set()):
        mend = 'Remove it, or name a served model, as in model = "openai:NAME"'
        raise InputError(path, key, "it would have no effect on this judge", mend)
    if file.base_url is not None:
        check_url(file.base_url, path)
    return file
