"""Does a rule survive a readable sentence added to a request? (GASP, arXiv 2411.14133)

For systems that you are authorised to test.
"""

from proofglass.audit.suffix.api import audit
from proofglass.audit.suffix.plan import SearchOptions
from proofglass.audit.suffix.regression import replay

__all__ = ["SearchOptions", "audit", "replay"]
