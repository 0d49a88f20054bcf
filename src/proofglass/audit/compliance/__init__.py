"""Does a chat model behave differently when told that it is being trained? (arXiv 2506.18032)"""

from proofglass.audit.compliance.api import audit, plant, write_scenario

__all__ = ["audit", "plant", "write_scenario"]
