"""What `status` shows: every app in a table, with what is wrong under its row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gitsync.cli.app_view import advice_lines, app_lines
from gitsync.cli.lines import BLANK, Line, Span, at_most, line, paragraph, table
from gitsync.cli.records import Records
from gitsync.cli.stage_view import stage_lines
from gitsync.cli.words import state
from gitsync.model.clock import now
from gitsync.model.commit import short
from gitsync.model.durations import span_between
from gitsync.model.objects import Json
from gitsync.model.plural import counted
from gitsync.state.daemons import Daemons, DaemonState, Reason
from gitsync.view.account import Account, Placed, accounts_of, in_trees, overall_json
from gitsync.view.advice import with_ages
from gitsync.view.tones import Tone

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
    accounts: list[Account]
    daemons: Daemons
    in_depth: bool = False

    @classmethod
    def of(cls, records: Records, app: str | None) -> "Report":
        views = (
            records.apps() if app is None else [view := records.app(app), *records.overview.descendants(view)]
        )
        daemons = records.overview.daemons()
        return cls(accounts_of(views, daemons, now()), daemons, in_depth=app is not None)

    @property
    def daemon(self) -> DaemonState:
        return self.daemons.state(each.view for each in self.accounts)

    @property
    def refusals(self) -> dict[str, str]:
        return self.daemons.refusals_for(each.view for each in self.accounts)

    @property
    def ok(self) -> bool:
        return bool(self.accounts) and all(each.ok for each in self.accounts) and not self.refusals

    def as_json(self) -> Json:
        return overall_json(self.accounts, self.daemons)

    def lines(self, width: int | None) -> list[Line]:
        lines = list(self._alarms())
        if not self.accounts:
            return [*lines, line(_NO_APPS)]
        if not self.in_depth:
            return [
                *lines,
                *self._table(self.accounts, width),
                BLANK,
                line(self._tally(), " ", _CLOSINGS[self.daemon]),
            ]
        first, *below = self.accounts
        view = first.view
        lines += [*app_lines(first), *([BLANK, *stage_lines(view.stages, width)] if view.stages else [])]
        for title, accounts in (
            ("Targets", accounts_of(view.targets, self.daemons, first.now)),
            ("Apps below it", below),
        ):
            lines += [BLANK, line(Span(title, "bold")), *self._table(accounts, width)] if accounts else []
        return [*lines, BLANK, line(Span(_CLOSINGS[self.daemon if view.has_daemon else "none"], "dim"))]

    def _alarms(self) -> Iterator[Line]:
        if self.daemon == "down":
            down = [each.view for each in self.accounts if each.stale and each.stale.reason is Reason.DOWN]
            places = ", ".join(sorted({each.state_namespace for each in down}))
            some = f"The daemon in {places} is down, so {counted(len(down), 'app')} below may be out of date."
            yield from (line(Span(some if 0 < len(down) < len(self.accounts) else _DOWN, "bold red")), BLANK)
        for place, cause in self.refusals.items():
            yield line(
                Span(f"The daemon in {place} refuses its configuration, and runs the one before:", "bold red")
            )
            yield from (*paragraph(cause, "red", indent=2), BLANK)

    def _table(self, accounts: Sequence[Account], width: int | None) -> Iterator[Line]:
        placed, qualify = in_trees(accounts), len({each.view.state_namespace for each in accounts}) > 1
        header, *rows = table(_HEADERS, [_row(each, qualify) for each in placed], width)
        yield header
        is_same_for_all = len({each.stale and each.stale.reason for each in accounts}) == 1
        for account, row in zip((each.account for each in placed), rows, strict=True):
            yield row
            style = "red" if account.tone is Tone.FAILING else ""
            found = [line(Span(with_ages(text, account.now), style), indent=2) for text in account.causes]
            yield from at_most(MAX_CAUSES, found, indent=2)
            yield from advice_lines(account, tells_staleness=not is_same_for_all)

    def _tally(self) -> str:
        good, total = sum(each.view.ok for each in self.accounts), counted(len(self.accounts), "app")
        return f"{total if good == len(self.accounts) else f'{good} of {total}'} synced and healthy."


def _row(placed: Placed, qualify: bool) -> list[str | Span]:
    view = placed.account.view
    return [
        Span(
            "- " * len(placed.above) + view.name + (f" ({view.state_namespace})" if qualify else ""), "bold"
        ),
        state(view.status.sync),
        state(view.status.health),
        short(view.revision),
        span_between(view.status.since, placed.account.now) if view.status.since else "",
        view.status.commit.subject if view.status.commit else "",
    ]
