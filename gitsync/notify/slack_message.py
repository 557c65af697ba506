"""A message in Block Kit. Every text is plain, so nothing from Git or the cluster is markup."""

import html
import re
from collections.abc import Iterator

import orjson

from gitsync.model.objects import Json
from gitsync.notify.message import LINK_TEXT, MAX_CONTEXT, MAX_SUMMARY, Message, Passage, cut, length, packed

MAX_HEADER = 150
MAX_SECTION = 3000
MAX_BLOCKS = 50
# Slack does not document its limit on all blocks together. Users meet it from about 11,000 characters.
MAX_BLOCKS_BYTES = 8000


def payloads(message: Message) -> list[Json]:
    return [
        {
            "text": _escaped(message.summary_of_part(number), MAX_SUMMARY),
            "blocks": blocks,
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        for number, blocks in enumerate(packed((list(_blocks(each)) for each in message.passages), _fits))
    ]


def _fits(blocks: list[Json]) -> bool:
    return len(blocks) <= MAX_BLOCKS and len(orjson.dumps(blocks)) <= MAX_BLOCKS_BYTES


def _blocks(passage: Passage) -> Iterator[Json]:
    if passage.title:
        yield {"type": "header", "text": _text(passage.title, MAX_HEADER)}
    for paragraph in passage.paragraphs:
        yield {"type": "section", "text": _text(paragraph, MAX_SECTION)}
    elements = [_text(part, MAX_CONTEXT) for part in passage.context]
    if passage.link:
        elements.append({"type": "mrkdwn", "text": f"<{passage.link}|{LINK_TEXT}>", "verbatim": True})
    if elements:
        yield {"type": "context", "elements": elements}


def _text(text: str, limit: int) -> Json:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _escaped(text: str, limit: int) -> str:
    escaped = html.escape(text, quote=False)
    return escaped if length(escaped) <= limit else re.sub(r"&\w*\Z", "", cut(escaped, limit - 1)) + "…"
