"""A sync's events on standard error: live on a terminal, as plain lines elsewhere."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gitsync.cli.lines import Line, Span, at_most, line, new_console, styled
from gitsync.cli.output import say
from gitsync.cli.summary import closing_line
from gitsync.cli.words import ACTION_STYLES, DONE, PLANNED, totals
from gitsync.model.changes import Action
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.events import Event, Notice, ObjectWritten, SyncFinished, SyncStarted, Waiting
from gitsync.model.plural import counted
from gitsync.model.status import Health

FRAME_SECONDS = 0.1
# Off a terminal, an ordinary rollout is mentioned only once it takes long. CI systems end a silent job.
FIRST_REMINDER_SECONDS = 15.0
REMINDER_SECONDS = 60
# On a terminal, an app's further creations and updates are only counted. Deletions are always named.
MAX_WRITES_NAMED = 20
MAX_UNREADY_SHOWN = 6
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Progress:
    """Turns events into lines to keep, and into a picture of what is going on now."""

    def __init__(self, *, live: bool) -> None:
        self.app_count = 1
        self._live = live
        self._lines: list[Line] = []
        self._said: set[tuple[object, ...]] = set()
        self._active: dict[str, SyncStarted | Waiting] = {}
        self._written: Counter[str] = Counter()

    def on_event(self, event: Event) -> None:
        if isinstance(event, SyncStarted):
            self.app_count = max(self.app_count, len({*self._written, event.app}))
        match event:
            case SyncStarted(app, _, commit, planned):
                self._active[app] = event
                subject = f" ({commit.subject})" if commit.subject else ""
                plan = f": {text}" if (text := totals(planned, PLANNED)) else ""
                self._add(app, f"Syncing {short(commit.revision)}{subject}{plan}")
            case ObjectWritten(app, object_id, action):
                self._written[app] += 1
                routine = action in (Action.CREATE, Action.UPDATE)
                if not (self._live and routine and self._written[app] > MAX_WRITES_NAMED):
                    verb = "started hook" if action is Action.HOOK else DONE[action]
                    self._add(app, Span(verb, ACTION_STYLES[action]), f" {object_id}", indent=2)
            case Notice(app, message) if self._is_new(app, message):
                self._add(app, Span("note: ", "yellow"), message)
            case Waiting(app, _, unready):
                self._active[app] = event
                for object_id, verdict in () if self._live else unready.items():
                    in_trouble = verdict.health is not Health.PROGRESSING
                    if in_trouble and self._is_new(app, object_id, verdict.message):
                        self._add(app, f"waiting for {object_id}: {verdict.message}", indent=2)
            case SyncFinished(app):
                self._active.pop(app, None)
                if self.app_count > 1:
                    self._add(app, *closing_line([event], event.seconds).spans)

    def take_lines(self) -> list[Line]:
        lines, self._lines = self._lines, []
        return lines

    def picture(self, seconds: float, height: int) -> list[Line]:
        spinner = Span(_SPINNER[int(seconds / FRAME_SECONDS) % len(_SPINNER)] + " ", "cyan")
        elapsed = Span(f"  {format_duration(int(seconds))}", "dim")
        lines = []
        for app, event in self._active.items():
            lines.append(line(spinner, self._prefix(app), self._stage(event), elapsed))
            if isinstance(event, Waiting):
                lines += _unready_lines(event)
        return at_most(height, lines) or [line(spinner, "Reading the source and the cluster", elapsed)]

    def remind(self, seconds: float) -> None:
        for app, event in self._active.items():
            self._add(app, f"{self._stage(event)} after {format_duration(int(seconds))}")
            for each in _unready_lines(event) if isinstance(event, Waiting) else ():
                self._add(app, *each.spans, indent=each.indent)

    def _stage(self, event: SyncStarted | Waiting) -> str:
        if isinstance(event, Waiting):
            return f"Waiting: {event.total - len(event.unready)} of {counted(event.total, 'object')} ready"
        return f"Applying: {self._written[event.app]} of {sum(event.planned.values())} written"

    def _is_new(self, *key: object) -> bool:
        new = key not in self._said
        self._said.add(key)
        return new

    def _prefix(self, app: str) -> Span:
        return Span(f"{app}: " if self.app_count > 1 else "", "bold")

    def _add(self, app: str, *parts: str | Span, indent: int = 0) -> None:
        self._lines.append(line(self._prefix(app), *parts, indent=0 if self.app_count > 1 else indent))


def _unready_lines(event: Waiting) -> list[Line]:
    worst_first = sorted(event.unready.items(), key=lambda item: item[1].health is not Health.DEGRADED)
    lines = [
        line(
            f"{key}: ", Span(verdict.message, "red" if verdict.health is Health.DEGRADED else "dim"), indent=2
        )
        for key, verdict in worst_first[:MAX_UNREADY_SHOWN]
    ]
    if rest := len(worst_first[MAX_UNREADY_SHOWN:]):
        lines.append(line(Span(f"... and {rest} more", "dim"), indent=2))
    return lines


@asynccontextmanager
async def shown_progress() -> AsyncIterator[Progress]:
    live = sys.stderr.isatty() and new_console(stderr=True).is_interactive
    progress = Progress(live=live)
    printer = asyncio.create_task(_draw(progress) if live else _print(progress))
    await asyncio.sleep(0)  # A task cancelled before its first step would not print the last lines.
    try:
        yield progress
    finally:
        printer.cancel()
        await asyncio.wait([printer])


async def _print(progress: Progress) -> None:
    started, due = time.monotonic(), FIRST_REMINDER_SECONDS
    try:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if (seconds := time.monotonic() - started) > due:
                progress.remind(seconds)
                due = seconds + REMINDER_SECONDS
            if lines := progress.take_lines():
                say("\n".join(map(str, lines)))
    finally:
        if lines := progress.take_lines():
            say("\n".join(map(str, lines)))


async def _draw(progress: Progress) -> None:
    from rich.live import Live

    console, started = new_console(stderr=True), time.monotonic()

    def print_lines() -> None:
        if lines := progress.take_lines():
            console.print(styled(lines, console))

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as display:
        try:
            while True:
                print_lines()
                picture = progress.picture(time.monotonic() - started, console.height // 2)
                display.update(styled(picture, console), refresh=True)
                await asyncio.sleep(FRAME_SECONDS)
        finally:
            print_lines()
