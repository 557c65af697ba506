"""What an app's objects own in the cluster, down to pods. Watched only while someone looks at the app."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import PODS, Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.informer import Informer
from gitsync.health.assess import assess, needs_hints
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, ObjectId, annotations, dig
from gitsync.model.status import Verdict
from gitsync.state.record import Record, Target
from gitsync.state.views import AppView

MAX_NAMESPACES = 10
REREAD_SECONDS = 5

_REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets", True)
_JOBS = Resource("batch", "v1", "Job", "jobs", True)
_WORKLOADS = tuple(
    Resource("apps", "v1", kind, f"{kind.lower()}s", True)
    for kind in ("Deployment", "StatefulSet", "DaemonSet")
)
_BELOW = {
    ("apps", "Deployment"): (PODS, _REPLICA_SETS),
    ("apps", "ReplicaSet"): (PODS,),
    ("apps", "StatefulSet"): (PODS,),
    ("apps", "DaemonSet"): (PODS,),
    ("batch", "CronJob"): (PODS, _JOBS),
    ("batch", "Job"): (PODS,),
    ("", "ReplicationController"): (PODS,),
}
_BELOW_A_CUSTOM_RESOURCE = (PODS, _REPLICA_SETS, _JOBS, *_WORKLOADS)


class Child(NamedTuple):
    id: ObjectId
    uid: str
    owners: tuple[tuple[ObjectId, str], ...]  # each with its UID
    verdict: Verdict
    facts: tuple[str, ...]
    created: str


class _Scope(NamedTuple):
    resource: Resource
    namespace: str
    cluster: str
    user: str | None


class Owned:
    def __init__(self, api: Api, api_for: Callable[[str], Api | None]) -> None:
        self._api, self._api_for = api, api_for
        self._record: Record | None = None
        self._readers: dict[_Scope, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._found: dict[_Scope, Informer[Child] | str] = {}  # or the reason why not
        self._by_owner: dict[ObjectId, list[tuple[str, Child]]] | None = None
        self._unwatched_namespaces = 0
        self.version = 0

    def follow(self, view: AppView | None) -> None:
        """Watches what this app's objects can own, and nothing else."""
        if view and view.record is self._record:
            return
        self._record = view.record if view else None
        wanted = self._scopes(view.record, view.status.target) if view else []
        for scope in self._readers.keys() - wanted:
            self._readers.pop(scope).cancel()
            self._found.pop(scope, None)
            self._changed()
        for scope in wanted:
            if view and scope not in self._readers:
                task = self._readers[scope] = asyncio.create_task(self._read(view.name, scope))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        self.follow(None)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def loading(self) -> bool:
        return len(self._found) < len(self._readers)

    @property
    def trouble(self) -> str:
        """One line, however many reads failed."""
        for scope in self._readers:
            if isinstance(reason := self._found.get(scope), str):
                return reason
        if self._unwatched_namespaces > 0:
            return f"Pods are shown for {MAX_NAMESPACES} of this app's namespaces, those with problems first."
        return ""

    def children(self, owner: ObjectId, uid: str) -> list[Child]:
        """With no UID, as for an object whose first sync is under way, the name decides."""
        if self._by_owner is None:
            self._by_owner = defaultdict(list)
            informers = (found for found in self._found.values() if isinstance(found, Informer))
            for child in (child for informer in informers for child in informer.all().values()):
                for key, owner_uid in child.owners:
                    self._by_owner[key].append((owner_uid, child))
        return [child for owner_uid, child in self._by_owner.get(owner, ()) if uid in ("", owner_uid)]

    def _scopes(self, record: Record, target: Target) -> list[_Scope]:
        troubled = [key for key, verdict in record.verdicts.items() if not verdict.ready]
        below: dict[str, dict[Resource, None]] = defaultdict(dict)
        for key in (*troubled, *record.inventory):
            resources = _BELOW_A_CUSTOM_RESOURCE if needs_hints(*key.type) else _BELOW.get(key.type)
            if resources and key.namespace:
                below[key.namespace].update(dict.fromkeys(resources))
        self._unwatched_namespaces = len(below) - MAX_NAMESPACES
        return [
            _Scope(resource, namespace, target.cluster, target.service_account)
            for namespace in list(below)[:MAX_NAMESPACES]
            for resource in below[namespace]
        ]

    async def _read(self, app: str, scope: _Scope) -> None:
        """Goes on after a refusal, so that a right granted while the page is open takes effect."""
        while True:
            try:
                await self._informer(app, scope)
            except GitsyncError as error:
                self._found[scope] = _explain(error, scope)
                self._changed()
                await asyncio.sleep(REREAD_SECONDS)

    async def _informer(self, app: str, scope: _Scope) -> None:
        api = self._api_for(app) if scope.cluster else self._api
        if api is None:
            raise GitsyncError(f"this app runs in another cluster, {scope.cluster}. Look there with kubectl")
        informer = Informer(
            api.acting_as(scope.user), scope.resource, scope.namespace, {}, _child, self._changed
        )
        try:
            await informer.refresh()
            informer.follow()
            self._found[scope] = informer
            self._changed()
            while not informer.lost:
                await asyncio.sleep(REREAD_SECONDS)
        finally:
            await informer.close()

    def _changed(self, *_: object) -> None:
        self._by_owner = None
        self.version += 1


def _explain(error: GitsyncError, scope: _Scope) -> str:
    if not (isinstance(error, ApiError) and error.code == 403):
        return f"Pods are not shown: {error}."
    if "cannot impersonate" in error.message:
        return f"Pods are not shown: not allowed to act as {scope.user}. Ask for the right to impersonate it."
    return (
        f"Pods are not shown: {scope.user or 'this user'} may not list {scope.resource.plural} "
        f"in namespace {scope.namespace}. Ask for the right to list and watch them."
    )


def _child(body: Json) -> Child | None:
    metadata, key = body["metadata"], ObjectId.of(body)
    retired = key.kind == "ReplicaSet" and not (
        dig(body, "spec", "replicas") or dig(body, "status", "replicas")
    )
    if retired or not metadata.get("ownerReferences"):
        return None
    owners = tuple(
        (
            ObjectId(owner["apiVersion"].rpartition("/")[0], owner["kind"], key.namespace, owner["name"]),
            owner["uid"],
        )
        for owner in metadata["ownerReferences"]
    )
    return Child(key, metadata["uid"], owners, assess(body), _facts(body), metadata["creationTimestamp"])


def _facts(body: Json) -> tuple[str, ...]:
    if body["kind"] == "Pod":
        node = dig(body, "spec", "nodeName")
        restarts = sum(each.get("restartCount", 0) for each in dig(body, "status", "containerStatuses") or ())
        facts = [
            f"{restarts} restart{'s' * (restarts > 1)}" if restarts else "",
            node and f"on {node}",
        ]
    else:
        revision = annotations(body).get("deployment.kubernetes.io/revision")
        containers = dig(body, "spec", "template", "spec", "containers") or ()
        facts = [revision and f"revision {revision}", *(each.get("image") for each in containers[:3])]
    return tuple(filter(None, facts))
