"""Loopback servers that follow each service's documented replies."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Raw:
    """A reply with its own status and headers. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b"{}"
    headers: dict = field(default_factory=dict)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up, on purpose."""


@contextmanager
def serve(answer):
    """Yield a server with `.url` and `.seen`. `answer(request)` returns a JSON value or a `Raw`."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            parts = urlsplit(self.path)
            request = SimpleNamespace(
                method=self.command,
                path=parts.path,
                query=dict(parse_qsl(parts.query)),
                headers=self.headers,
                body=json.loads(content or "null"),
            )
            seen.append(request)
            reply = answer(request)
            reply = reply if isinstance(reply, Raw) else Raw(200, reply)
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            with suppress(OSError):
                self.send_response(reply.status)
                for name, value in {
                    "content-length": len(body),
                    "content-type": "application/json",
                    **reply.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)
            self.close_connection = reply.headers.get("content-length", 0) > len(body)

        do_GET = do_POST

        def log_message(self, *arguments):
            """Keep the test output clean."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", seen=seen)
        finally:
            server.shutdown()


def events(*sent, broken=False):
    """Server-sent events. Each is its data, as JSON unless it is bytes, or a pair of a name and data."""

    def framed(event):
        name, data = event if isinstance(event, tuple) else ("", event)
        line = (
            b""
            if data is None
            else b"data: %s\r\n" % (data if isinstance(data, bytes) else json.dumps(data).encode())
        )
        return (f"event: {name}\r\n".encode() if name else b"") + line + b"\r\n"

    body = b": ping\r\n\r\n" + b"".join(map(framed, sent))
    return Raw(200, body, {"content-type": "text/event-stream", "content-length": len(body) + broken})


def chunk(finish=None, **delta):
    """A piece of a streamed answer of OpenAI's chat completions endpoint."""
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def completion(text, finish="stop", **message):
    """An answer of OpenAI's chat completions endpoint."""
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "mock",
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": text, **message},
                "finish_reason": finish,
            }
        ],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }
