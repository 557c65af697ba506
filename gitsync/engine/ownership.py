"""One index of which app wants which object, from the last render of each."""

import asyncio
import posixpath
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gitsync.apps.tree.surroundings import TREE
from gitsync.cluster.impersonation import REVIEWS
from gitsync.config.app import App
from gitsync.config.rendering import Helm
from gitsync.engine.build import Build, render_at
from gitsync.engine.context import Context
from gitsync.engine.runtime import Runtime, source_of
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.source.sources import source_key
from gitsync.source.tree import Snapshot, Tree
from gitsync.state.inventory import Entry, Origin
from gitsync.state.record import Record
from gitsync.state.requests import read_requests

RENDERED = "a neighbour has rendered"
# What others declare is fixed by the commit. This bounds the age of what their records say.
SURVEY_SECONDS = 2
MAX_DROPPED = 1000

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SHARED_SETTINGS = ("ref", "semver", "tag_filter", "plain_http", "auth", "submodules", "signed_by", "cluster")


class NotRendered(GitsyncError):
    """The answer depends on another app, whose render is under way."""


@dataclass
class _Claim:
    """What an app declares at the commit that `snapshot` is, or leads to."""

    app: App
    snapshot: Snapshot
    build: "Build | asyncio.Task[Build]"
    since: float = field(default_factory=time.monotonic)
    objects: frozenset[ObjectId] | None = None  # worked out when first asked for


@dataclass(frozen=True)
class Neighbours:
    """The apps that share a repository and a cluster, so that one commit can move objects between them."""

    wanted: Mapping[ObjectId, tuple[Record, ...]]
    unrendered: Mapping[str, _Claim]


