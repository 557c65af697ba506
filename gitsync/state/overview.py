"""Recorded state as people see it: for `status`, `history`, `wait` and the dashboard."""

import asyncio
import difflib
import time
from collections import defaultdict
from datetime import UTC, datetime

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import CONFIG_MAPS, LEASES
from gitsync.config.names import fleet_of
from gitsync.model.errors import StateError, UsageError
from gitsync.model.objects import Json, ObjectId
from gitsync.model.status import Health, SyncStatus
from gitsync.state import encoding, layout, tips
from gitsync.state.client import StateClient, StateForbidden
from gitsync.state.daemons import Daemons, DaemonState
from gitsync.state.fleet_status import fleet_status, in_its_stage
from gitsync.state.record import Record, Status
from gitsync.state.requests import Requests, cached_requests, decode_requests, of_stage
from gitsync.state.stages import Progress, decode_progress
from gitsync.state.tips import Tip
from gitsync.state.views import AppView, StageView


class Overview:
    """Two lists, and two watches if asked, whatever the number of apps."""

    def __init__(self, config_maps: StateClient, lease_client: StateClient) -> None:
        self._config_maps, self._leases = config_maps, lease_client
        self._records: dict[ObjectId, Record] = {}
        self._tips: dict[str, list[Tip]] = {}
        self._progress: dict[tuple[str, str], Progress] = {}
        # The names of the records, by their namespace and what comes before any dot.
        self._names: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._change = asyncio.Event()
        for object_id in config_maps.all_cached():
            self._changed(object_id)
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

    async def confirm(self, max_age: float) -> None:
        """Makes sure that the Leases are current now, and the records no older than that, or raises.

        It asks for what only a working etcd can answer, and finds out a watch that has died in silence.
        """
        started = time.monotonic()
        await self.reconnect()
        are_leases_current = await self._leases.confirm(started)
        await self._config_maps.confirm(started - (max_age if are_leases_current else 0))

    def _changed(self, object_id: ObjectId) -> None:
        self._records.pop(object_id, None)
        (sort, name), namespace = layout.sort_of(object_id.name), object_id.namespace
        if sort == layout.REPO:
            self._tips.pop(namespace, None)
        elif sort == layout.STAGES:
            self._progress.pop((name, namespace), None)
        elif sort == layout.APP and self._config_maps.cached(object_id.name, namespace):
            self._names[fleet_of(name), namespace].add(name)
        elif sort == layout.APP:
            self._names[fleet_of(name), namespace].discard(name)
        self._change.set()
        self._change = asyncio.Event()

    def next_change(self) -> asyncio.Event:
        """Take it before reading; it is set by the first change after that. A daemon's death sets nothing."""
        return self._change

    def names(self) -> list[tuple[str, str]]:
        """Each app's name and state namespace. A fleet stands for its targets."""
        fleets = set(self._of_sort(layout.STAGES))
        return sorted(
            fleets
            | {each for each in self._of_sort(layout.APP) if (fleet_of(each[0]), each[1]) not in fleets}
        )

    def places_of(self, name: str) -> list[str]:
        """The state namespaces that have this app or target."""
        return sorted(
            {
                place
                for sort in (layout.APP, layout.STAGES)
                for other, place in self._of_sort(sort)
                if other == name
            }
        )

    def _of_sort(self, wanted: str) -> list[tuple[str, str]]:
        sorts = ((layout.sort_of(key.name), key.namespace) for key in self._config_maps.all_cached())
        return [(name, namespace) for (sort, name), namespace in sorts if sort == wanted]

    def apps(self) -> list[AppView]:
        return [view for name, namespace in self.names() if (view := self.find(name, namespace))]

    def app(self, name: str) -> AppView:
        """Raises UsageError if there is no such app, or one in each of several namespaces."""
        places = self.places_of(name)
        if len(places) > 1:
            raise UsageError(
                f"app {name} is recorded in {', '.join(places)}. Choose one with --state-namespace"
            )
        if places and (view := self.find(name, places[0])):
            return view
        near = difflib.get_close_matches(name, [other for other, _ in self.names()], n=1)
        hint = f"Did you mean {near[0]}?" if near else "`gitsync status` lists the apps"
        raise UsageError(f"there is no app named {name}. {hint}")

    def find(self, name: str, namespace: str) -> AppView | None:
        try:
            is_fleet = self._config_maps.cached(layout.name_of(layout.STAGES, name), namespace)
            return self._fleet(name, namespace) if is_fleet else self._single(name, namespace)
        except StateError as error:
            status = Status(sync=SyncStatus.FAILED, message=str(error))
            return AppView(name, namespace, Record(name, status), Requests(), status)

    def has_leftovers(self, fleet: str, namespace: str) -> bool:
        records = (self.record(name, namespace) for name in self._names[fleet, namespace])
        return any(each and each.status.left_behind for each in records)

    def _single(self, name: str, namespace: str) -> AppView | None:
        if (body := self._config_maps.cached(layout.name_of(layout.APP, name), namespace)) is None:
            return None
        record = self._record(body)
        status, member = tips.inherit(name, record.status, self.tips(namespace)), record.status.member
        requests = cached_requests(self._config_maps, name, member.stage if member else None, namespace)
        if member and not requests.pin:
            status = in_its_stage(name, status, self._progress_of(fleet_of(name), namespace))
        if record.damaged:
            status = status.but(message="its inventory cannot be read whole; the next sync rebuilds it")
        return AppView(name, namespace, record, requests, _with_suspension(status, requests))

    def _fleet(self, name: str, namespace: str) -> AppView:
        progress = self._progress_of(name, namespace)
        asked = self._config_maps.cached(layout.name_of(layout.REQUESTS, name), namespace)
        targets = {
            each: view
            for each in sorted(self._names[name, namespace])
            if (view := self._single(each, namespace))
        }
        living = {each: view for each, view in targets.items() if not view.status.left_behind}
        stages = tuple(
            StageView(
                stage,
                progress,
                of_stage(asked, stage.name),
                tuple(living[each] for each in stage.targets if each in living),
            )
            for stage in progress.stages
            if stage.name
        )
        status, requests = (
            fleet_status(progress, {each: view.status for each, view in targets.items()}),
            decode_requests(asked),
        )
        shown = _with_suspension(status, requests)
        return AppView(
            name, namespace, Record(name, status), requests, shown, progress, tuple(targets.values()), stages
        )

    def _progress_of(self, name: str, namespace: str) -> Progress:
        if (name, namespace) not in self._progress:
            body = self._config_maps.cached(layout.name_of(layout.STAGES, name), namespace)
            self._progress[name, namespace] = decode_progress(body)
        return self._progress[name, namespace]

    def record(self, name: str, namespace: str) -> Record | None:
        """None also for one in a newer format."""
        body = self._config_maps.cached(layout.name_of(layout.APP, name), namespace)
        return self._record(body) if body and layout.is_readable(body) else None

    def records(self) -> dict[str, Record]:
        found = self._of_sort(layout.APP)
        return {name: record for name, namespace in sorted(found) if (record := self.record(name, namespace))}

    def descendants(self, view: AppView) -> list[AppView]:
        """Each after its parent. Those of a fleet's targets are the fleet's too."""
        below: dict[str | None, list[str]] = {}
        listed = set(self.names())
        for name, namespace in sorted(self._of_sort(layout.APP)):
            record = self.record(name, namespace) if namespace == view.state_namespace else None
            if record and record.status.lineage:
                shown = name if (name, namespace) in listed else fleet_of(name)
                below.setdefault(record.status.lineage.parent, []).append(shown)
        found: dict[str, None] = {}
        pending = [name for each in (view, *view.targets) for name in below.pop(each.name, [])][::-1]
        while pending:
            found[name := pending.pop()] = None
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

    def daemons(self) -> Daemons:
        return Daemons(self._leases.all_cached(), self._leases.api.server_time())

    def daemon(self, views: list[AppView]) -> DaemonState:
        return self.daemons().state(views)


def _with_suspension(status: Status, requests: Requests) -> Status:
    suspension = requests.suspension(datetime.now(UTC))
    if status.is_suspended and not status.left_behind:
        return status.but(sync=SyncStatus.SUSPENDED, message="suspended by its settings")
    return status.but(sync=SyncStatus.SUSPENDED, message=suspension.describe()) if suspension else status
