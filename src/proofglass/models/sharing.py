"""One set of options, shared among all the models and judges of a command."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from proofglass.core.errors import InputError
from proofglass.models.judges import Judge, JudgeSource
from proofglass.models.judges.file import is_judge_file, read_judge_file
from proofglass.models.options import (
    ADDRESS,
    BUILT_IN_JUDGES,
    ONE_MODEL,
    SERVICES,
    ModelOptions,
    ModelSource,
    given,
    kind_of,
    read_by,
    require_effect,
)


def share(
    options: ModelOptions,
    main: ModelSource | None,
    others: Iterable[JudgeSource | None] = (),
    *,
    also: Collection[str] = (),
) -> ModelOptions:
    """Refuse an option that nothing would read, and return the options bound to the one service that they describe.

    `others` are the judges and further models, and `also` names the options that the command reads itself.
    Open each model with its `suited` part of the result. Without a main model, the others stand in for it.
    """
    users: list[tuple[ModelSource, frozenset[str]]] = [] if main is None else [(main, frozenset())]
    withheld = frozenset[str]() if main is None else ONE_MODEL
    for source in others:
        if is_judge_file(source):
            file = read_judge_file(str(source))
            users += [(file.model, withheld | file.decides)] if file.model else []
        elif source is not None and not isinstance(source, Judge) and source not in BUILT_IN_JUDGES:
            users.append((source, withheld))
    services = [kind_of(source) for source, apart in users if "base_url" not in apart]
    only_for = options.only_for or _owner(options, main, [kind for kind in services if kind in SERVICES])
    read = {name for source, apart in users for name in read_by(source, only_for) - apart}
    require_effect(options, read | set(also))
    return replace(options, only_for=only_for)


def _owner(options: ModelOptions, main: ModelSource | None, services: list[str]) -> str | None:
    """Choose whose server the options describe. It must not be sent the other service's key."""
    if not services or len(set(services)) == 1 or (main is not None and kind_of(main) in SERVICES):
        return next(iter(services), None)
    if ADDRESS & set(given(options)) and not os.environ.get("ANTHROPIC_BASE_URL"):
        problem = "they could be meant for the openai: model or for the anthropic: one"
        mend = "Describe a judge's server in a judge's file, or set OPENAI_BASE_URL or ANTHROPIC_BASE_URL instead"
        raise InputError("--base-url, --key-variable and --extra-body", "", problem, mend)
    return "openai"
