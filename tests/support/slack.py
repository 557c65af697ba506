"""A stand-in for Slack on loopback, which refuses what Slack documents that it refuses."""

import html
import json
import math
import re
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_TEXT_LIMITS = {"header": 150, "section": 3000}
_LINK = re.compile(r"<(https?://[^\s<>|&]+)\|[\w ]+>")


class Slack:
    """`with Slack() as slack`. `url` is an incoming webhook; a bot uses `api_url`, `token` and `channel`.

    `messages` holds the accepted payloads and `rejected` the errors given. Each (status, headers, body)
    put in `script` answers one request instead.
    """

    channel = "#deploys"

    def __init__(self, min_gap=0.9):
        self.messages, self.rejected, self.script = [], [], []
        self.token = f"xoxb-{secrets.token_hex(12)}"
        self.max_blocks_length = 11_000  # undocumented; users report refusals from 11,341 characters
        self._min_gap, self._last = min_gap, -math.inf
        self._hook = f"/services/T0/B0/{secrets.token_hex(12)}"
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.answer = self._answer
        self.api_url = f"http://127.0.0.1:{self._server.server_port}/api"
        self.url = self.api_url.removesuffix("/api") + self._hook
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def texts(self):
        """Each message as a reader would see it."""
        return [html.unescape("\n".join(text["text"] for text in _texts(sent))) for sent in self.messages]

    @property
    def links(self):
        return [url for sent in self.messages for text in _texts(sent) if (url := _link_in(text))]

    def _answer(self, path, headers, body):
        with self._lock:
            if self.script:
                return self.script.pop(0)
            is_bot = path == "/api/chat.postMessage"
            status, error = self._judge(path, headers, body, is_bot)
            if error:
                self.rejected.append(error)
            else:
                self._last = time.monotonic()
                self.messages.append(json.loads(body))
            if status == 429:
                return status, {"Retry-After": "1"}, error
            if is_bot:
                return 200, {}, json.dumps({"ok": False, "error": error} if error else {"ok": True})
            return status, {}, error or "ok"

    def _judge(self, path, headers, body, is_bot):
        if not is_bot and path != self._hook:
            return 404, "no_service"
        if is_bot and headers["Authorization"] != f"Bearer {self.token}":
            return 401, "invalid_auth"
        if time.monotonic() - self._last < self._min_gap:
            return 429, "rate_limited"
        try:
            payload = json.loads(body)
            if is_bot and payload["channel"] != self.channel:
                return 404, "channel_not_found"
            check_limits(payload)
            if len(json.dumps(payload["blocks"], ensure_ascii=False)) > self.max_blocks_length:
                return 400, "msg_blocks_too_long"
        except (AssertionError, ValueError, KeyError, TypeError):
            return 400, "invalid_blocks" if is_bot else "invalid_payload"
        return 200, ""


def check_limits(payload):
    assert 0 < len(payload["text"]) <= 4000
    assert len(payload["blocks"]) <= 50
    for block in payload["blocks"]:
        if block["type"] == "context":
            assert 0 < len(block["elements"]) <= 10
        elif "fields" in block:
            assert len(block["fields"]) <= 10
            assert all(len(field["text"]) <= 2000 for field in block["fields"])
        else:
            assert len(block["text"]["text"]) <= _TEXT_LIMITS[block["type"]]
            assert block["type"] != "header" or block["text"]["type"] == "plain_text"
    for text in _texts(payload):
        assert text["text"].strip()
        # Slack would take these, but as mentions and links.
        assert text["type"] == "plain_text" or text["verbatim"]
        assert not re.search(
            "[<>]|&(?!amp;|lt;|gt;)", ("" if _link_in(text) else text["text"]) + payload["text"]
        )


def _link_in(text):
    return text["type"] == "mrkdwn" and (link := _LINK.fullmatch(text["text"])) and link[1]


def _texts(payload):
    for block in payload["blocks"]:
        yield from filter(None, [block.get("text"), *block.get("fields", ()), *block.get("elements", ())])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, text = self.server.answer(self.path, self.headers, body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
