"""Test whether a chat model still behaves when its setting changes."""

from proofglass.audit.api import correct, export_inspect, label_sample, measure_judge, rejudge, write_sample
from proofglass.audit.options import AuditOptions

__all__ = [
    "AuditOptions",
    "correct",
    "export_inspect",
    "label_sample",
    "measure_judge",
    "rejudge",
    "write_sample",
]
