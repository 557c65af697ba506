"""Alerts as one Block Kit message. Every text is plain, so nothing from Git or the cluster is markup."""

import html
import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import chain, islice

from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import short
from gitsync.model.events import Alert, AlertKind
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.notify.bursts import group

MAX_HEADER = 150
MAX_SECTION = 3000
# Each takes up to four of Slack's 50 blocks.
MAX_DETAILED = 10
# Past this many characters, further causes are only named.
DETAIL_BUDGET = 8000
MAX_VALUE = 200
MAX_LINES = 15

_TITLES = {
    AlertKind.DRIFT: "Drift",
    AlertKind.FAILED: "Failed",
    AlertKind.HELD: "Held",
    AlertKind.RECOVERED: "Recovered",
    AlertKind.HEALTHY: "Healthy",
}


def message(alerts: Sequence[Alert]) -> Json:
    groups = sorted(group(alerts), key=lambda same: same[0].kind is not AlertKind.DRIFT)
    blocks: list[Json] = []
    shown = 0
    while shown < min(len(groups), MAX_DETAILED) and len(str(blocks)) < DETAIL_BUDGET:
        blocks += _blocks(groups[shown])
        shown += 1
    if rest := [f"{alert.app} ({alert.kind})" for same in groups[shown:] for alert in same]:
        blocks.append(_section(f"And {len(rest)} more; run gitsync status for details: {', '.join(rest)}"))
    summary = f"{_title(groups[0])}. {groups[0][0].message}"
    return {
        "text": _safe(summary if len(groups) == 1 else "; ".join(map(_title, groups[:MAX_DETAILED])), 300),
        "blocks": blocks,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _title(same: Sequence[Alert]) -> str:
    return f"{_TITLES[same[0].kind]}: {same[0].app if len(same) == 1 else f'{len(same)} apps'}"


def _blocks(same: Sequence[Alert]) -> Iterator[Json]:
    first = same[0]
    yield {"type": "header", "text": _text(_title(same), MAX_HEADER)}
    if len(same) > 1:
        yield _section(", ".join(sorted(alert.app for alert in same)))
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
