"""One app's objects as they are in the cluster, read from the shared mirrors."""

from collections import Counter
from collections.abc import Iterable, Iterator

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.mirror import Mirror
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, labels
from gitsync.model.redact import protect_object
from gitsync.sync.concurrently import for_each
from gitsync.sync.view.cluster import ClusterView

# Past this, one list of the whole cluster is cheaper than one for each namespace.
MAX_NAMESPACES_LISTED = 4

Scope = tuple[Resource, str]


class LiveView:
    def __init__(self, cluster: ClusterView, api: Api, state_namespace: str) -> None:
        self._cluster, self._api, self._state_namespace = cluster, api, state_namespace
        self._mirrors: dict[Scope, Mirror[LiveObject]] = {}
        self._refusals: dict[Scope, ApiError] = {}

    def is_served(self, resource: Resource) -> bool:
        return resource.version in self._cluster.discovery.versions(resource.group, resource.kind)

    async def open(self, scopes: Iterable[Scope]) -> None:
        alive = {scope for scope, mirror in self._mirrors.items() if not mirror.lost}
        wanted = set(scopes) - alive - self._refusals.keys()
        spread = Counter(resource for resource, _ in wanted)

        async def open_one(scope: Scope) -> None:
            wide = spread[scope[0]] > MAX_NAMESPACES_LISTED
            try:
                self._mirrors[scope] = await self._cluster.ours.open(*scope, self._api, wide=wide)
            except ApiError as error:
                self._refusals[scope] = error
                if error.code != 403:
                    await self._cluster.discovery.refresh(max_age=1)

        await for_each([scope for scope in wanted if self.is_served(scope[0])], open_one)

    def get(self, resource: Resource, key: ObjectId) -> LiveObject | None:
        """None also for an object without our label, and where the list was refused."""
        mirror = self._mirrors.get((resource, key.namespace))
        return mirror.get(key) if mirror else None

    def all(self) -> Iterator[tuple[ObjectId, LiveObject]]:
        """Of every app, in the kinds and namespaces opened so far."""
        for (_, namespace), mirror in self._mirrors.items():
            yield from mirror.within(namespace).items()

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
        mirror = self._mirrors.get((resource, body["metadata"].get("namespace", "")))
        if mirror and labels(body).get(marks.STATE_NAMESPACE) == self._state_namespace:
            mirror.note(body)

    def forget(self, resource: Resource, key: ObjectId) -> None:
        if mirror := self._mirrors.get((resource, key.namespace)):
            mirror.forget(key)
