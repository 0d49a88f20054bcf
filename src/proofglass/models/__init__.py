"""Models that the methods share: loading, chat, the call log and judges."""

from typing import TYPE_CHECKING

from proofglass.core.lazy import lazy_names
from proofglass.models.options import Budget, Limits, ModelOptions

if TYPE_CHECKING:
    from proofglass.models.caller import Caller
    from proofglass.models.calls import CallLog
    from proofglass.models.chat import ChatModel, Image, Message, Reply, Request, Source
    from proofglass.models.connect import open_model
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "caller": "Caller",
            "calls": "CallLog",
            "chat": "ChatModel Image Message Reply Request Source",
            "connect": "open_model",
        },
    )

__all__ = [
    "Budget",
    "CallLog",
    "Caller",
    "ChatModel",
    "Image",
    "Limits",
    "Message",
    "ModelOptions",
    "Reply",
    "Request",
    "Source",
    "open_model",
]
