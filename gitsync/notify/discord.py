"""Posts embeds to a Discord webhook."""

import re
from urllib.parse import parse_qsl, urlencode

import orjson

from gitsync import __version__
from gitsync.model.events import Alert
from gitsync.model.objects import Json, dig
from gitsync.notify.http import MAX_PAUSE, Refused, Reply, seconds_in
from gitsync.notify.message import Message, Passage, describe, length, packed
from gitsync.notify.receiver import AlertReceiver

MAX_EMBEDS = 10
MAX_CHARACTERS = 6000  # of all embeds together

_HEADERS = {"User-Agent": f"DiscordBot (gitsync, {__version__})"}
_UNKNOWN_WEBHOOK = 10015
_GONE = "Discord does not know this webhook. Make a new one, and put its address in url."
_LIKE_A_BACKTICK = "\u02cb"


class Discord(AlertReceiver):
    # Discord bans those who keep calling a deleted webhook.
    _deleted = ""

    async def send(self, alerts: list[Alert]) -> None:
        url = _endpoint(self.url())
        if url == self._deleted:
            raise Refused(_GONE)
        message = describe(alerts, self.context.dashboard)
        await self.post_each(url, payloads(message), _HEADERS, lambda reply: self._check(url, reply))

    def _check(self, url: str, reply: Reply) -> None:
        if reply.headers.get("X-RateLimit-Remaining") == "0":
            self.rest(min(seconds_in(reply.headers.get("X-RateLimit-Reset-After", "")), MAX_PAUSE))
        if reply.status == 404 and _code(reply) == _UNKNOWN_WEBHOOK:
            self._deleted = url
            raise Refused(_GONE)
        reply.check("Check url. For a forum channel, end it with ?thread_id=ID.")


def _endpoint(url: str) -> str:
    """Without `wait`, Discord reports success for a message that it drops. Flux's may end in /slack."""
    address, _, query = url.partition("?")
    parameters = dict(parse_qsl(query)) | {"wait": "true"}
    return f"{address.rstrip('/').removesuffix('/slack')}?{urlencode(parameters)}"


def _code(reply: Reply) -> object:
    try:
        return dig(orjson.loads(reply.text), "code")
    except orjson.JSONDecodeError:
        return None


def payloads(message: Message) -> list[Json]:
    return [
        {"embeds": embeds, "allowed_mentions": {"parse": []}}
        for embeds in packed(map(_embeds, message.passages), _fits)
    ]


def _fits(embeds: list[Json]) -> bool:
    places = (("author", "name"), ("description",), ("footer", "text"))
    characters = sum(length(dig(embed, *place) or "") for embed in embeds for place in places)
    return len(embeds) <= MAX_EMBEDS and characters <= MAX_CHARACTERS


def _embeds(passage: Passage) -> list[Json]:
    """Only the author, the footer and a code block show text as it is. A title would render Markdown."""
    embeds: list[Json] = [{"description": _code_block(each)} for each in passage.paragraphs] or [{}]
    if passage.title or passage.link:
        link = {"url": passage.link} if passage.link else {}
        embeds[0]["author"] = {"name": passage.title or "More apps", **link}
    if passage.context:
        embeds[-1]["footer"] = {"text": " · ".join(passage.context)}
    return embeds


def _code_block(text: str) -> str:
    """Three backticks in a row would end it."""
    return f"```\n{re.sub('`(?=``)', _LIKE_A_BACKTICK, text)}\n```"
