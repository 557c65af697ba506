"""The other apps of this installation: what they want, and what they have let go."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from gitsync.config.app import App
from gitsync.config.rendering import Helm
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import ObjectId
from gitsync.source.sources import source_key
from gitsync.source.tree import Snapshot
from gitsync.state.record import Record
from gitsync.state.requests import read_requests
from gitsync.sync.concurrently import for_each
from gitsync.sync.engine import Engine, source_of
from gitsync.sync.prepare.revision import render_app
from gitsync.sync.record.left_behind import has_left
from gitsync.sync.round import Round

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# What others declare is fixed by the commit. This bounds the age of what their records say.
SURVEY_SECONDS = 2


@dataclass(frozen=True)
class Peer:
    """An app that shares our repository and our cluster, so that one commit can move objects to it."""

    app: App
    snapshot: Snapshot
    declared: set[ObjectId] | None  # None if it does not render


@dataclass
class Wants:
    by_object: dict[ObjectId, str] = field(default_factory=dict)  # to the app's name
    unrendered: list[Peer] = field(default_factory=list)


@dataclass
class _Survey:
    inputs: object = None
    answers: dict[str, Wants] = field(default_factory=dict)
    good_until: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_surveys: WeakKeyDictionary[Engine, defaultdict[object, _Survey]] = WeakKeyDictionary()


class Peers:
    """Reads nothing until asked: most syncs drop no object and meet no other app's."""

    def __init__(self, round: Round) -> None:
        self._round, self._engine = round, round.engine
        self._snapshot = round.engine.loader.latest(round.app)
        self._records: dict[str, Record] = {}
        self._peers: dict[str, Peer | None] = {}
        self._wants: Wants | None = None

    async def lets_go(self, name: str, key: ObjectId, we_had_it: bool) -> bool:
        """Whether the app whose mark is on the object no longer wants it."""
        if name not in self._records:
            self._records[name] = await self._engine.store.read(name)
        record = self._records[name]
        if has_left(self._engine, record) or self._is_renamed(record):
            return True
        entry = record.inventory.get(key)
        if record.stored and not record.damaged and (entry is None or entry.departure):
            return True
        took_it_from_us = we_had_it and entry is not None
        if not (took_it_from_us and self._may_be_ahead(record)) and await self._is_foreseeable(record):
            peer = await self._peer(record)
            if peer:
                return peer.declared is not None and key not in peer.declared
        return record.stored is None

    async def wants(self) -> Wants:
        if self._wants is None:
            wants = Wants()
            for name, answer in (await self._survey()).items():
                if name != self._round.app.name:
                    wants.by_object.update(answer.by_object)
                    wants.unrendered += answer.unrendered
            self._wants = wants
        return self._wants

    async def _survey(self) -> dict[str, Wants]:
        """One commit may make each of a thousand apps ask about all the others, so they share the answer."""
        engine, round = self._engine, self._round
        survey = _surveys.setdefault(engine, defaultdict(_Survey))[source_key(round.app), round.app.cluster]
        async with survey.lock:
            inputs = (self._snapshot and self._snapshot.commit, id(engine.settings))
            if survey.inputs != inputs or time.monotonic() > survey.good_until:
                records = {each.name: each for each in await engine.store.read_all()}
                answers = {name: Wants() for name in sorted(records.keys() | self._configured().keys())}
                await for_each(
                    answers, lambda name: self._ask(records.get(name) or Record(name), answers[name])
                )
                survey.inputs, survey.answers = inputs, answers
                survey.good_until = time.monotonic() + SURVEY_SECONDS
            return survey.answers

    async def blockers(self, known: Collection[str], revision: str | None) -> list[str]:
        """Apps that do not render, and are `known` blockers or have changed since that revision."""
        peers = (await self.wants()).unrendered
        return sorted(
            [each.app.name for each in peers if each.app.name in known or await self._changed(each, revision)]
        )

    async def _ask(self, record: Record, wants: Wants) -> None:
        if has_left(self._engine, record):
            return
        if record.status.target.cluster == self._round.target.cluster:
            wants.by_object.update(dict.fromkeys(record.status.contested, record.name))
        if (peer := await self._peer(record)) is None:
            return
        if peer.declared is not None:
            wants.by_object.update(dict.fromkeys(peer.declared, record.name))
        elif self._is_in_doubt(peer, record):
            wants.unrendered.append(peer)

    def _is_in_doubt(self, peer: Peer, record: Record) -> bool:
        assert self._snapshot
        status, snapshot = record.status, peer.snapshot
        if snapshot.commit != self._snapshot.commit and not _is_directory(self._round.target.source):
            return False
        if record.name in self._configured():
            return True
        # It may only need settings that we lack, or be gone.
        has_rendered = bool(status.render) and status.commit == snapshot.commit
        return not has_rendered and snapshot.tree.entry(status.target.path.removeprefix(".")) is not None

    async def _changed(self, peer: Peer, revision: str | None) -> bool:
        """Whether anything that its failing render read differs from that commit."""
        loader = self._engine.loader
        try:
            earlier = await loader.sources.at(self._round.app, revision) if revision else None
        except GitsyncError:
            return True
        return earlier is None or not loader.renderer.is_unchanged_in(peer.app, earlier.tree)

    def _configured(self) -> dict[str, App]:
        return self._engine.loader.known_apps(self._engine.settings.apps)

    def _is_renamed(self, record: Record) -> bool:
        """The same files under another name. Two pipes, or two branches, are not the same files."""
        ours, theirs = self._round.target, record.status.target
        same = ours.source != "-" and theirs.but(ref=None, repo="") == ours.but(ref=None, repo="")
        by_hand = not record.status.daemon and record.name not in self._configured()
        return same and by_hand and self._follows_our_ref(record)

    def _follows_our_ref(self, record: Record) -> bool:
        ref = record.status.target.ref  # A pipeline names each commit anew.
        return ref == self._round.target.ref or bool(_COMMIT.fullmatch(ref or ""))

    def _may_be_ahead(self, record: Record) -> bool:
        """Whether it may know a newer commit than we do."""
        commit, known = record.status.commit, self._snapshot.parents if self._snapshot else {}
        return not _is_directory(self._round.target.source) and not (commit and commit.revision in known)

    async def _is_foreseeable(self, record: Record) -> bool:
        """Whether our render of the app is what its own next sync will apply."""
        status = record.status
        if status.pin or (await read_requests(self._engine.store.shelf, record.name)).pin:
            return False
        if record.name in self._configured():
            return True
        return self._follows_our_ref(record) and not status.configured_in

    async def _peer(self, record: Record) -> Peer | None:
        if record.name not in self._peers:
            app = self._app_for(record)
            snapshot = await self._snapshot_for(app) if app else None
            peer = Peer(app, snapshot, await self._declarations(app, snapshot)) if app and snapshot else None
            self._peers[record.name] = peer
        return self._peers[record.name]

    def _app_for(self, record: Record) -> App | None:
        mine, ours, theirs = self._round.app, self._round.target, record.status.target
        if self._snapshot is None or mine.repo == "-":
            return None
        if app := self._configured().get(record.name):
            return app if app.cluster == mine.cluster and _are_together(ours.source, source_of(app)) else None
        if theirs.cluster != ours.cluster or not _are_together(ours.source, theirs.source):
            return None
        source = {"ref", "auth", "submodules", "signed_by", "cluster"}
        return App(
            name=record.name,
            repo=mine.repo if theirs.source == ours.source else theirs.source,
            path=theirs.path,
            namespace=theirs.namespace,
            helm=Helm(values_files=theirs.values),
        ).model_copy(update={name: getattr(mine, name) for name in source})

    async def _snapshot_for(self, app: App) -> Snapshot | None:
        """`main`, the remote's HEAD and a URL spelt another way may all lead to our commit."""
        if source_key(app) == source_key(self._round.app):
            return self._snapshot
        try:
            return await self._engine.loader.sources.fetch(app)
        except GitsyncError:
            return None

    async def _declarations(self, app: App, snapshot: Snapshot) -> set[ObjectId] | None:
        try:
            render = await render_app(self._engine, app, snapshot)
        except GitsyncError:
            return None
        namespace = app.namespace or await self._round.api.default_namespace()
        return {self._addressed(ObjectId.of(each.body), namespace) for each in render.manifests}

    def _addressed(self, key: ObjectId, namespace: str) -> ObjectId:
        resource = self._round.cluster.discovery.find(key.group, key.kind)
        return key._replace(
            namespace="" if resource and not resource.namespaced else key.namespace or namespace
        )


def _is_directory(source: str) -> bool:
    return source.startswith("/")


def _are_together(ours: str, theirs: str) -> bool:
    """The same repository, or directories of one checkout. Outside Git, directories side by side."""
    if ours == theirs or not (_is_directory(ours) and _is_directory(theirs)):
        return ours == theirs
    here = Path(ours)
    checkout = next((each for each in (here, *here.parents) if (each / ".git").exists()), None)
    return Path(theirs).is_relative_to(checkout) if checkout else Path(theirs).parent == here.parent
