"""What a page shows at one moment, in pieces, so that only those that change need be sent."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from gitsync.dashboard.address import Address
from gitsync.dashboard.link import Trouble
from gitsync.dashboard.markup import element_id, macro
from gitsync.dashboard.owned import Owned
from gitsync.dashboard.rows import AppRow
from gitsync.dashboard.tree import SMALL_APP, Tree
from gitsync.model.clock import now
from gitsync.model.errors import UsageError
from gitsync.operations.offers import offers
from gitsync.operations.operator import Operator
from gitsync.state.daemons import Daemons, Reason
from gitsync.state.encoding import MAX_LISTED
from gitsync.state.overview import Overview
from gitsync.state.views import AppView, StageView
from gitsync.view.account import Account, accounts_of, in_trees

_APP_SECTIONS = ("hold", "waiting", "pending", "timeline", "drift")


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


class AppsFrames:
    def __init__(self, overview: Overview) -> None:
        self._overview, self._rows = overview, _Rows("apps_parts.html")
        self._last: tuple[object, Frame] | None = None  # with all that it was drawn from

    def draw(self, trouble: Trouble | None) -> Frame:
        daemons = self._overview.daemons()
        inputs = self._overview.next_change(), daemons.condition, trouble
        if self._last and self._last[0] == inputs:
            return self._last[1]
        views = self._overview.apps()
        frame = self._frame(accounts_of(views, daemons, now()), daemons, trouble)
        parts: tuple[AppView | StageView, ...] = (
            *views,
            *(it for view in views for it in view.stages),
            *(it for view in views for it in view.targets),
        )
        is_timed = any(each.requests.suspend and each.requests.suspend.until for each in parts)
        self._last = None if is_timed else (inputs, frame)
        return frame

    def _frame(self, accounts: Sequence[Account], daemons: Daemons, trouble: Trouble | None) -> Frame:
        names = Counter(each.view.name for each in accounts)
        rows = [AppRow.of(each, names[each.account.view.name] > 1) for each in in_trees(accounts)]
        tones, stale = (
            Counter(sorted((row.tone for row in rows), key=lambda tone: tone.rank)),
            sum(row.stale is not None for row in rows),
        )
        words = {field: Counter(getattr(row, field) for row in rows) for field in ("sync", "health")}
        is_out_of_date = bool(trouble) or any(row.stale and row.stale.reason is Reason.DOWN for row in rows)
        parts = _status_parts(daemons, accounts, trouble) | {
            "title": macro("apps_parts.html", "title", tones, stale, is_out_of_date),
            "summary": macro("apps_parts.html", "summary", tones, stale, words),
        }
        return Frame(parts, self._rows.render(((row.name, row.state_namespace), row) for row in rows))


class AppFrames:
    def __init__(self, overview: Overview, address: Address, owned: Owned) -> None:
        self._overview, self._address, self._owned = overview, address, owned
        self._rows = _Rows("tree_parts.html")
        self._tree: Tree | None = None

    def draw(self, trouble: Trouble | None) -> Frame:
        daemons, moment = self._overview.daemons(), now()
        try:
            view = self._address.find(self._overview)
        except UsageError as error:
            self._owned.follow(None)
            return self._missing(str(error), daemons, trouble)
        self._owned.follow(view)
        if self._tree is None or self._tree.record is not view.record:
            self._tree = Tree(view)
        (account,), operator = (
            accounts_of([view], daemons, moment),
            Operator(self._overview, view, "", moment),
        )
        page = self._tree.page(self._owned, self._address.search, self._address.page)
        may_have_children = view.status.children or view.status.applied_revision or view.targets
        below = self._overview.descendants(view) if may_have_children else []

        def rows(views: Iterable[AppView]) -> list[AppRow]:
            placed = in_trees(accounts_of(views, daemons, moment))
            return [AppRow.of(each, bool(self._address.state_namespace)) for each in placed]

        stages = [(each, rows(each.targets), offers(operator, each.name)) for each in view.stages]
        others = [each for each in view.targets if each.status.left_behind or not view.stages]
        above = (self._overview.find(name, view.state_namespace) for name in view.belongs_to)
        parts = _status_parts(daemons, [account], trouble) | {
            "title": macro("app_parts.html", "title", account, bool(trouble)),
            "summary": macro(
                "app_parts.html", "summary", account, offers(operator), rows(filter(None, above))
            ),
            "stages": macro("fleet_parts.html", "stages", view, stages),
            "family": macro(
                "fleet_parts.html", "family", (("Targets", rows(others)), ("Apps below", rows(below)))
            ),
            "tally": macro(
                "tree_parts.html", "tally", self._tree, "" if trouble else self._owned.trouble, view
            ),
            "pager": macro("tree_parts.html", "pager", page, self._address),
            **{name: macro("app_parts.html", name, view, MAX_LISTED) for name in _APP_SECTIONS},
        }
        home, small = view.status.target.namespace, page.matches <= SMALL_APP
        return Frame(parts, self._rows.render((node.id, (node, home, small)) for node in page.nodes))

    def _missing(self, line: str, daemons: Daemons, trouble: Trouble | None) -> Frame:
        """Has every part, so that the page fills in if the app appears."""
        empty = ("stages", "family", "tally", "pager", *_APP_SECTIONS)
        parts = _status_parts(daemons, [], trouble) | {
            "title": macro("app_parts.html", "missing_title"),
            "summary": macro("app_parts.html", "missing", line),
            **{name: macro("common.html", "nothing", name) for name in empty},
        }
        return Frame(parts, {}, found=False)


def _status_parts(
    daemons: Daemons, accounts: Sequence[Account], trouble: Trouble | None
) -> dict[str, Markup]:
    state = daemons.state(each.view for each in accounts)
    down = [each for each in accounts if each.stale and each.stale.reason is Reason.DOWN]
    places = sorted({each.view.state_namespace for each in down})
    since = min((each.stale.since for each in down if each.stale and each.stale.since), default=None)
    refusals = sorted(daemons.refusals_for(each.view for each in accounts).items())
    return {
        "daemon": macro("common.html", "daemon", state, trouble),
        "alarm": macro(
            "common.html", "alarm", state, trouble, (len(down), len(accounts), places, since), refusals
        ),
    }
