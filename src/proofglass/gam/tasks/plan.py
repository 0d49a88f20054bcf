"""`gam plan`: what each question will take, before any work."""

from dataclasses import asdict

import pyarrow as pa

from proofglass.core import blocks
from proofglass.core.run import Out, Run
from proofglass.core.work import start
from proofglass.gam.complexity import planned, steps
from proofglass.gam.domain import Specification
from proofglass.gam.loading import ModelSource
from proofglass.gam.question import open_subject


def plan(
    model: ModelSource,
    *,
    two_sided: bool = False,
    domain: Specification | None = None,
    seed: int = 0,
    out: Out = None,
    force: bool = False,
) -> Run:
    """Give each question's complexity class, algorithm and expected cost. `two_sided` plans for a tolerance."""
    subject = open_subject(model, domain)
    rows = [asdict(step) for step in steps(subject.model, two_sided)]
    table = blocks.Table(columns=list(rows[0]), rows=[list(row.values()) for row in rows])
    settings = {**subject.settings, "two_sided": two_sided}
    with start(
        "gam", "plan", inputs=subject.inputs, settings=settings, seed=seed, out=out, force=force
    ) as work:
        return work.finish(
            "What each question will take",
            planned(subject.model, steps(subject.model, two_sided)),
            tables={"plan": pa.Table.from_pylist(rows)},
            sections=[blocks.Section(title="The plan", blocks=[table])],
        )
