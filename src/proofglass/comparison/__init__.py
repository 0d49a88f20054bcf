"""What changed between two runs, and whether it is more than noise."""

from os import PathLike

from proofglass.comparison.changes import compare, sections
from proofglass.core.errors import InputError
from proofglass.core.run import Out, Run, load
from proofglass.core.work import start


def diff(
    first: Run | str | PathLike[str],
    second: Run | str | PathLike[str],
    *,
    seed: int = 0,
    out: Out = None,
    force: bool = False,
) -> Run:
    """Compare two runs of one command: their claims, and their tables row by row where the items are the same."""
    a, b = (run if isinstance(run, Run) else load(run) for run in (first, second))
    if (a.method, a.task) != (b.method, b.task):
        problem = f"it is a run of {b.method} {b.task}, and the other of {a.method} {a.task}"
        raise InputError(b.folder, "", problem, "Compare two runs of one command")
    inputs = {"first": a.folder, "second": b.folder}
    with start("diff", "diff", inputs=inputs, settings={}, seed=seed, out=out, force=force) as work:
        claims, table = compare(a, b)
        return work.finish(
            "What changed between two runs", claims, tables={"changes": table}, sections=sections(claims)
        )