class Ownership:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._claims: dict[str, _Claim] = {}
        self._rendered_last: dict[str, Build] = {}
        self._last_seen: dict[
            str, dict[object, str]
        ] = {}  # for each app, the commit that last had what it dropped
        self._surveys: dict[object, tuple[object, float, Neighbours]] = {}
        self._tasks: set[asyncio.Task[Build]] = set()
        self._lock = asyncio.Lock()

    def note(self, build: Build) -> None:
        """Takes in an app's own render of its tip."""
        name, last = build.app.name, self._rendered_last.get(build.app.name)
        if build.snapshot and not (last and build.render and last.render is build.render):
            self._claims[name] = _Claim(build.app, build.snapshot, build)
            if trees := self._runtime.registry.trees:
                trees.note(build.app, build.render)
            if (
                last
                and last.snapshot
                and (dropped := build.render and _only_in(last, build) - _only_in(build, last))
            ):
                known = (
                    self._last_seen.get(name, {}) if len(self._last_seen.get(name, ())) < MAX_DROPPED else {}
                )
                self._last_seen[name] = known | dict.fromkeys(dropped, last.snapshot.commit.revision)
        if build.render:
            self._rendered_last[name] = build

    def dropped_after(self, name: str, keys: Collection[ObjectId]) -> str | None:
        """The last commit in which the app had these objects, if that is known and the same for all."""
        commits = {self._last_seen.get(name, {}).get((key.type, key.name)) for key in keys}
        return commits.pop() if len(commits) == 1 else None

    def forget(self, name: str) -> None:
        for index in (self._claims, self._rendered_last, self._last_seen):
            index.pop(name, None)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def wanted_by_others(self, ctx: Context) -> dict[ObjectId, str]:
        wanted = (await self._survey(ctx)).wanted
        return {key: it.name for key, records in wanted.items() for it in records if it.name != ctx.app.name}

    async def claimant(self, ctx: Context, key: ObjectId) -> str | None:
        """Another app that wants the object and may have it."""
        for record in (await self._survey(ctx)).wanted.get(key, ()):
            if record.name != ctx.app.name and await self._may_write(ctx, record, key):
                return record.name
        return None

    async def unrendered(
        self, ctx: Context, since: str | None, known: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Of the neighbours that are `known` or have changed since that commit: those still rendering, and
        those that do not render."""
        if (trees := self._runtime.registry.trees) and not self._runtime.daemon:
            await trees.settled()
        # They may declare an app that the objects have moved to.
        growing = [name for name in trees.unsettled() if self._is_neighbour(ctx, name)] if trees else []
        claims = {
            name: each for name, each in (await self._survey(ctx)).unrendered.items() if name != ctx.app.name
        }
        earlier = None
        if claims and since:
            with suppress(GitsyncError):
                earlier = (await self._runtime.tips.sources.at(ctx.app, since)).tree
        changed = {
            name: each for name, each in claims.items() if name in known or self._has_changed(each, earlier)
        }
        tasks = {name: each.build for name, each in changed.items() if not isinstance(each.build, Build)}
        if tasks and not self._runtime.daemon:
            await asyncio.wait(tasks.values())
            self._surveys.clear()
            return await self.unrendered(ctx, since, known)
        ctx.subscribe(RENDERED)
        pending = [name for name in tasks if time.monotonic() - changed[name].since < ctx.app.timeout]
        return sorted({*pending, *growing}), sorted(changed.keys() - pending)

    async def lets_go(self, ctx: Context, name: str, key: ObjectId, we_had_it: bool) -> bool:
        """Whether the app whose mark is on the object no longer wants it. Raises NotRendered."""
        record, snapshot = await self._runtime.store.read(name), self._snapshot(ctx.app)
        if self._runtime.has_left(record) or self._is_renamed(ctx, record):
            return True
        if (app := self._runtime.registry.apps.get(name)) and app.declared and app.declared.is_gone:
            return True
        if (doubt := self._runtime.registry.doubt(name)) and doubt.is_pending:
            ctx.subscribe((TREE, doubt.app))
            raise NotRendered(f"waits to know whether Git still declares app {name}, which has had it so far")
        entry = record.inventory.get(key)
        if record.stored and not record.damaged and (entry is None or entry.prune):
            return True
        commit = record.status.commit
        is_behind_us = snapshot and (not snapshot.parents or (commit and commit.revision in snapshot.parents))
        may_be_ahead = we_had_it and entry is not None and not is_behind_us
        if (
            may_be_ahead
            or not await self._is_foreseeable(ctx, record)
            or not (claim := self._claim_of(ctx, record))
        ):
            return record.stored is None
        if not isinstance(claim.build, Build):
            if self._runtime.daemon and not claim.build.done():
                ctx.subscribe(RENDERED)
                raise NotRendered(f"waits for app {name} to render, which has had it so far")
            claim.build = await asyncio.shield(claim.build)
        declared = await self._declared(ctx, claim)
        return declared is not None and key not in declared

    async def entries_of_others(
        self, ctx: Context, keys: Collection[ObjectId]
    ) -> dict[ObjectId, tuple[str, Entry]]:
        """The apps that had these objects before, and what they know of them."""
        return {
            key: (record.name, record.inventory[key])
            for record in (await self._runtime.store.read_all() if keys else ())
            if record.name != ctx.app.name and record.status.target.cluster == ctx.target.cluster
            for key in keys
            if key in record.inventory
        }

    async def knows(self, name: str, key: ObjectId) -> bool:
        return key in (await self._runtime.store.read(name)).inventory

    async def origin_under(self, name: str, key: ObjectId) -> Origin:
        entry = (await self._runtime.store.read(name)).inventory.get(key)
        return entry.origin if entry else Origin.UNKNOWN

    async def _survey(self, ctx: Context) -> Neighbours:
        """One commit may make each of a thousand apps ask about all the others, so they share the answer."""
        runtime, place = self._runtime, (source_key(ctx.app), ctx.app.cluster)
        async with self._lock:
            inputs = (id(self._snapshot(ctx.app)), id(runtime.registry.apps))
            known = self._surveys.get(place)
            if known and known[0] == inputs and time.monotonic() < known[1]:
                return known[2]
            records = {name: Record(name) for name in runtime.registry.apps}
            records |= {each.name: each for each in await runtime.store.read_all()}
            wanted: dict[ObjectId, tuple[Record, ...]] = {}
            unrendered = {}
            for record in (each for each in records.values() if not runtime.has_left(each)):
                claim = self._claim_of(ctx, record)
                declared = await self._declared(ctx, claim) if claim else None
                if claim and declared is None and self._is_in_doubt(ctx, claim, record):
                    unrendered[record.name] = claim
                contested = (
                    record.status.contested if record.status.target.cluster == ctx.target.cluster else ()
                )
                for key in {*(declared or ()), *contested}:
                    wanted[key] = (*wanted.get(key, ()), record)
            self._surveys[place] = inputs, time.monotonic() + SURVEY_SECONDS, Neighbours(wanted, unrendered)
            return self._surveys[place][2]

    def _claim_of(self, ctx: Context, record: Record) -> _Claim | None:
        """None for an app that is no neighbour. An app that has not rendered our commit starts to."""
        app, snapshot = self._app_for(ctx, record), self._snapshot(ctx.app)
        if app is None or snapshot is None:
            return None
        claim = self._claims.get(app.name)
        if (
            claim
            and not isinstance(claim.build, Build)
            and claim.build.done()
            and not claim.build.cancelled()
        ):
            claim.build = claim.build.result()
        if claim and (claim.app is app or claim.app == app):
            built = (
                claim.build
                if isinstance(claim.build, Build) and source_key(app) == source_key(ctx.app)
                else None
            )
            if claim.snapshot is snapshot or (built and built.holds_in(snapshot.tree)):
                return claim
        task = asyncio.create_task(self._render(app, ctx.app, snapshot))
        self._tasks.add(task)
        task.add_done_callback(self._rendered)
        self._claims[app.name] = _Claim(app, snapshot, task)
        return self._claims[app.name]

    async def _render(self, app: App, asker: App, snapshot: Snapshot) -> Build:
        """`main`, the remote's HEAD and a URL spelt another way may all lead to the asker's commit."""
        if source_key(app) != source_key(asker):
            try:
                snapshot = await self._runtime.tips.sources.fetch(app)
            except GitsyncError as error:
                return Build(app, error=error)
        return await render_at(self._runtime, app, snapshot)

    def _rendered(self, task: "asyncio.Task[Build]") -> None:
        self._tasks.discard(task)
        if not self._tasks:
            self._surveys.clear()
            self._runtime.subscriptions.announce(RENDERED)

    async def _declared(self, ctx: Context, claim: _Claim) -> frozenset[ObjectId] | None:
        """Only what the app may have. None while it has not rendered."""
        if claim.objects is None and isinstance(claim.build, Build) and claim.build.render:
            bounds = (await self._runtime.destination(claim.app)).bounds
            keys = (ObjectId.of(each.body) for each in claim.build.render.manifests)
            addressed = (_addressed(ctx, key, bounds.namespace) for key in keys)
            claim.objects = frozenset(key for key in addressed if not bounds.refusal(key))
        return claim.objects

    async def _may_write(self, ctx: Context, record: Record, key: ObjectId) -> bool:
        app, user = self._runtime.registry.apps.get(record.name), record.status.target.service_account
        if app and app.cluster == ctx.app.cluster:
            user = (await self._runtime.destination(app)).target.service_account
        resource = ctx.cluster.discovery.find(key.group, key.kind)
        if user is None or resource is None:
            return True
        asked = {"verb": "patch", "group": key.group, "resource": resource.plural}
        spec = {"resourceAttributes": asked | {"namespace": key.namespace, "name": key.name}}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec}
        with suppress(GitsyncError):  # Whoever cannot find out deletes nothing.
            return bool(
                (await ctx.cluster.api.acting_as(user).send("POST", REVIEWS, review)).body["status"][
                    "allowed"
                ]
            )
        return True

    def _is_neighbour(self, ctx: Context, name: str) -> bool:
        app = self._runtime.registry.apps.get(name)
        return app is None or (not app.helm.chart and source_key(app) == source_key(ctx.app))

    def _snapshot(self, app: App) -> Snapshot | None:
        return self._runtime.tips.of(app).snapshot

    def _app_for(self, ctx: Context, record: Record) -> App | None:
        mine, ours, theirs = ctx.app, ctx.target, record.status.target
        if mine.repo == "-":
            return None
        if app := self._runtime.registry.apps.get(record.name):
            together = app.repo == mine.repo or _are_together(ours.source, source_of(app))
            app = self._runtime.tips.versions.resolved(app).app
            return app if app.cluster == mine.cluster and together else None
        if theirs.cluster != ours.cluster or not _are_together(ours.source, theirs.source):
            return None
        return App(
            name=record.name,
            repo=mine.repo if theirs.source == ours.source else theirs.source,
            path=theirs.path,
            namespace=theirs.namespace,
            helm=Helm(values_files=theirs.values),
        ).model_copy(update={name: getattr(mine, name) for name in _SHARED_SETTINGS})

    def _is_in_doubt(self, ctx: Context, claim: _Claim, record: Record) -> bool:
        """For a neighbour that has not rendered: whether objects may have moved to it."""
        if not isinstance(claim.build, Build):
            return True
        status, snapshot, ours = record.status, claim.build.snapshot, self._snapshot(ctx.app)
        if snapshot is None or ours is None or (snapshot.commit != ours.commit and ours.parents):
            return False
        if record.name in self._runtime.registry.apps:
            return True
        # It may only need settings that we lack, or be gone.
        has_rendered = status.render and status.commit and status.commit.revision == snapshot.commit.revision
        return not has_rendered and snapshot.tree.entry(status.target.path.removeprefix(".")) is not None

    def _has_changed(self, claim: _Claim, earlier: Tree | None) -> bool:
        if earlier is None:
            return True
        app, renderer = claim.app, self._runtime.renderer
        if app.declared and app.declared.problems:
            paths = {posixpath.normpath(f"/{app.path}").lstrip("/")}
        elif app.helm.chart:  # Of the repository it reads only these, whether or not its chart has come.
            paths = set(_values_files(app))
        elif isinstance(claim.build, Build):
            return not renderer.is_unchanged_in(app, earlier)
        elif not (paths := renderer.paths_read(app.name)):
            return True
        return any(earlier.entry(path) != claim.snapshot.tree.entry(path) for path in paths)

    def _is_renamed(self, ctx: Context, record: Record) -> bool:
        """The same files under another name. Two pipes, or two branches, are not the same files."""
        ours, theirs = ctx.target, record.status.target
        same = ours.source != "-" and theirs.but(ref=None, repo="") == ours.but(ref=None, repo="")
        by_hand = not record.status.daemon and record.name not in self._runtime.registry.apps
        return same and by_hand and _follows_our_ref(ctx, record)

    async def _is_foreseeable(self, ctx: Context, record: Record) -> bool:
        """Whether our render of the app is what its own next sync will apply."""
        if record.status.pin or (await read_requests(self._runtime.store.client, record.name)).pin:
            return False
        is_configured = record.name in self._runtime.registry.apps
        return is_configured or (_follows_our_ref(ctx, record) and not record.status.configured_in)


def _only_in(one: Build, other: Build) -> set[object]:
    """The kinds and names of the manifests that the other does not share."""
    ones, others = (each.render.manifests if each.render else () for each in (one, other))
    shared = set(map(id, others))
    keys = (ObjectId.of(each.body) for each in ones if id(each) not in shared)
    return {(key.type, key.name) for key in keys}


def _values_files(app: App) -> Iterator[str]:
    return (posixpath.normpath(posixpath.join(app.path.lstrip("/"), each)) for each in app.helm.values_files)


def _addressed(ctx: Context, key: ObjectId, namespace: str) -> ObjectId:
    resource = ctx.cluster.discovery.find(key.group, key.kind)
    return key._replace(namespace="" if resource and not resource.namespaced else key.namespace or namespace)


def _follows_our_ref(ctx: Context, record: Record) -> bool:
    ref = record.status.target.ref  # A pipeline names each commit anew.
    return ref == ctx.target.ref or bool(_COMMIT.fullmatch(ref or ""))


def _are_together(ours: str, theirs: str) -> bool:
    """The same repository, or directories of one checkout. Outside Git, directories side by side."""
    if ours == theirs or not (ours.startswith("/") and theirs.startswith("/")):
        return ours == theirs
    here = Path(ours)
    checkout = next((each for each in (here, *here.parents) if (each / ".git").exists()), None)
    return Path(theirs).is_relative_to(checkout) if checkout else Path(theirs).parent == here.parent
