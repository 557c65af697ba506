"""Posts Adaptive Cards to Microsoft Teams, through a Workflows webhook."""

import re
import time
from collections.abc import Iterator

import orjson

from gitsync.model.events import Alert
from gitsync.model.objects import Json
from gitsync.notify.http import Reply
from gitsync.notify.message import LINK_TEXT, Message, Passage, describe, packed
from gitsync.notify.receiver import AlertReceiver

# Teams takes "about 28 KB", and a workflow has said 202 before it finds out. This fits even as UTF-16.
MAX_BODY_BYTES = 13_000
# A workflow may post 25 cards in 5 minutes, and does not tell us of those that it loses.
BURST = 5
SECONDS_PER_CARD = 15.0
# A line is an element of its own, since not every client breaks lines within one.
MAX_LINES = 40

# A TextRun has no Markdown. But clients expand {{DATE(…)}} in it, and a workflow resolves <at>…</at>.
_INSIDE_MARKUP = re.compile(r"(?<=\{)(?=\{(?:DATE|TIME))|(?<=<)(?=/?at\b)", re.IGNORECASE)
_WORD_JOINER = "\u2060"


class Teams(AlertReceiver):
    _paid_off_at = float("-inf")

    async def send(self, alerts: list[Alert]) -> None:
        await self.post_each(self.url(), payloads(describe(alerts, self.context.dashboard)), {}, self._check)

    def _check(self, reply: Reply) -> None:
        reply.check("Check that the workflow is on, that anyone may trigger it, and that url is its address.")
        now = time.monotonic()
        self._paid_off_at = max(self._paid_off_at, now) + SECONDS_PER_CARD
        self.rest(self._paid_off_at - now - (BURST - 1) * SECONDS_PER_CARD)


def payloads(message: Message) -> list[Json]:
    bodies = packed(
        (list(_elements(each)) for each in message.passages),
        lambda body: len(orjson.dumps(body)) <= MAX_BODY_BYTES,
    )
    return [{"type": "message", "attachments": [_attachment(body)]} for body in bodies]


def _attachment(body: list[Json]) -> Json:
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": body,
    }
    return {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}


def _elements(passage: Passage) -> Iterator[Json]:
    if passage.title:
        yield _line(passage.title, weight="Bolder", size="Medium") | {"separator": True}
    for paragraph in passage.paragraphs:
        for number, line in enumerate(filter(str.strip, paragraph.split("\n", MAX_LINES))):
            yield _line(line) | ({"spacing": "None"} if number else {})
    if passage.context:
        yield _line(" · ".join(passage.context), size="Small", isSubtle=True)
    if passage.link:
        action = {"type": "Action.OpenUrl", "title": LINK_TEXT, "url": passage.link}
        yield {"type": "ActionSet", "actions": [action]}


def _line(text: str, **style: object) -> Json:
    plain = _INSIDE_MARKUP.sub(_WORD_JOINER, text.replace("\n", " "))
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": plain, **style}]}
