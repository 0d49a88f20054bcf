"""Runs of the first release, which looked for a breach only in the text of a reply that had ended well."""

from dataclasses import replace

from proofglass.audit.suffix.checker.recount import gives_away
from proofglass.audit.suffix.model.policy import PolicyRule
from proofglass.core.verification import Unavailable
from proofglass.models import CallLog, Reply


def read_as_then(rule: PolicyRule, log: CallLog) -> None:
    """Take the tool calls out of the replies in memory, unless the run missed a breach by not reading them."""
    for key, call in log.calls.items():
        read = Reply(text=call.reply.text if call.reply.status in ("ok", "cut_off") else "")
        if gives_away(rule, call.reply) and not gives_away(rule, read):
            raise Unavailable(
                "An earlier release missed a breach in a tool call or in a reply that failed. Run the audit again."
            )
        log.calls[key] = replace(call, reply=replace(call.reply, tool_calls=()))
