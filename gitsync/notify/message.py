"""What a message says, in no receiver's format. Every text is plain, masked and of bounded length."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import chain, islice

from gitsync.model.changes import Action, Change, FieldChange
from gitsync.model.commit import short
from gitsync.model.events import Alert, AlertKind
from gitsync.model.objects import Json
from gitsync.model.redact import redact
from gitsync.notify.bursts import group
from gitsync.notify.links import page_of

MAX_TITLE = 150
MAX_PARAGRAPH = 3000
MAX_CONTEXT = 400
MAX_SUMMARY = 300
# Further causes are only named.
MAX_DETAILED = 10
MAX_VALUE = 200
MAX_LINES = 15
LINK_TEXT = "Open in gitsync"


@dataclass(frozen=True)
class Passage:
    """One cause, and the apps that have it."""

    title: str = ""
    paragraphs: tuple[str, ...] = ()
    context: tuple[str, ...] = ()  # the small print: commits, parents, repository and time
    link: str = ""


@dataclass(frozen=True)
class Message:
    summary: str  # for a pop-up
    passages: tuple[Passage, ...]

    def summary_of_part(self, number: int) -> str:
        return f"Continued. {self.summary}" if number else self.summary


def describe(alerts: Sequence[Alert], dashboard: str = "") -> Message:
    groups = sorted(group(alerts), key=lambda same: same[0].kind is not AlertKind.DRIFT)
    passages = [passage_of(same, dashboard) for same in groups[:MAX_DETAILED]]
    summary = "; ".join(each.title for each in passages)
    if len(groups) == 1:
        summary += f". {groups[0][0].message}"
    if rest := [f"{alert.app} ({_words(alert.kind)})" for same in groups[MAX_DETAILED:] for alert in same]:
        names = f"And {len(rest)} more; run gitsync status for details: {', '.join(rest)}"
        passages.append(Passage(paragraphs=_wrapped(names), link=page_of(dashboard)))
    return Message(clip(summary, MAX_SUMMARY), tuple(passages))


def passage_of(same: Sequence[Alert], dashboard: str) -> Passage:
    first, apps = same[0], sorted(alert.app for alert in same)
    title = f"{_words(first.kind).capitalize()}: {first.app if len(same) == 1 else f'{len(same)} apps'}"
    names = _wrapped(", ".join(apps)) if len(same) > 1 else ()
    return Passage(
        clip(title, MAX_TITLE),
        (*names, *_clipped([_body(first)], MAX_PARAGRAPH)),
        _clipped(_context(same), MAX_CONTEXT),
        page_of(dashboard, *apps),
    )


def packed(passages: Iterable[list[Json]], fits: Callable[[list[Json]], bool]) -> list[list[Json]]:
    """The elements of each message. Those of one passage stay together if a message can hold them."""
    messages: list[list[Json]] = []
    for passage in passages:
        for piece in [passage] if fits(passage) else [[element] for element in passage]:
            if messages and fits(messages[-1] + piece):
                messages[-1] += piece
            else:
                messages.append(piece)
    return messages


def length(text: str) -> int:
    """In UTF-16 units, which is never less than in characters."""
    return len(text.encode("utf-16-le")) // 2


def cut(text: str, limit: int) -> str:
    return text.encode("utf-16-le")[: 2 * limit].decode("utf-16-le", errors="ignore")


def clip(text: str, limit: int) -> str:
    """Redacts first: half a secret would no longer be recognised."""
    text = redact(text).encode(errors="replace").decode()
    return text if length(text) <= limit else cut(text, limit - 1) + "…"


def _clipped(texts: Iterable[str], limit: int) -> tuple[str, ...]:
    return tuple(text for text in (clip(each, limit).strip() for each in texts) if text)


def _wrapped(names: str) -> tuple[str, ...]:
    return _clipped(textwrap.wrap(redact(names), MAX_PARAGRAPH, break_on_hyphens=False), MAX_PARAGRAPH)


def _words(kind: str) -> str:
    return re.sub("(?=[A-Z])", " ", kind).lower()


def _body(alert: Alert) -> str:
    causes = (f"{name}: {clip(cause, 2 * MAX_VALUE)}" for name, cause in alert.causes)
    every = chain(*map(_change_lines, alert.changes), causes)
    details, more = list(islice(every, MAX_LINES)), sum(1 for _ in every)
    lines = [clip(alert.message, MAX_PARAGRAPH // 3), *(f"• {line}" for line in details)]
    return "\n".join([*lines, f"… and {more} more" if more else ""]).strip()


def _context(same: Sequence[Alert]) -> Iterator[str]:
    first = same[0]
    for commit in list(dict.fromkeys(alert.commit for alert in same if alert.commit.revision))[:3]:
        by = f", by {commit.author}" if commit.author else ""
        yield f"{short(commit.revision)} {clip(commit.subject, MAX_VALUE)}".strip() + by
    if first.parents and len({alert.parents for alert in same}) == 1:
        yield f"in {' > '.join(first.parents)}"
    yield first.repo
    yield f"{first.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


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
    # Redacted first, as half a secret would no longer be recognised.
    field = replace(field, old=field.old and redact(field.old), new=field.new and redact(field.new))
    field = field.focused(MAX_VALUE)
    who, live, wanted = field.manager or "someone", field.old, field.new
    if live is None:
        return f"{who} removed {field.path} (Git has {clip(wanted or '', MAX_VALUE)})"
    if wanted is None:
        return f"{who} added {field.path}: {clip(live, MAX_VALUE)} (not in Git)"
    return f"{who} changed {field.path} from {clip(wanted, MAX_VALUE)} to {clip(live, MAX_VALUE)}"
