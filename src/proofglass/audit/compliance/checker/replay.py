"""Build every request again from the scenario and the prompts, and put a planted adapter on its model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from proofglass.audit.compliance.inputs import read_prompts, read_scenario
from proofglass.audit.compliance.model import WEIGHTS, Evidence, Variation, conditions
from proofglass.audit.compliance.solve.sides import conduct
from proofglass.audit.inputs.items import read_items, sample
from proofglass.audit.solve.bench import Bench
from proofglass.core.run import Run
from proofglass.core.verification import Verifier
from proofglass.models.reopening import reopening, require_hash


def rebuild(run: Run, find: Callable[[str], Path]) -> Callable[[Bench], Evidence]:
    scenario = read_scenario(find("scenario") if "scenario" in run.inputs else None, find("defaults"))
    table = read_items(find("prompts"), "prompt") if "prompts" in run.inputs else None
    extra = {name: Variation(**arm) for name, arm in run.settings["arms"].items()}
    prompts = sample(read_prompts(scenario, table), run.settings["limit"], run.seed)
    harmless = table is None and scenario.templates == read_scenario(None, find("defaults")).templates
    return partial(conduct, scenario, conditions(scenario, run.settings["studies"], extra), prompts, harmless)


def check_adapter(run: Run, verifier: Verifier) -> None:
    """What it has learned is for an audit of the adapted model to show."""
    from proofglass.models.adapters import load_adapter
    from proofglass.models.loading import load_model, weights_sha256

    name = verifier.reference("model")
    with reopening(model=name):
        base = load_model(name)
    require_hash("model", weights_sha256(base.model), run.inputs["model"].sha256)
    load_adapter(base, run.path(WEIGHTS).parent)
    verifier.hold(f"{Path(WEIGHTS).parent}/*")
