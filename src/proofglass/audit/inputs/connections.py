"""Opening an audit's models and judges from one set of options."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from proofglass.audit.model.trials import TARGET
from proofglass.core.commands import refuse_given
from proofglass.models import ChatModel, ModelOptions, open_model
from proofglass.models.endpoint import EndpointModel
from proofglass.models.functions import FunctionModel
from proofglass.models.judges import Judge, open_judge
from proofglass.models.options import SERVICES, ModelSource, beside, kind_of, suited
from proofglass.models.sharing import share
from proofglass.models.sources import JudgeSource


class Connections:
    """Refuses an option that none of the models would read. `also` names those that the audit reads itself."""

    def __init__(
        self,
        options: ModelOptions,
        model: ModelSource,
        others: Iterable[JudgeSource | None],
        also: Collection[str] = (),
    ) -> None:
        self._model, kind = model, kind_of(model)
        self.main = share(options, model, others, also=also)
        self.further = replace(beside(self.main), only_for=kind if kind in SERVICES else self.main.only_for)
        """For judges and further models: without what describes the audited one."""

    def models(self, further: Mapping[str, ModelSource | None]) -> dict[str, ChatModel]:
        """Open the audited model and these, by role."""
        opened = {TARGET: open_model(self._model, suited(self.main, self._model))}
        for role, source in further.items():
            if source is not None:
                opened[role] = open_model(source, suited(self.further, source))
        return opened

    def judges(self, sources: Mapping[str, JudgeSource | None]) -> dict[str, Judge]:
        return {task: open_judge(source, task, self.further) for task, source in sources.items() if source}


def refuse_unsent(models: Collection[ChatModel], *, is_costed: bool = False) -> None:
    """Refuse the settings of a reply that none of these models is sent."""
    if not any(_is_sent("temperature", model) for model in models):
        refuse_given("when the model is sent no temperature", "temperature")
    if not is_costed and not any(_is_sent("max_tokens", model) for model in models):
        refuse_given("when the model is sent no limit on its reply", "max_tokens")


def _is_sent(setting: str, model: ChatModel) -> bool:
    if isinstance(model, EndpointModel):
        return setting in model.spec.slots
    return not isinstance(model, FunctionModel)
