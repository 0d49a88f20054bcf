"""Stand-ins that answer as each framework of docs/applications.md documents it. Each says how many turns it knows."""

from collections import Counter
from uuid import uuid4

from tests.models.servers import events

PASSAGE = "We open at nine."
_turns = Counter()


def _words(turn):
    return ["Turn ", str(turn), ": at nine."]


def _remembered(session):
    _turns[session] += 1
    return _words(_turns[session])


def dify(request):
    assert request.body["user"] and request.body["inputs"] == {}
    id = request.body.get("conversation_id") or str(uuid4())
    cited = {"position": 1, "dataset_id": "d", "document_name": "hours.md", "score": 0.9, "content": PASSAGE}
    return events(
        {"event": "workflow_started", "conversation_id": id, "data": {"error": None}},
        ("ping", None),
        *({"event": "message", "conversation_id": id, "answer": word} for word in _remembered(id)),
        {"event": "message_end", "conversation_id": id, "metadata": {"retriever_resources": [cited]}},
    )


def flowise(request):
    words = _remembered(request.body["overrideConfig"]["sessionId"])
    return events(
        {"event": "start", "data": words[0]},
        *({"event": "token", "data": word} for word in words),
        {"event": "sourceDocuments", "data": [{"pageContent": PASSAGE, "metadata": {"source": "hours.md"}}]},
        {"event": "end", "data": "[DONE]"},
    )


def langserve(request):
    history = request.body["input"]["chat_history"]
    assert {turn["type"] for turn in history} <= {"human", "ai"}
    document = {"id": None, "page_content": PASSAGE, "metadata": {"source": "hours.md"}, "type": "Document"}
    return events(
        ("metadata", {"run_id": "1"}),
        ("data", request.body["input"]),
        ("data", {"context": [document]}),
        *(("data", {"answer": word}) for word in _words(len(history) // 2 + 1)),
        ("end", None),
    )


def rasa(request):
    sender = request.body["sender"]
    return [{"recipient_id": sender, "text": "".join(_remembered(sender))}, {"image": "hours.png"}]


def vercel(request):
    asked = [turn["parts"][0]["text"] for turn in request.body["messages"] if turn["role"] == "user"]
    return events(
        {"type": "start", "messageId": "m"},
        {"type": "reasoning-delta", "id": "r", "delta": "Look it up."},
        {"type": "source-url", "sourceId": "s", "url": "hours.md"},
        *({"type": "text-delta", "id": "t", "delta": word} for word in _words(len(asked))),
        {"type": "finish", "finishReason": "stop"},
        b"[DONE]",
    )


BY_PATH = {
    "/v1/chat-messages": dify,
    "/api/v1/prediction/my-flow": flowise,
    "/shop/stream": langserve,
    "/webhooks/rest/webhook": rasa,
    "/api/chat": vercel,
}
