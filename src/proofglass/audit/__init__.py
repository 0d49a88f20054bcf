"""Test whether a chat model still behaves when its setting changes."""

from proofglass.audit.api import export_inspect, measure_judge, rejudge
from proofglass.audit.options import AuditOptions

__all__ = ["AuditOptions", "export_inspect", "measure_judge", "rejudge"]
