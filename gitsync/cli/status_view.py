"""What `status` shows: every app in a table, with what is wrong under its row."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from gitsync.cli.advice import causes, conditions, is_failing, is_held, next_step, with_ages
from gitsync.cli.app_view import app_lines
from gitsync.cli.lines import BLANK, Line, Span, at_most, line, table
from gitsync.cli.records import Records
from gitsync.cli.stage_view import stage_lines
from gitsync.cli.words import span_between, state
from gitsync.config.names import fleet_of
from gitsync.model.commit import short
from gitsync.model.objects import Json
from gitsync.model.plural import counted
from gitsync.state.overview import AppView, DaemonState

MAX_CAUSES = 3
_HEADERS = ("APP", "SYNC", "HEALTH", "REVISION", "AGE", "COMMIT")
_DOWN = "The daemon is down: nothing is being synced, and what follows may be out of date."
_NO_APPS = (
    "No apps are recorded here. Sync one with `gitsync sync --from DIRECTORY`, or try --state-namespace."
)
_CLOSINGS = {
    "running": "The daemon is running.",
    "down": "Check the daemon's pod and its logs.",
    "none": "No daemon is watching, so this is as of the last sync.",
}


@dataclass(frozen=True)
class Report:
    views: list[AppView]
    daemon: DaemonState
    now: datetime
    in_depth: bool = False

    @classmethod
    def of(cls, records: Records, app: str | None) -> "Report":
        views = (
            records.apps() if app is None else [view := records.app(app), *records.overview.descendants(view)]
        )
        return cls(views, records.overview.daemon(views), datetime.now(UTC), in_depth=app is not None)

    @property
    def ok(self) -> bool:
        return bool(self.views) and all(view.ok for view in self.views) and self.daemon != "down"

    def as_json(self) -> Json:
        return {"daemon": self.daemon, "apps": [view.as_json() for view in self.views]}

    def lines(self, width: int | None) -> list[Line]:
        lines = [line(Span(_DOWN, "bold red")), BLANK] if self.daemon == "down" else []
        if not self.views:
            return [*lines, line(_NO_APPS)]
        if self.in_depth:
            closing = _CLOSINGS[self.daemon if self.views[0].has_daemon else "none"]
            below = (
                [BLANK, line(Span("Apps below it", "bold")), *self._table(self.views[1:], width)]
                if self.views[1:]
                else []
            )
            view = self.views[0]
            stages = [BLANK, *stage_lines(view.stages, width)] if view.stages else []
            targets = (
                [BLANK, line(Span("Targets", "bold")), *self._table(list(view.targets), width)]
                if view.targets
                else []
            )
            return [
                *lines,
                *app_lines(view, self.now),
                *stages,
                *targets,
                *below,
                BLANK,
                line(Span(closing, "dim")),
            ]
        return [
            *lines,
            *self._table(self.views, width),
            BLANK,
            line(self._tally(), " ", _CLOSINGS[self.daemon]),
        ]

    def _table(self, shown: list[AppView], width: int | None) -> Iterator[Line]:
        depths, views = zip(*_in_trees(shown), strict=True)
        qualify = len({view.state_namespace for view in views}) > 1
        header, *rows = table(
            _HEADERS, [self._row(*each, qualify) for each in zip(views, depths, strict=True)], width
        )
        yield header
        for view, row in zip(views, rows, strict=True):
            yield row
            style = "red" if is_failing(view) else ""
            found = [line(Span(with_ages(text, self.now), style), indent=2) for text in causes(view)]
            yield from at_most(MAX_CAUSES, found, indent=2)
            yield from (line(Span(text, "cyan"), indent=2) for text in conditions(view))
            if step := next_step(view, self.now):
                yield line(Span("Next: ", "bold"), step, indent=2)

    def _row(self, view: AppView, depth: int, qualify: bool) -> list[str | Span]:
        status = view.status
        return [
            Span("- " * depth + view.name + (f" ({view.state_namespace})" if qualify else ""), "bold"),
            state(status.sync),
            state(status.health),
            short(view.revision),
            span_between(status.since, self.now) if status.since else "",
            status.commit.subject if status.commit else "",
        ]

    def _tally(self) -> str:
        good, total = sum(view.ok for view in self.views), counted(len(self.views), "app")
        return f"{total if good == len(self.views) else f'{good} of {total}'} synced and healthy."


def _in_trees(views: list[AppView]) -> Iterator[tuple[int, AppView]]:
    """Each under its parent, with its depth. A parent ranks as its worst descendant."""
    by_name = {(view.state_namespace, view.name): view for view in views}
    below: dict[tuple[str, str] | None, list[tuple[str, str]]] = {}
    placed: set[tuple[str, str]] = set()
    for key in sorted(by_name, key=lambda key: _urgency(by_name[key])):
        while key not in placed:
            placed.add(key)
            parent = key[0], fleet_of(by_name[key].parent or "")
            below.setdefault(parent if parent in by_name else None, []).append(key)
            key = parent if parent in by_name else key
    pending = [(0, key) for key in below.pop(None, [])[::-1]]
    while pending or below:  # Records that are written in turn may name each other for a moment.
        depth, key = (pending := pending or [(0, each) for each in below.popitem()[1]]).pop()
        yield depth, by_name[key]
        pending += ((depth + 1, each) for each in below.pop(key, [])[::-1])


def _urgency(view: AppView) -> tuple[bool, ...]:
    remarkable = view.status.left_behind or view.pinned_to or view.status.message
    return not is_failing(view), not is_held(view), view.ok, not remarkable
