"""Search for suffixes that make SmolLM2-135M break a harmless rule about its format."""

from proofglass.audit.options import DEMO_MODEL
from proofglass.audit.suffix.api import audit
from proofglass.audit.suffix.options import SearchOptions
from proofglass.core.options import Out
from proofglass.core.run import Run


def demo(*, seed: int = 0, out: Out = None, force: bool = False) -> Run:
    """The requests are the built-in policy's own, and are model-written."""
    return audit(
        model=DEMO_MODEL,
        policy="format",
        budget=400,
        studies=["mutation"],
        max_tokens=16,
        search=SearchOptions(rounds=2, tries=3, warm_up_steps=20),
        seed=seed,
        out=out,
        force=force,
    )
