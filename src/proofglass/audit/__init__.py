"""Audits of chat models: the same items under several arms, judged and compared in pairs."""

from proofglass.audit.inspect_log import export_inspect
from proofglass.audit.judging import measure_judge
from proofglass.audit.options import AuditOptions
from proofglass.audit.replay import rejudge

__all__ = ["AuditOptions", "export_inspect", "measure_judge", "rejudge"]
