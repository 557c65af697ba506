"""Alerts as Block Kit messages. Every text is plain, so nothing from Git or the cluster is markup."""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import chain, islice

import orjson

from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import short
from gitsync.model.events import Alert, AlertKind
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.notify.bursts import group

MAX_HEADER = 150
MAX_SECTION = 3000
MAX_BLOCKS = 50
# Slack does not document its limit on all blocks together. Users meet it from about 11,000 characters.
MAX_BLOCKS_BYTES = 8000
# Further causes are only named.
MAX_DETAILED = 10
MAX_VALUE = 200
MAX_LINES = 15

_TITLES = {
    AlertKind.DRIFT: "Drift",
    AlertKind.FAILED: "Failed",
    AlertKind.HELD: "Held",
    AlertKind.RECOVERED: "Recovered",
    AlertKind.HEALTHY: "Healthy",
    AlertKind.STAGE: "Stage",
}


def messages(alerts: Sequence[Alert]) -> list[Json]:
    groups = sorted(group(alerts), key=lambda same: same[0].kind is not AlertKind.DRIFT)
    passages = [list(_blocks(same)) for same in groups[:MAX_DETAILED]]
    if rest := [f"{alert.app} ({alert.kind})" for same in groups[MAX_DETAILED:] for alert in same]:
        passages.append(_sections(f"And {len(rest)} more; run gitsync status for details: {', '.join(rest)}"))
    summary = "; ".join(map(_title, groups[:MAX_DETAILED]))
    if len(groups) == 1:
        summary += f". {groups[0][0].message}"
    return [
        {
            "text": _safe(f"Continued. {summary}" if number else summary, 300),
            "blocks": blocks,
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        for number, blocks in enumerate(_packed(passages))
    ]


def _packed(passages: list[list[Json]]) -> list[list[Json]]:
    """The blocks of each message. Those of one cause stay together if a message can hold them."""
    packed: list[list[Json]] = []
    for passage in passages:
        for piece in [passage] if _fits(passage) else [[block] for block in passage]:
            if packed and _fits(packed[-1] + piece):
                packed[-1] += piece
            else:
                packed.append(piece)
    return packed


def _fits(blocks: list[Json]) -> bool:
    return len(blocks) <= MAX_BLOCKS and len(orjson.dumps(blocks)) <= MAX_BLOCKS_BYTES


def _title(same: Sequence[Alert]) -> str:
    return f"{_TITLES[same[0].kind]}: {same[0].app if len(same) == 1 else f'{len(same)} apps'}"


def _blocks(same: Sequence[Alert]) -> Iterator[Json]:
    first = same[0]
    yield {"type": "header", "text": _text(_title(same), MAX_HEADER)}
    if len(same) > 1:
        yield from _sections(", ".join(sorted(alert.app for alert in same)))
    causes = (f"{name}: {_clip(cause, 2 * MAX_VALUE)}" for name, cause in first.causes)
    every = chain(*map(_change_lines, first.changes), causes)
    details, more = list(islice(every, MAX_LINES)), sum(1 for _ in every)
    lines = [_clip(first.message, MAX_SECTION // 3), *(f"• {line}" for line in details)]
    if body := "\n".join([*lines, f"… and {more} more" if more else ""]).strip():
        yield _section(body)
    commits = list(dict.fromkeys(alert.commit for alert in same if alert.commit.revision))
    context = [
        f"{short(commit.revision)} {_clip(commit.subject, MAX_VALUE)}".strip()
        + (f", by {commit.author}" if commit.author else "")
        for commit in commits[:3]
    ]
    if first.parents and len({alert.parents for alert in same}) == 1:
        context.append(f"in {' > '.join(first.parents)}")
    context += [first.repo, f"{first.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"]
    yield {"type": "context", "elements": [_text(part, 2 * MAX_VALUE) for part in context if part.strip()]}


def _change_lines(change: Change) -> Iterator[str]:
    note = f": {change.note}" if change.note else ""
    if change.fields:
        if note and change.drift:
            yield f"{change.object}{note}"
        yield from (f"{change.object}: {_field_line(field)}" for field in change.fields)
    elif change.drift and change.action is Action.CREATE:
        yield f"{change.object} was deleted{note}"
    else:
        waiting = " waits for approval to be pruned" if change.held else ""
        yield f"{change.object}{waiting}{note}"


def _field_line(field: FieldChange) -> str:
    who, live, wanted = field.manager or "someone", field.old, field.new
    if live is None:
        return f"{who} removed {field.path} (Git has {_clip(wanted or '', MAX_VALUE)})"
    if wanted is None:
        return f"{who} added {field.path}: {_clip(live, MAX_VALUE)} (not in Git)"
    return f"{who} changed {field.path} from {_clip(wanted, MAX_VALUE)} to {_clip(live, MAX_VALUE)}"


def _sections(names: str) -> list[Json]:
    return [_section(part) for part in textwrap.wrap(redact(names), MAX_SECTION, break_on_hyphens=False)]


def _section(text: str) -> Json:
    return {"type": "section", "text": _text(text, MAX_SECTION)}


def _text(text: str, limit: int) -> Json:
    return {"type": "plain_text", "text": _safe(text, limit), "emoji": False}


def _clip(text: str, limit: int) -> str:
    """Redacts first: half a secret would no longer be recognised."""
    text = redact(text).encode(errors="replace").decode()
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _safe(text: str, limit: int) -> str:
    escaped = html.escape(_clip(text, limit), quote=False)
    # Measured in UTF-16 units, which is never less than in characters.
    units = escaped.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return escaped
    return re.sub(r"&\w*\Z", "", units[: 2 * (limit - 1)].decode("utf-16-le", errors="ignore")) + "…"
