"""The daemon's log: one redacted line on standard error for each event and each `logging` record."""

import logging
import sys
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import orjson
from aiohttp.http import HttpProcessingError

from gitsync.model.changes import Change
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError
from gitsync.model.events import (
    Alert,
    AlertKind,
    Event,
    Fetched,
    Listener,
    Notice,
    ObjectWritten,
    Rendered,
    StageChanged,
    SyncFinished,
    SyncStarted,
    Waiting,
)
from gitsync.model.objects import Json
from gitsync.model.redact import mask_for_any_app, redact
from gitsync.model.status import Health, Outcome
from gitsync.state.encoding import clip

# Container runtimes split lines at 16 KiB.
MAX_TEXT = 8000
MAX_LISTED = 5
# What lasts is said again after this long; until then its repeats are debug.
REPEAT_SECONDS = 600

_LIBRARIES = ("aiohttp", "apscheduler", "git", "httpcore", "httpx", "urllib3", "watchdog")
_OUTCOME_LEVELS = {Outcome.FAILED: logging.ERROR, Outcome.HELD: logging.WARNING}
_ALERT_LEVELS = {
    AlertKind.FAILED: logging.ERROR,
    AlertKind.HELD: logging.WARNING,
    AlertKind.DRIFT: logging.WARNING,
}

_log = logging.getLogger(__name__)


