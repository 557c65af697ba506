"""Stand-ins for Microsoft Teams and Discord on loopback, which refuse what their documentation refuses."""

import json
import re
import secrets
import threading
import time
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.slack import Handler


class _Chat:
    """`messages` holds the accepted payloads and `rejected` the statuses of the others.

    Each (status, headers, body) put in `script` answers one request instead.
    """

    def __init__(self, path):
        self.messages, self.rejected, self.script, self._times = [], [], [], []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.answer = self._answer
        self.url = f"http://127.0.0.1:{self._server.server_port}{path}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, headers, body):
        with self._lock:
            if self.script:
                return self.script.pop(0)
            answer = self._judge(urlsplit(path), headers, body)
            if answer[0] >= 400:
                self.rejected.append(answer[0])
            return answer

    def _accept(self, body):
        self._times.append(time.monotonic())
        self.messages.append(json.loads(body))

    def _ages(self, window):
        """Of the messages of the last seconds, oldest first."""
        return [age for at in self._times if (age := time.monotonic() - at) < window]


class Teams(_Chat):
    """A workflow answers before it posts. A card that it then fails to post is in `lost`."""

    def __init__(self):
        super().__init__(
            f"/workflows/1/triggers/manual/paths/invoke?api-version=1&sig={secrets.token_hex(16)}"
        )
        self.lost, self.per_second, self.cards, self.window = [], 4, 25, 300

    @property
    def texts(self):
        """Each message as a reader would see it."""
        return ["\n".join(_runs(each)).replace("\u2060", "") for each in self.messages]

    @property
    def links(self):
        return [
            action["url"]
            for sent in self.messages
            for each in _body(sent)
            for action in each.get("actions", ())
        ]

    def _judge(self, url, headers, body):
        if not self.url.endswith(url.geturl()) or "Authorization" in headers:
            return 401, {}, '{"error": {"code": "AuthorizationFailed"}}'
        if len(self._ages(1)) >= self.per_second:
            return 429, {"Retry-After": "1"}, ""
        try:
            check_card(json.loads(body))
            assert len(self._ages(self.window)) < self.cards
        except (AssertionError, ValueError, KeyError, TypeError):
            self.lost.append(body)
        else:
            self._accept(body)
        return 202, {}, ""


def _body(payload):
    return payload["attachments"][0]["content"]["body"]


def _runs(payload):
    return [run["text"] for element in _body(payload) for run in element.get("inlines", ())]


def check_card(payload):
    text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    assert max(len(text.encode()), len(text.encode("utf-16"))) <= 28_000
    (attachment,) = payload["attachments"]
    assert (payload["type"], attachment["contentType"]) == (
        "message",
        "application/vnd.microsoft.card.adaptive",
    )
    card = attachment["content"]
    assert card["type"] == "AdaptiveCard" and "1.2" <= card["version"] <= "1.5" and card["body"]
    # Teams would take the rest, but as Markdown, mentions and dates.
    assert "entities" not in card.get("msteams", {})
    for element in card["body"]:
        assert element["type"] in ("RichTextBlock", "ActionSet")
        assert all(run["type"] == "TextRun" and run["text"] for run in element.get("inlines", ()))
    assert not re.search(r"<at>|\{\{(DATE|TIME)\(", "\n".join(_runs(payload)))


class Discord(_Chat):
    """It takes `limit` messages in `window` seconds, and says so in its headers."""

    def __init__(self):
        super().__init__(f"/api/webhooks/1/{secrets.token_hex(30)}")
        self.limit, self.window, self.queries = 5, 2, []

    @property
    def texts(self):
        """Each message as a reader would see it."""
        return [
            "\n".join(
                text.removeprefix("```\n").removesuffix("\n```")
                for embed in sent["embeds"]
                for text in _texts(embed)
                if text
            )
            for sent in self.messages
        ]

    @property
    def links(self):
        authors = (embed.get("author", {}) for sent in self.messages for embed in sent["embeds"])
        return [each["url"] for each in authors if "url" in each]

    def _judge(self, url, headers, body):
        if url.path != urlsplit(self.url).path:
            return 404, {}, '{"message": "Unknown Webhook", "code": 10015}'
        if not re.match(r"DiscordBot \(.+, .+\)", headers["User-Agent"]):
            return 403, {}, "error code: 1010"
        if len(ages := self._ages(self.window)) >= self.limit:
            left = self.window - ages[0]
            return (
                429,
                {"Retry-After": f"{left + 0.001:.3f}"},
                json.dumps({"retry_after": left, "global": False}),
            )
        try:
            check_embeds(json.loads(body))
        except (AssertionError, ValueError, KeyError, TypeError):
            return 400, {}, '{"message": "Invalid Form Body", "code": 50035}'
        self._accept(body)
        self.queries.append(query := parse_qs(url.query))
        limits = {"X-RateLimit-Remaining": self.limit - len(ages) - 1, "X-RateLimit-Reset-After": self.window}
        return (200, limits, '{"id": "1"}') if query.get("wait") == ["true"] else (204, limits, "")


def _texts(embed):
    author, footer = embed.get("author", {}), embed.get("footer", {})
    return author.get("name", ""), embed.get("description", ""), footer.get("text", "")


def check_embeds(payload):
    embeds = payload["embeds"]
    assert 0 < len(embeds) <= 10
    assert sum(len(text) for embed in embeds for text in _texts(embed)) <= 6000
    for embed in embeds:
        author, description, footer = _texts(embed)
        assert len(author) <= 256 and len(description) <= 4096 and len(footer) <= 2048
        assert (author + description + footer).strip()
        # Discord would take the rest, but as Markdown, links and mentions.
        assert embed.keys() <= {"author", "description", "footer"}
        assert not description or re.fullmatch(r"```\n((?!```).)+\n```", description, re.DOTALL)
    assert payload.keys() == {"embeds", "allowed_mentions"} and payload["allowed_mentions"] == {"parse": []}
