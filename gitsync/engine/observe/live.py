"""One app's objects as they are in the cluster, read from the shared informers."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.informer import Informer
from gitsync.cluster.live import LiveObject
from gitsync.engine.concurrently import for_each
from gitsync.engine.observe.cluster import ClusterView
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, labels
from gitsync.model.redact import protect_object

# Past this, one list of the whole cluster is cheaper than one for each namespace.
MAX_NAMESPACES_LISTED = 4

Scope = tuple[Resource, str]


class LiveView:
    def __init__(self, cluster: ClusterView, api: Api, state_namespace: str) -> None:
        self._cluster, self._api, self._state_namespace = cluster, api, state_namespace
        self._informers: dict[Scope, Informer[LiveObject]] = {}
        self._refusals: dict[Scope, ApiError] = {}

    def is_served(self, resource: Resource) -> bool:
        return resource.version in self._cluster.discovery.versions(resource.group, resource.kind)

    async def open(self, scopes: Iterable[Scope]) -> None:
        alive = {scope for scope, informer in self._informers.items() if not informer.stale}
        wanted = set(scopes) - alive - self._refusals.keys()
        spread = Counter(resource for resource, _ in wanted)

        async def open_one(scope: Scope) -> None:
            wide = spread[scope[0]] > MAX_NAMESPACES_LISTED
            try:
                self._informers[scope] = await self._cluster.ours.open(*scope, self._api, wide=wide)
            except ApiError as error:
                self._refusals[scope] = error
                if error.code != 403:
                    await self._cluster.discovery.refresh(max_age=1)

        await for_each([scope for scope in wanted if self.is_served(scope[0])], open_one)

    def get(self, resource: Resource, key: ObjectId) -> LiveObject | None:
        """None also for an object without our label, and where the list was refused."""
        informer = self._informers.get((resource, key.namespace))
        return informer.get(key) if informer else None

    async def confirm(self, since: float) -> bool:
        """Makes sure that all of it was current at or after that moment. False if it had to be corrected."""
        return all(await asyncio.gather(*(each.confirm(since) for each in set(self._informers.values()))))

    def refusal(self, resource: Resource, key: ObjectId) -> ApiError | None:
        return self._refusals.get((resource, key.namespace)) if self._refusals else None

    async def fetch(self, resource: Resource, key: ObjectId) -> LiveObject | None:
        """Asks the server, and so finds an object whatever its labels."""
        body = await self._api.find(resource.path_of(key))
        if body is None:
            self.forget(resource, key)
            return None
        protect_object(body)
        self.note(resource, body)
        return LiveObject(body)

    def note(self, resource: Resource, body: Json) -> None:
        informer = self._informers.get((resource, body["metadata"].get("namespace", "")))
        if informer and labels(body).get(marks.STATE_NAMESPACE) == self._state_namespace:
            informer.note(body)

    def forget(self, resource: Resource, key: ObjectId) -> None:
        if informer := self._informers.get((resource, key.namespace)):
            informer.forget(key)
