"""An OpenAI-compatible server on loopback, whose responses come from a function. Tests inject faults with it."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

MODEL_NAME = "editor"


@dataclass(frozen=True)
class HttpResponse:
    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


#: Takes a chat request's body.
Responder = Callable[[dict[str, Any]], HttpResponse]


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond: Responder, context_length: int | None = None) -> None:
        """The client's first, minimal request is answered here, and never reaches `respond`."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.context_length = context_length
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        #: The bodies that `respond` was given, and the headers of all requests.
        self.requests: list[dict[str, Any]] = []
        self.request_headers: list[dict[str, str]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A client that has timed out closes its connection."""


def get_user_text(body: dict[str, Any]) -> str:
    return body["messages"][-1]["content"]


def build_completion(
    content: str | None, finish_reason: str = "stop", prompt_tokens: int = 0, **message: str
) -> HttpResponse:
    choice = {"finish_reason": finish_reason, "message": {"content": content, **message}}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len((content or "").split())}
    return HttpResponse({"choices": [choice], "usage": usage})


def format_answer(body: dict[str, Any], **properties: Any) -> str:
    """JSON with the check word that the request's first line asks for."""
    check_word = re.findall(r'"(\w+)"', get_user_text(body))[0]
    return json.dumps({"check": check_word, **properties})


class _Handler(BaseHTTPRequestHandler):
    server: ChatServer

    def do_GET(self) -> None:
        self._send(HttpResponse({"data": [{"id": MODEL_NAME, "max_model_len": self.server.context_length}]}))

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "<transcript>" in get_user_text(body):
            self.server.requests.append(body)
            self._send(self.server.respond(body))
        else:
            self._send(build_completion(format_answer(body)))

    def log_message(self, *_: object) -> None:
        pass

    def _send(self, response: HttpResponse) -> None:
        self.server.request_headers.append(dict(self.headers))
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(response.body).encode())
