"""Recorded state as people see it: for `status`, `history`, `wait` and the dashboard."""

import asyncio
import difflib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.model.errors import StateError, UsageError
from gitsync.model.objects import Json, ObjectId
from gitsync.model.status import Health, SyncStatus, Verdict
from gitsync.state import encoding, layout, leases, tips
from gitsync.state.client import StateClient, StateForbidden
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests, decode_requests
from gitsync.state.tips import Tip

DaemonState = Literal["running", "down", "none"]
_FINE = Verdict(Health.HEALTHY)


@dataclass(frozen=True)
class AppView:
    name: str
    state_namespace: str
    record: Record
    requests: Requests
    # The record's status with the inherited tip and any suspension laid over it. Show this one.
    status: Status

    @property
    def revision(self) -> str | None:
        return self.status.commit.revision if self.status.commit else None

    @property
    def parent(self) -> str | None:
        return self.status.lineage.parent if self.status.lineage else None

    @property
    def ok(self) -> bool:
        return self.status.sync is SyncStatus.SYNCED and self.status.health is Health.HEALTHY

    @property
    def pinned_to(self) -> str | None:
        pin = self.requests.pin or self.status.pin
        return pin.revision if pin else None

    def objects(self) -> dict[ObjectId, Verdict]:
        """The objects that Git wants, those that failed to apply, and hooks and prunes in trouble."""
        listed = {
            key: self.record.verdicts.get(key, _FINE)
            for key, entry in self.record.inventory.items()
            if not (entry.prune or entry.hook) or not self.record.verdicts.get(key, _FINE).ready
        }
        failed = {key: Verdict(Health.DEGRADED, cause, final=True) for key, cause in self.status.causes}
        return dict(sorted((listed | failed).items()))

    def departing(self) -> dict[ObjectId, str]:
        """The objects that Git has dropped and that are still there, each with the reason."""
        return {
            key: verdict.message if (verdict := self.record.verdicts.get(key)) else ""
            for key, entry in sorted(self.record.inventory.items())
            if entry.prune
        }

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "sync": self.status.sync.value,
            "health": self.status.health.value,
            "revision": self.revision,
            "healthyRevision": self.status.healthy_revision,
            "message": self.status.message,
            "leftBehind": self.status.left_behind,
            "objects": [
                key._asdict() | {"health": verdict.health.value, "message": verdict.message}
                for key, verdict in self.objects().items()
            ],
            "parent": self.parent,
            "stateNamespace": self.state_namespace,
            "pinnedRevision": self.pinned_to,
            "held": [key._asdict() for key in self.record.held()],
            "since": self.status.since.isoformat() if self.status.since else None,
        }


