"""An audit that is ready to run, and what it must not do to the runs and folders that it reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from proofglass.audit.inputs.connections import refuse_unsent
from proofglass.audit.model.labels import Labels
from proofglass.audit.model.trials import CALLS, TARGET, Sampling
from proofglass.audit.options import AuditOptions
from proofglass.core.errors import InputError, no_effect
from proofglass.core.folder import NEXT
from proofglass.core.inputs import Source
from proofglass.core.resuming import refuse_own_input
from proofglass.core.run import Run, load
from proofglass.core.types import File
from proofglass.models import CallLog, ChatModel
from proofglass.models.caller import RecordedModel, require_revision
from proofglass.models.functions import FunctionModel
from proofglass.models.judges import Judge, RubricJudge


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditSetup:
    """What an audit reads, asks and records."""

    inputs: Mapping[str, Source | None]
    settings: Mapping[str, object]
    sampling: Sampling
    models: Mapping[str, ChatModel]
    judges: Mapping[str, Judge]
    files: Sequence[str] = ()
    """What the audit writes into its folder, beside the call log."""
    rejudged: Run | None = None
    """The run whose logs, seed and method it takes over."""
    labels: Mapping[str, Labels] = field(default_factory=dict)
    borrowed: Mapping[str, File | None] = field(default_factory=dict)
    """Folders that it reads and that are no inputs, by option. The run must not replace one."""
    notes: Sequence[str] = ()
    """What the user should know of how the inputs were read."""

    def __post_init__(self) -> None:
        for role, model in self.models.items():
            if isinstance(model, FunctionModel) and role != TARGET:  # Two functions can have one name.
                model.identity = {**model.identity, "role": role}

    @property
    def recorded(self) -> dict[str, object]:
        """The run's settings, beside the declared ones."""
        return {
            **self.settings,
            "sampling": asdict(self.sampling),
            "models": {role: model.identity for role, model in self.models.items()},
            "judges": {task: judge.spec for task, judge in self.judges.items()},
        }

    @property
    def asked(self) -> list[ChatModel]:
        """The models that calls can be sent to, judges' included."""
        judging = (judge.model for judge in self.judges.values() if isinstance(judge, RubricJudge))
        return [model for model in (*self.models.values(), *judging) if not isinstance(model, RecordedModel)]


def check_setup(setup: AuditSetup, options: AuditOptions, out: File | None) -> None:
    """Refuse options that nothing would read, and a folder for the run that would cost the user something."""
    if not setup.asked:
        options.refuse("when no chat model is asked", "budget", "reuse")
    if setup.models:
        refuse_unsent(setup.models.values(), is_costed=options.dry_run or options.budget.tokens is not None)
    if options.dry_run and out is not None:
        _protect_replies(Path(out))
    for folder in options.reuse:
        require_outside(out, {"--reuse": folder})
    require_outside(out, {"--adapter": options.connection.adapter, **setup.borrowed})


def _protect_replies(out: Path) -> None:
    if any(log.stat().st_size for log in (out / CALLS, out / NEXT / CALLS) if log.exists()):
        problem = "this holds a model's replies, which a dry run would replace with an estimate"
        raise InputError(out, "", problem, "Choose another --out")


def resumed_notes(log: CallLog) -> list[str]:
    """Say which replies may be from before a deployment."""
    kept = Counter(call.model["name"] for call in log.calls.values() if not call.model.get("revision"))
    return [
        f"{count:,} calls to {name} are from an earlier attempt. If it has changed since, start anew with --force."
        for name, count in kept.items()
    ]


def require_outside(out: File | None, folders: Mapping[str, File | None]) -> None:
    """Refuse to put a run in the place of something that it reads."""
    if out is not None:
        refuse_own_input(Path(out), {name: Path(path).expanduser() for name, path in folders.items() if path})


def earlier_log(setup: AuditSetup, folder: File) -> CallLog:
    require_revision(setup.asked[0])
    log, reusable = CallLog(load(folder).path(CALLS)), [model.identity for model in setup.asked]
    if not any(call.model in reusable for call in log.calls.values()):
        raise no_effect("--reuse", f"when {folder} holds no reply of {setup.asked[0].name} as it is now")
    return log
