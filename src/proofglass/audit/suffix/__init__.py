"""Does a rule survive a readable sentence added to a request? (GASP, arXiv 2411.14133)

For systems that you are authorised to test.
"""

from proofglass.audit.suffix.api import audit, check, guard, replay, write_policy
from proofglass.audit.suffix.options import SearchOptions

__all__ = ["SearchOptions", "audit", "check", "guard", "replay", "write_policy"]
