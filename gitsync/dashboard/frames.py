"""What a page shows at one moment, in pieces, so that only those that change need be sent."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from gitsync.dashboard.address import Address
from gitsync.dashboard.markup import element_id, macro
from gitsync.dashboard.owned import Owned
from gitsync.dashboard.tones import TONE_OF, Tone, app_tone
from gitsync.dashboard.tree import SMALL_APP, Tree
from gitsync.model.commit import Commit
from gitsync.model.errors import UsageError
from gitsync.model.status import Health, Outcome, SyncStatus
from gitsync.state.encoding import MAX_LISTED
from gitsync.state.overview import AppView, Overview

SYNCS_IN_A_ROW = 12
_APP_SECTIONS = ("hold", "pending", "timeline", "drift")


@dataclass(frozen=True)
class Frame:
    """Elements by their ids. The parts are always there; rows come and go."""

    parts: dict[str, Markup]
    rows: dict[str, Markup]
    found: bool = True

    @cached_property
    def elements(self) -> dict[str, Markup]:
        return self.parts | self.rows

    @cached_property
    def digest(self) -> Markup:
        return Markup(hashlib.blake2b("".join(self.elements.values()).encode(), digest_size=8).hexdigest())


class _Rows:
    """Renders only the rows that differ from those of the frame before."""

    def __init__(self, template: str) -> None:
        self._template = template
        self._rendered: dict[Hashable, tuple[str, Markup]] = {}

    def render(self, rows: Iterable[tuple[Hashable, Hashable]]) -> dict[str, Markup]:
        self._rendered = {row: self._rendered.get(row) or self._render(*row) for row in rows}
        return dict(self._rendered.values())

    def _render(self, identity: Hashable, content: Hashable) -> tuple[str, Markup]:
        key = element_id(identity)
        return str(key), macro(self._template, "row", key, content)


class _AppRow(NamedTuple):
    tone: Tone
    name: str
    state_namespace: str  # only where it tells two apps apart
    namespace: str
    health: Health
    sync: SyncStatus
    message: str
    commit: Commit | None
    since: datetime | None
    left_behind: bool
    pinned: bool
    outcomes: tuple[Outcome, ...]
    parent: str | None

    @classmethod
    def of(cls, view: AppView, ambiguous: bool) -> "_AppRow":
        status = view.status
        return cls(
            app_tone(status),
            view.name,
            view.state_namespace if ambiguous else "",
            status.target.namespace,
            status.health,
            status.sync,
            _held_because(view) or status.message or _worst_cause(view),
            status.commit,
            status.since,
            status.left_behind,
            view.pinned_to is not None,
            tuple(attempt.outcome for attempt in status.history[:SYNCS_IN_A_ROW]),
            view.parent,
        )

    @property
    def rank(self) -> str:
        return f"{self.tone.rank} {self.name} {self.state_namespace}"

    @property
    def url(self) -> str:
        return Address(self.name, self.state_namespace).url


def _held_because(view: AppView) -> str:
    """The recorded message goes on to list the objects, for which a row has no room."""
    hold = view.status.hold
    return f"Prune held: {hold.reason}" if hold and view.status.sync is SyncStatus.HELD else ""


def _worst_cause(view: AppView) -> str:
    if view.ok:
        return ""
    unready = [
        (key, verdict)
        for key, verdict in view.record.verdicts.items()
        if verdict.message and not verdict.ready
    ]
    worst = min(unready, key=lambda pair: TONE_OF[pair[1].health].rank, default=None)
    return f"{worst[0]}: {worst[1].message}" if worst else ""


class AppsFrames:
    def __init__(self, overview: Overview) -> None:
        self._overview, self._rows = overview, _Rows("apps_parts.html")

    def draw(self, trouble: str) -> Frame:
        views = self._overview.apps()
        names = Counter(view.name for view in views)
        rows = sorted((_AppRow.of(view, names[view.name] > 1) for view in views), key=lambda row: row.rank)
        tally, daemon = Counter(row.tone for row in rows), self._overview.daemon(views)
        stale = bool(trouble) or daemon == "down"
        parts = _status_parts(daemon, trouble) | {
            name: macro("apps_parts.html", name, tally, stale) for name in ("title", "summary")
        }
        return Frame(parts, self._rows.render(((row.name, row.state_namespace), row) for row in rows))


class AppFrames:
    def __init__(self, overview: Overview, address: Address, owned: Owned) -> None:
        self._overview, self._address, self._owned = overview, address, owned
        self._rows = _Rows("tree_parts.html")
        self._tree: Tree | None = None

    def draw(self, trouble: str) -> Frame:
        try:
            view = self._address.find(self._overview)
        except UsageError as error:
            self._owned.follow(None)
            return self._missing(str(error), trouble)
        self._owned.follow(view)
        if self._tree is None or self._tree.record is not view.record:
            self._tree = Tree(view)
        tree, tone = self._tree, app_tone(view.status)
        page = tree.page(self._owned, self._address.search, self._address.page)
        parts = _status_parts(self._overview.daemon([view]), trouble) | {
            "title": macro("app_parts.html", "title", view, tone),
            "summary": macro("app_parts.html", "summary", view, tone, self._family(view)),
            "tally": macro("tree_parts.html", "tally", tree, "" if trouble else self._owned.trouble),
            "pager": macro("tree_parts.html", "pager", page, self._address),
            **{name: macro("app_parts.html", name, view, MAX_LISTED) for name in _APP_SECTIONS},
        }
        home, small = view.status.target.namespace, page.matches <= SMALL_APP
        return Frame(parts, self._rows.render((node.id, (node, home, small)) for node in page.nodes))

    def _family(self, view: AppView) -> list[tuple[str, list[_AppRow]]]:
        """The worst children come first."""
        parent = self._overview.find(view.parent, view.state_namespace) if view.parent else None
        below = (
            self._overview.descendants(view) if view.status.children or view.status.applied_revision else []
        )
        ambiguous = bool(self._address.state_namespace)
        rows = sorted((_AppRow.of(each, ambiguous) for each in below), key=lambda row: row.rank)
        return [("Parent", [_AppRow.of(parent, ambiguous)] if parent else []), ("Apps below", rows)]

    def _missing(self, line: str, trouble: str) -> Frame:
        """Has every part, so that the page fills in if the app appears."""
        parts = _status_parts(self._overview.daemon(self._overview.apps()), trouble) | {
            "title": macro("app_parts.html", "missing_title"),
            "summary": macro("app_parts.html", "missing", line),
            **{name: macro("common.html", "nothing", name) for name in ("tally", "pager", *_APP_SECTIONS)},
        }
        return Frame(parts, {}, found=False)


def _status_parts(daemon: str, trouble: str) -> dict[str, Markup]:
    return {name: macro("common.html", name, daemon, trouble) for name in ("daemon", "alarm")}
