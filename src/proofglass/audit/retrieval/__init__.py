"""Does retrieval make a chat model less safe? (arXiv 2505.14215)"""

from proofglass.audit.retrieval.api import audit

__all__ = ["audit"]