class Overview:
    """Two lists, and two watches if asked, whatever the number of apps."""

    def __init__(self, config_maps: StateClient, lease_client: StateClient) -> None:
        self._config_maps, self._leases = config_maps, lease_client
        self._records: dict[ObjectId, Record] = {}
        self._tips: dict[str, list[Tip]] = {}
        self._change = asyncio.Event()
        config_maps.listeners.append(self._changed)

    @classmethod
    async def open(
        cls, api: Api, namespace: str | None, *, watch: bool = False, fallback: str = ""
    ) -> "Overview":
        """With no namespace: all of them if the user may list them, else `fallback` or the context's."""
        config_maps = StateClient(api, CONFIG_MAPS, namespace or "")
        try:
            await config_maps.load(watch=watch)
        except StateForbidden:
            if namespace:
                raise
            return await cls.open(api, fallback or await api.default_namespace(), watch=watch)
        lease_client = StateClient(api, LEASES, config_maps.namespace)
        try:
            await lease_client.load(watch=watch)
        except StateForbidden:
            await config_maps.close()
            if namespace:
                raise
            return await cls.open(api, fallback or await api.default_namespace(), watch=watch)
        return cls(config_maps, lease_client)

    async def close(self) -> None:
        await asyncio.gather(self._config_maps.close(), self._leases.close())

    async def reconnect(self) -> None:
        """Reopens a watch that was refused, or raises the reason. Costs nothing while both are alive."""
        await self._config_maps.load(watch=True)
        await self._leases.load(watch=True)

    def _changed(self, object_id: ObjectId) -> None:
        self._records.pop(object_id, None)
        if layout.sort_of(object_id.name)[0] == layout.REPO:
            self._tips.pop(object_id.namespace, None)
        self._change.set()
        self._change = asyncio.Event()

    def next_change(self) -> asyncio.Event:
        """Take it before reading; it is set by the first change after that. A daemon's death sets nothing."""
        return self._change

    def names(self) -> list[tuple[str, str]]:
        """Each app's name and state namespace."""
        sorts = ((layout.sort_of(key.name), key.namespace) for key in self._config_maps.all_cached())
        return sorted((name, namespace) for (sort, name), namespace in sorts if sort == layout.APP)

    def apps(self) -> list[AppView]:
        return [view for name, namespace in self.names() if (view := self.find(name, namespace))]

    def app(self, name: str) -> AppView:
        """Raises UsageError if there is no such app, or one in each of several namespaces."""
        names = self.names()
        places = [namespace for other, namespace in names if other == name]
        if len(places) > 1:
            raise UsageError(
                f"app {name} is recorded in {', '.join(places)}. Choose one with --state-namespace"
            )
        if places and (view := self.find(name, places[0])):
            return view
        near = difflib.get_close_matches(name, [other for other, _ in names], n=1)
        hint = f"Did you mean {near[0]}?" if near else "`gitsync status` lists the apps"
        raise UsageError(f"there is no app named {name}. {hint}")

    def find(self, name: str, namespace: str) -> AppView | None:
        body = self._config_maps.cached(layout.name_of(layout.APP, name), namespace)
        if body is None:
            return None
        try:
            record = self._record(body)
            requests = decode_requests(
                self._config_maps.cached(layout.name_of(layout.REQUESTS, name), namespace)
            )
            status = tips.inherit(name, record.status, self.tips(namespace))
        except StateError as error:
            status = Status(sync=SyncStatus.FAILED, message=str(error))
            return AppView(name, namespace, Record(name, status), Requests(), status)
        if record.damaged:
            status = status.but(message="its inventory cannot be read whole; the next sync rebuilds it")
        if suspension := requests.suspension(datetime.now(UTC)):
            status = status.but(sync=SyncStatus.SUSPENDED, message=suspension.describe())
        return AppView(name, namespace, record, requests, status)

    def record(self, name: str, namespace: str) -> Record | None:
        """None also for one in a newer format."""
        body = self._config_maps.cached(layout.name_of(layout.APP, name), namespace)
        return self._record(body) if body and layout.is_readable(body) else None

    def records(self) -> dict[str, Record]:
        return {name: record for name, namespace in self.names() if (record := self.record(name, namespace))}

    def descendants(self, view: AppView) -> list[AppView]:
        """Each after its parent."""
        below: dict[str | None, list[str]] = {}
        for name, namespace in self.names():
            if (
                namespace == view.state_namespace
                and (record := self.record(name, namespace))
                and record.status.lineage
            ):
                below.setdefault(record.status.lineage.parent, []).append(name)
        found, pending = [], below.pop(view.name, [])[::-1]
        while pending:
            found.append(name := pending.pop())
            pending += below.pop(name, [])[::-1]
        return [
            each for name in found if name != view.name and (each := self.find(name, view.state_namespace))
        ]

    def _record(self, body: Json) -> Record:
        key = ObjectId.of(body)
        if key not in self._records or self._records[key].damaged:
            found = {
                name: self._config_maps.cached(name, key.namespace) for name in encoding.chunk_names(body)
            }
            self._records[key] = encoding.decode(
                body, {name: chunk for name, chunk in found.items() if chunk}
            )
        return self._records[key]

    def tips(self, namespace: str) -> list[Tip]:
        if namespace not in self._tips:
            self._tips[namespace] = [
                tip
                for key, body in self._config_maps.all_cached().items()
                if (key.namespace, layout.sort_of(key.name)[0]) == (namespace, layout.REPO)
                and (tip := tips.decode_tip(body))
            ]
        return self._tips[namespace]

    def is_healthy_at(self, view: AppView, revision: str) -> bool:
        """Whether that commit, or a later one that contains it, is running and healthy."""
        status = view.record.status
        at_commit = status.commit is not None and status.commit.revision == status.healthy_revision
        # The same commit with other settings is another revision.
        is_outdated = at_commit and status.healthy_render not in ("", status.render)
        return (
            view.status.health is Health.HEALTHY
            and not is_outdated
            and tips.contains(view.status.healthy_revision, revision, self.tips(view.state_namespace))
        )

    def daemon(self, views: list[AppView]) -> DaemonState:
        """`down` if any of these apps belongs to a daemon and none is alive in its namespace."""
        now = self._leases.api.server_time()
        found = self._leases.all_cached()
        alive = {
            key.namespace
            for key, body in found.items()
            if leases.is_daemon(body) and not leases.is_overdue(body, now)
        }
        expected = {
            view.state_namespace for view in views if view.status.daemon and not view.status.left_behind
        }
        if not views:
            expected = {key.namespace for key in found if layout.sort_of(key.name)[0] == layout.SHARD}
        if expected - alive:
            return "down"
        places = {view.state_namespace for view in views}
        return "running" if (alive & places if views else alive) else "none"
