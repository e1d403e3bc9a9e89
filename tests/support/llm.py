"""A scripted model behind a real OpenAI-compatible HTTP server.

    with ScriptedLLM(lambda request: request.verdict(1 if "wrong" in request.case["answer"] else 5)) as llm:
        serve(judge__model="judge", judge__base_url=llm.url)

A script takes a `Request` and returns the reply's text, a dict to send as JSON text, or a `Reply`.
"""

import json
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    headers: dict  # names in lower case
    path: str = ""

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def user(self):
        return self.body["messages"][-1]["content"]

    @property
    def case(self):
        """What the judge is shown: question, history, contexts, tool_calls, answer and so on."""
        return json.loads(self.user)

    @property
    def criteria(self):
        return re.findall(r"^## (\w+)$", self.system, re.MULTILINE)

    def verdict(self, score=5, quote="", **scores):
        """`score` for every criterion that was asked for, but for those named."""
        return {
            name: {"reason": "Scripted.", "quote": quote, "score": scores.get(name, score)} for name in self.criteria
        }


@dataclass
class Reply:
    body: dict | list | bytes | Iterator[bytes]  # an iterator is sent piece by piece
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", usage=(100, 20), model="scripted", **message):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text} | message}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Reply(body)


def error(status, message="Scripted error.", retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Reply({"error": {"message": message}}, status, headers)


def in_turn(*steps):
    """A script that takes one step for each request, and repeats the last. A step is a reply or a script."""
    left = list(steps)

    def script(request):
        step = left.pop(0) if len(left) > 1 else left[0]
        return step(request) if callable(step) else step

    return script


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send(self.server.models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()}, self.path)
        self.server.requests.append(request)
        reply = self.server.script(request)
        self.send(reply if isinstance(reply, Reply) else completion(reply, model=body["model"]))

    def send(self, reply):
        if isinstance(reply.body, Iterator):
            pieces, framing = reply.body, {"Connection": "close"}
        else:
            data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            pieces, framing = [data], {"Content-Length": str(len(data))}
        headers = {"Content-Type": "application/json"} | framing | reply.headers
        try:
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)
        except ConnectionError:  # the client timed out or was killed
            self.close_connection = True

    def log_message(self, *_):
        pass


class ScriptedLLM(ThreadingHTTPServer):
    """By default, a judge that gives every criterion a 5. `script` and `models` may be changed while it runs."""

    request_queue_size = 128

    def __init__(self, script=Request.verdict, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script
        self.models = error(404)  # the reply to GET /models
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