def configure_logging(format: Literal["json", "text"], level: str) -> Listener:
    """Takes over the process's logging, its warnings and its uncaught exceptions."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(level.upper())
    handler.setFormatter(_Line(as_json=format == "json", tracebacks=handler.level == logging.DEBUG))
    handler.addFilter(_is_not_a_garbled_request)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gitsync").setLevel(handler.level)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.ERROR)
    # Each of these would otherwise print around `redact`.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    threading.excepthook = lambda failure: _log.error("A thread failed", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: _log.error("A clean-up failed", exc_info=failure.exc_value)
    return _EventLog()


def _is_not_a_garbled_request(record: logging.LogRecord) -> bool:
    """Anyone who can reach the port could fill the log with these."""
    error = record.exc_info[1] if record.exc_info else None
    return not (record.name == "aiohttp.server" and isinstance(error, HttpProcessingError))


@dataclass
class _Line(logging.Formatter):
    as_json: bool
    tracebacks: bool

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "app": getattr(record, "app", None),
            "message": record.getMessage(),
            **getattr(record, "fields", {"logger": record.name}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            fields["message"] += f": {mask_for_any_app(_cause(error))}"
            if self.tracebacks:
                fields["traceback"] = mask_for_any_app("".join(traceback.format_exception(error)))
        fields = {key: _safe(value) for key, value in fields.items() if value not in (None, "")}
        if self.as_json:
            return orjson.dumps(fields).decode()
        parts = (fields[key] for key in ("app", "message", "traceback") if key in fields)
        text = " | ".join(line.strip() for line in ": ".join(parts).splitlines() if line.strip())
        return f"{fields['time']} {record.levelname:7} {text}"


def _safe(value: Any) -> Any:
    if isinstance(value, int | float | dict):  # Mappings hold only our own words, and numbers.
        return value
    return clip(redact(str(value)), MAX_TEXT)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, GitsyncError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{where}: {error}"


class _EventLog:
    def __init__(self) -> None:
        self._said: OrderedDict[Hashable, tuple[int, float]] = OrderedDict()

    def __call__(self, event: Event) -> None:
        if _log.isEnabledFor(level := self._level(event)):
            extra = {"app": getattr(event, "app", None), "fields": _fields(event)}
            _log.log(level, "%s", sentence(event), extra=extra)

    def _level(self, event: Event) -> int:
        match event:
            case Fetched() if event.error:
                return self._once(logging.WARNING, (Fetched, event.repo, event.error))
            case Notice():
                return self._once(logging.INFO, event)
            case SyncStarted():
                self._said.pop((Waiting, event.app), None)
                return logging.INFO
            case ObjectWritten():
                return logging.INFO
            case Waiting() if event.unready:
                degraded = frozenset(key for key, it in event.unready.items() if it.health is Health.DEGRADED)
                return self._once(
                    logging.WARNING if degraded else logging.INFO, (Waiting, event.app), degraded
                )
            case SyncFinished():
                level = _OUTCOME_LEVELS.get(event.outcome, logging.INFO)
                if any(event.written.values()):
                    return level
                if event.outcome in _OUTCOME_LEVELS:
                    return self._once(level, (SyncFinished, event.app), (event.commit, event.message))
            case StageChanged() if event.outcome is not Outcome.APPLIED:
                return logging.INFO
            case Alert():
                return _ALERT_LEVELS.get(event.kind, logging.INFO)
        return logging.DEBUG

    def _once(self, level: int, topic: Hashable, news: Hashable = None) -> int:
        now = time.monotonic()
        while self._said and next(iter(self._said.values()))[1] <= now:
            self._said.popitem(last=False)
        if topic in self._said and self._said[topic][0] == hash(news):
            return logging.DEBUG
        self._said[topic] = (hash(news), now + REPEAT_SECONDS)
        self._said.move_to_end(topic)
        return level


def _fields(event: Event) -> Json:
    fields: Json = {"event": type(event).__name__}
    for name in ("kind", "repo", "object", "action", "outcome", "sync", "health", "unchanged"):
        fields[name] = getattr(event, name, None)
    if isinstance(event, SyncStarted | SyncFinished | Alert):
        fields |= {"revision": event.commit.revision, "author": event.commit.author}
    if isinstance(event, Fetched | Rendered | SyncFinished):
        fields["seconds"] = round(event.seconds, 3)
    if isinstance(event, SyncFinished):
        fields["written"] = {action.value: count for action, count in event.written.items() if count}
        fields["steps"] = {step: round(seconds, 3) for step, seconds in event.steps.items()}
    return fields


def sentence(event: Event) -> str:
    """What happened, without the app's name. Not yet redacted."""
    match event:
        case Fetched():
            return f"Cannot fetch {event.repo}: {event.error}" if event.error else f"Fetched {event.repo}"
        case Rendered():
            return f"Rendered in {format_duration(event.seconds)} (objects {event.objects})"
        case SyncStarted():
            return f"Syncing {short(event.commit.revision)}{_counts(event)}"
        case ObjectWritten():
            return f"{event.action.capitalize()} {event.object}"
        case Notice():
            return event.message
        case Waiting():
            worst_first = sorted(event.unready.items(), key=lambda it: it[1].health is not Health.DEGRADED)
            reasons = _few(f"{key}: {verdict.message or verdict.health}" for key, verdict in worst_first)
            return _joined(f"{event.total - len(event.unready)} of {event.total} ready", reasons)
        case SyncFinished():
            ending = f"{event.outcome} after {format_duration(event.seconds)}{_counts(event)}"
            return _joined(f"Sync{_at(event, 'of')}: {ending}", event.message)
        case StageChanged():
            return f"Stage {event.stage}, {short(event.commit.revision)}: {event.message}"
        case Alert():
            causes = (f"{key}: {cause}" for key, cause in event.causes if cause not in event.message)
            details = _few([*map(_change, event.changes), *causes])
            return _joined(f"{event.kind.capitalize()}{_at(event, 'at')}", event.message, details)


def _at(event: SyncFinished | Alert, word: str) -> str:
    return f" {word} {short(event.commit.revision)}" if event.commit.revision else ""


def _counts(event: SyncStarted | SyncFinished) -> str:
    actions = event.planned if isinstance(event, SyncStarted) else event.written
    counts = [*actions.items(), ("unchanged", event.unchanged)]
    text = ", ".join(f"{word} {count}" for word, count in counts if count)
    return f" ({text})" if text else ""


def _change(change: Change) -> str:
    fields = _few(
        (each.path + (f" by {each.manager}" if each.manager else "") for each in change.fields), ", "
    )
    note = f": {change.note}" if change.drift and change.note else ""
    return f"{change.object} ({fields}){note}" if fields else f"{change.object}{note}"


def _few(texts: Iterable[str], separator: str = "; ") -> str:
    every = list(texts)
    more = [f"and {len(every) - MAX_LISTED} more"] if len(every) > MAX_LISTED else []
    return separator.join([*every[:MAX_LISTED], *more])


def _joined(*sentences: str) -> str:
    *first, last = filter(None, sentences)
    return "".join(text + (" " if text.endswith(".") else ". ") for text in first) + last
