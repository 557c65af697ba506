"""The other apps of this installation: what they want, and what they have let go."""

from dataclasses import dataclass, field

from gitsync.config.app import App
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.source.sources import source_key
from gitsync.state.record import Record
from gitsync.state.requests import read_requests
from gitsync.sync.concurrently import for_each
from gitsync.sync.prepare.revision import render_app
from gitsync.sync.record.left_behind import has_left
from gitsync.sync.round import Round


@dataclass
class Wants:
    by_object: dict[ObjectId, str] = field(default_factory=dict)  # to the app's name
    unrendered: list[App] = field(default_factory=list)


class Peers:
    """Reads nothing until asked: most syncs drop no object and meet no other app's."""

    def __init__(self, round: Round) -> None:
        self._round, self._engine = round, round.engine
        self._snapshot = round.engine.loader.latest(round.app)
        self._records: dict[str, Record] = {}
        self._declared: dict[str, set[ObjectId] | None] = {}
        self._wants: Wants | None = None

    async def lets_go(self, name: str, key: ObjectId, we_had_it: bool) -> bool:
        """Whether the app whose mark is on the object no longer wants it."""
        record = self._records.get(name) or self._records.setdefault(
            name, await self._engine.store.read(name)
        )
        if has_left(self._engine, record) or self._is_renamed(record):
            return True
        entry = record.inventory.get(key)
        if record.stored and not record.damaged and (entry is None or entry.departure):
            return True
        # If it took the object from us, it may know a newer commit than we do.
        app = self._app_for(name, record)
        if app and not (we_had_it and entry) and not await self._is_pinned(record):
            declared = await self._declarations(app)
            return declared is not None and key not in declared
        return record.stored is None

    async def wants(self) -> Wants:
        if self._wants is None:
            wants = Wants()
            records = {each.name: each for each in await self._engine.store.read_all()}
            names = (records.keys() | self._configured().keys()) - {self._round.app.name}

            async def ask(name: str) -> None:
                await self._ask(records.get(name) or Record(name), wants)

            await for_each(sorted(names), ask)
            self._wants = wants
        return self._wants

    async def _ask(self, record: Record, wants: Wants) -> None:
        if has_left(self._engine, record):
            return
        if record.status.target.cluster == self._round.target.cluster:
            wants.by_object.update(dict.fromkeys(record.status.contested, record.name))
        if (app := self._app_for(record.name, record)) is None:
            return
        if (declared := await self._declarations(app)) is not None:
            wants.by_object.update(dict.fromkeys(declared, app.name))
        elif app.name in self._configured() or not self._speaks_for_itself(record):
            wants.unrendered.append(app)

    def _speaks_for_itself(self, record: Record) -> bool:
        """An app from another configuration may need settings that we lack."""
        assert self._snapshot
        status = record.status
        has_rendered = bool(status.render) and status.commit == self._snapshot.commit
        return has_rendered or self._snapshot.tree.entry(status.target.path.removeprefix(".")) is None

    async def changed_since(self, app: App, revision: str | None) -> bool:
        """Whether anything that its failing render read differs from that commit."""
        try:
            earlier = await self._engine.loader.sources.at(self._round.app, revision) if revision else None
        except GitsyncError:
            return True
        return earlier is None or not self._engine.loader.renderer.is_unchanged_in(app, earlier.tree)

    def _configured(self) -> dict[str, App]:
        return self._engine.loader.known_apps(self._engine.settings.apps)

    def _app_for(self, name: str, record: Record) -> App | None:
        """The app, if it comes from our repository and ref and goes to our cluster."""
        mine, ours, theirs = self._round.app, self._round.target, record.status.target
        if self._snapshot is None or mine.repo == "-":
            return None
        if app := self._configured().get(name):
            return app if (source_key(app), app.cluster) == (source_key(mine), mine.cluster) else None
        if (theirs.source, theirs.ref, theirs.cluster) != (ours.source, ours.ref, ours.cluster):
            return None
        return App(
            name=name, repo=mine.repo, path=theirs.path, namespace=theirs.namespace, cluster=mine.cluster
        )

    def _is_renamed(self, record: Record) -> bool:
        same = record.status.target.but(ref=None, repo="") == self._round.target.but(ref=None, repo="")
        return same and not record.status.daemon and record.name not in self._configured()

    async def _is_pinned(self, record: Record) -> bool:
        return bool(record.status.pin or (await read_requests(self._engine.store.shelf, record.name)).pin)

    async def _declarations(self, app: App) -> set[ObjectId] | None:
        """At our commit; None if it does not render."""
        if app.name not in self._declared:
            assert self._snapshot
            try:
                render = await render_app(self._engine, app, self._snapshot)
            except GitsyncError:
                self._declared[app.name] = None
            else:
                namespace = app.namespace or await self._round.api.default_namespace()
                keys = (ObjectId.of(each.body) for each in render.manifests)
                self._declared[app.name] = {self._addressed(key, namespace) for key in keys}
        return self._declared[app.name]

    def _addressed(self, key: ObjectId, namespace: str) -> ObjectId:
        resource = self._round.cluster.discovery.find(key.group, key.kind)
        return key._replace(
            namespace="" if resource and not resource.namespaced else key.namespace or namespace
        )
