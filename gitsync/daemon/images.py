"""Runs the image updates on their intervals, on the replica that holds shard 0."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from gitsync.apps.tree.contents import Declaration
from gitsync.apps.tree.images import Stopped
from gitsync.config.names import IMAGE_UPDATES as NAME
from gitsync.controller.election import Election
from gitsync.controller.polling import JITTER
from gitsync.controller.queue import WorkQueue
from gitsync.daemon.metrics import Metrics
from gitsync.daemon.webhook import Push
from gitsync.engine.digests import declaration_digest, digest
from gitsync.engine.runtime import Runtime
from gitsync.images.markers import Marker
from gitsync.images.memory import InCluster
from gitsync.images.survey import Group, automation_name, groups_of, has_policy
from gitsync.images.updater import Context, Report, Stale, Updater
from gitsync.model import clock
from gitsync.model.commit import Commit, short
from gitsync.model.errors import MAX_PROBLEMS_SHOWN, GitsyncError
from gitsync.model.events import Alert, AlertKind, Notice
from gitsync.source import urls

# How soon a new leader begins, and an automation whose declaration has come into force.
LOOK_AGAIN_SECONDS = 1

_log = logging.getLogger(__name__)


class ImageUpdates:
    def __init__(
        self, runtime: Runtime, election: Election, metrics: Metrics, wake: Callable[[Push], None]
    ) -> None:
        self._runtime, self._election, self._metrics, self._wake = runtime, election, metrics, wake
        self._keeper = InCluster(runtime.store.client)
        self._scheduler = AsyncIOScheduler(
            timezone="UTC", job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        self._rounds = WorkQueue(self._round, lambda _: NAME)
        self._chores = WorkQueue[None](lambda _: self._follow(), lambda _: NAME)
        self._wanted: dict[str, Group] = {}
        self._uses: dict[str, Sequence[Declaration]] = {}
        self._stopped: dict[str, Stopped] = {}
        self._running: dict[str, tuple[Group, Updater]] = {}
        self._failing: set[str] = set()
        self._alerts: dict[str, Alert] = {}  # the latest of each, whether it was news or not
        self._kept: set[str] | None = None  # the names whose memories the last tidying left

    def start(self) -> None:
        self._scheduler.start()
        self.configure()

    async def close(self) -> None:
        await self._chores.close()
        await self._rounds.close()
        self._scheduler.shutdown(wait=False)

    def configure(self) -> None:
        """Takes the updates of the settings and of the trees, as they are now."""
        trees = self._runtime.registry.trees
        groups, self._uses = groups_of(self._runtime.settings.image_updates), {}
        for update, uses in trees.listeners.images.updates if trees else ():
            groups += groups_of([update])
            self._uses[groups[-1].name] = uses
        self._wanted = {group.name: group for group in groups}
        self._stopped = {
            automation_name(each.root.name, *each.declaration.name[1:]): each
            for each in (trees.listeners.images.stopped if trees else ())
        }
        self._chores.add(None, urgent=True)

    def lasting(self) -> dict[str, list[Alert]]:
        return {NAME: [self._alerts[name] for name in sorted(self._failing)]} if self._is_leading else {}

    @property
    def _is_leading(self) -> bool:
        return 0 in self._election.held and self._runtime.lease.valid

    async def _follow(self) -> float | None:
        mine = self._wanted if self._is_leading else {}
        for name in [name for name, (group, _) in self._running.items() if mine.get(name) != group]:
            self._scheduler.remove_job(name)
            await self._rounds.forget(name)
            del self._running[name]
        for name in mine.keys() - self._running.keys():
            self._running[name] = mine[name], Updater(self._keeper)
            seconds = min(each.interval for each in mine[name].updates)
            self._scheduler.add_job(
                self._on_time, "interval", [name], id=name, seconds=seconds, jitter=seconds * JITTER
            )
            self._rounds.add(name, urgent=True)
        stopped = self._stopped if self._is_leading else {}
        self._failing &= mine.keys() | stopped.keys()
        # What an automation lacks may be in an app that is still being rendered.
        trees = self._runtime.registry.trees
        for name, (root, declaration, problems) in stopped.items() if trees and not trees.is_busy else ():
            self._failing.add(name)
            await self._alert(
                name, f"{declaration.name} is not in use", root.repo, declaration.holder, problems
            )
        self._metrics.on_image_failures(len(self._failing))
        if self._is_leading:
            await self._tidy()
        return LOOK_AGAIN_SECONDS if self._wanted or self._stopped else None

    async def _tidy(self) -> None:
        trees, names = self._runtime.registry.trees, set(self._wanted)
        if trees:
            if self._may_declare_more():
                return
            names.update(
                automation_name(root, *name[1:]) for root, name in trees.listeners.images.automations
            )
        if names != self._kept:
            await self._keeper.keep_only(names)
            self._kept = names

    def _may_declare_more(self) -> bool:
        trees = self._runtime.registry.trees
        return bool(trees and (trees.is_busy or any(each.error for each in trees.contents.values())))

    async def _on_time(self, name: str) -> None:  # The scheduler would run a plain function in a thread.
        self._rounds.add(name, urgent=True)

    async def _round(self, name: str) -> float | None:
        runtime, (group, updater) = self._runtime, self._running[name]

        async def may_write() -> bool:
            return not await self._why_not(name) and self._is_leading and self._wanted.get(name) == group

        def is_anothers(marker: Marker) -> bool:
            trees = runtime.registry.trees
            if (
                trees
                and marker.is_of_flux
                and (marker.policy in trees.listeners.images.policies or self._may_declare_more())
            ):
                return True
            return has_policy(runtime.settings.image_updates, group, marker)

        if cause := await self._why_not(name):
            runtime.emit(Notice(NAME, f"{group} writes nothing: {cause}"))
            return LOOK_AGAIN_SECONDS
        fleets = runtime.registry.fleets.by_name.values()  # In a stage, a target follows no branch.
        apps = [*runtime.registry.apps.values(), *(each.app for each in fleets)]
        try:
            report = await updater.run(
                group, Context(runtime.tips.charts.mirrors, apps, is_anothers, False, may_write)
            )
        except Stale:
            return LOOK_AGAIN_SECONDS
        self._tell(group, report)
        holder = self._uses[name][0].holder if name in self._uses else None
        await self._alert(name, str(group), group.settings.repo, holder, report.problems)
        return max((report.due - clock.now()).total_seconds(), 0) if report.due else None

    async def _why_not(self, name: str) -> str:
        """Two tools must not write the same lines, and what a parent has not applied does not count yet."""
        runtime = self._runtime
        for each in self._uses.get(name, ()):
            holder = (await runtime.store.read(each.holder)).status
            if holder.trial:
                return f"{holder.trial} still manages app {each.holder}"
            key = await runtime.key(create=False) if each.manifest.sensitive else None
            if declaration_digest(each.manifest, key) not in holder.declarations:
                return f"app {each.holder} has not applied the commit that declares {each.name}"
        return ""

    def _tell(self, group: Group, report: Report) -> None:
        repos = {group.settings.repo}
        with suppress(GitsyncError):
            repos.add(self._runtime.tips.charts.mirrors.find(group.settings.repo) or group.settings.repo)
        for push in report.pushes:
            self._wake(Push(frozenset(map(urls.canonical, repos)), frozenset([push.branch])))
            edits = "; ".join(map(str, push.edits))
            _log.info(
                "%s: pushed %s to %s: %s", group, short(push.commit), push.branch, edits, extra={"app": NAME}
            )
        for text in report.news:
            _log.info("%s: %s", group, text, extra={"app": NAME})
        for text in (*report.notes, *(report.problems if group.name in self._failing else ())):
            self._runtime.emit(Notice(NAME, f"{group}: {text}"))
        self._failing = self._failing | {group.name} if report.problems else self._failing - {group.name}
        self._metrics.on_image_round(len(report.pushes), bool(report.problems))
        self._metrics.on_image_failures(len(self._failing))

    async def _alert(
        self, name: str, subject: str, repo: str, holder: str | None, problems: Sequence[str]
    ) -> None:
        """Once for each change of the problems, whatever the restarts in between."""
        trees = self._runtime.registry.trees
        parents = (*trees.ancestors(holder)[::-1], holder) if trees and holder else ()
        text = "\n".join(problems[:MAX_PROBLEMS_SHOWN]) or "image updates work again"
        kind = AlertKind.FAILED if problems else AlertKind.RECOVERED
        alert = self._alerts[name] = Alert(
            kind, NAME, urls.display(repo), Commit(""), f"{subject}: {text}", clock.now(), parents=parents
        )
        memory, now = await self._keeper.load(name), digest(list(problems)) if problems else ""
        if memory.alerted != now:
            await self._keeper.save(name, memory.but(alerted=now))
            self._runtime.emit(alert)
