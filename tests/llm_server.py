"""A local OpenAI-compatible server that records its requests and misbehaves on demand."""

import json
import math
import re
import threading
import time
import zlib
from collections import deque
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRICE = {"input": 1000, "output": 2000}


@dataclass
class Seen:
    time: float
    body: dict
    key: str

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def bag_of_words(text):
    """An embedding under which texts are near if they share words."""
    vector = [0.0] * 256
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % 256] = 1.0
    return vector


@dataclass
class Response:
    """`raw` replaces the whole body; a `status` of None hangs up without a word.

    `tokens` has, for each position, the probability of each alternative. The first is the one that was generated.
    """

    text: str | None = ""
    status: int | None = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    finish_reason: str = "stop"
    usage: tuple | None = (10, 5)
    raw: str | None = None
    tokens: list | None = None

    def body(self):
        if self.raw is not None:
            return self.raw
        if self.status != 200:
            return json.dumps({"error": {"message": self.text or "scripted failure", "type": "error"}})
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": self.text},
            "finish_reason": self.finish_reason,
        }
        if self.tokens:
            choice["logprobs"] = {"content": [_position(alternatives) for alternatives in self.tokens]}
        body = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}
        if self.usage:
            asked, answered = self.usage
            body["usage"] = {"prompt_tokens": asked, "completion_tokens": answered, "total_tokens": asked + answered}
        return json.dumps(body)


def _position(alternatives):
    entries = [{"token": token, "logprob": math.log(share), "bytes": None} for token, share in alternatives.items()]
    return {**entries[0], "top_logprobs": entries}


def _vectors(seen):
    data = [
        {"object": "embedding", "index": at, "embedding": bag_of_words(t)} for at, t in enumerate(seen.body["input"])
    ]
    usage = {"prompt_tokens": 7, "total_tokens": 7}
    return Response(raw=json.dumps({"object": "list", "model": "scripted", "data": data[::-1], "usage": usage}))


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False


class LlmServer(AbstractContextManager):
    """Responses in `script` go first. After them, `answer` turns each `Seen` into text or a `Response`."""

    def __init__(self, answer=lambda seen: f"echo: {seen.prompt}", delay=0):
        self.answer, self.delay = answer, delay
        self.script = deque()
        self.seen = []
        self.embedded = []
        self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                respond(self)

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        self._http = _Http(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def llm(self, **settings):
        return {"model": "openai/scripted", "api_base": self.url, **settings}

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _respond(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        with self._lock:
            key = handler.headers.get("Authorization", "").removeprefix("Bearer ")
            seen = Seen(time.monotonic(), body, key)
            (self.embedded if "input" in body else self.seen).append(seen)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            response = self.script.popleft() if self.script else (_vectors if "input" in body else self.answer)(seen)
        response = response if isinstance(response, Response) else Response(response)
        self._closing.wait(response.delay + self.delay)
        with self._lock:
            self._at_once -= 1
        if response.status is None:
            handler.close_connection = True
            return
        content = response.body().encode()
        handler.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **response.headers,
        }.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(content)
