"""The data that the garbage collector would delete along with the objects that gitsync deletes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Discovery, Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.model.objects import Json, ObjectId, dig

MAX_NAMED = 10

# An object's UID, with its owners' UIDs.
Owners = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Collateral:
    # For each deleted object, the claims, volumes, Namespaces and CRDs that go with it.
    data: Mapping[ObjectId, tuple[ObjectId, ...]] = field(default_factory=dict)
    # What gitsync may not read, for each deleted custom resource that may own data there.
    unreadable: Mapping[ObjectId, str] = field(default_factory=dict)

    def describe(self, key: ObjectId) -> str:
        """Follows "deleting KEY". Empty if nothing of value goes with it."""
        if data := self.data.get(key):
            more = f" and {len(data) - MAX_NAMED} more" if data[MAX_NAMED:] else ""
            return f"also deletes {', '.join(map(str, data[:MAX_NAMED]))}{more}"
        if what := self.unreadable.get(key):
            return f"may also delete volumes, and gitsync may not read {what} to find out"
        return ""


def collected_by(uid: str, owners: Owners, deleted: Mapping[str, ObjectId]) -> frozenset[ObjectId]:
    """The deletions that take this object along. It goes only once every one of its owners has."""

    def visit(uid: str, path: frozenset[str]) -> frozenset[ObjectId]:
        if uid in deleted:
            return frozenset({deleted[uid]})
        causes = [] if uid in path else [visit(each, path | {uid}) for each in owners.get(uid, ())]
        return frozenset().union(*causes) if all(causes) else frozenset()

    return visit(uid, frozenset())


async def find_collateral(api: Api, discovery: Discovery, going: Mapping[ObjectId, LiveObject]) -> Collateral:
    """Costs one list of claims for each namespace, and a read for each owner above a claim."""
    graph = _OwnerGraph(api, discovery, going)
    data: defaultdict[ObjectId, set[ObjectId]] = defaultdict(set)
    for resource in filter(None, (discovery.find(*kind) for kind in sorted(kinds.PRECIOUS))):
        for body in await graph.within_reach(resource, {key.namespace for key in going}):
            key = ObjectId.of(body)
            if key not in going and "deletionTimestamp" not in body["metadata"]:
                await graph.climb(body)
                for cause in collected_by(body["metadata"]["uid"], graph.owners, graph.deleted):
                    data[cause].add(key)
    unreadable = {
        key: what
        for namespace, what in graph.unreadable.items()
        for key in going
        if kinds.is_custom(key.type) and key.namespace in (namespace, "")
    }
    return Collateral({key: tuple(sorted(found)) for key, found in data.items()}, unreadable)


class _OwnerGraph:
    def __init__(self, api: Api, discovery: Discovery, going: Mapping[ObjectId, LiveObject]) -> None:
        self._api, self._discovery = api, discovery
        self.deleted = {live.uid: key for key, live in going.items()}
        self.owners: dict[str, tuple[str, ...]] = {}
        self.unreadable: dict[str, str] = {}  # by namespace
        self._namespaces = {key.name: key for key in going if key.type == kinds.NAMESPACE}
        self._definitions = {
            kinds.defined_by(live.body()): key for key, live in going.items() if key.type == kinds.CRD
        }
        self._bodies: dict[str, Json | None] = {}

    async def within_reach(self, resource: Resource, namespaces: set[str]) -> list[Json]:
        """An owner in a namespace has its dependents there. A cluster-wide one may have them anywhere."""
        everywhere = await self._list(resource, "") if "" in namespaces else None
        if everywhere is not None or not resource.namespaced:
            return everywhere or []
        return [body for each in sorted(namespaces - {""}) for body in await self._list(resource, each) or ()]

    async def _list(self, resource: Resource, namespace: str) -> list[Json] | None:
        try:
            items = await self._api.metadata(resource.path(namespace))
        except ApiError as error:
            if error.transient:
                raise
            self.unreadable[namespace] = resource.plural
            return None
        return [item | {"apiVersion": resource.api_version, "kind": resource.kind} for item in items]

    async def climb(self, body: Json) -> None:
        key, uid = ObjectId.of(body), body["metadata"]["uid"]
        if uid in self.owners or uid in self.deleted:
            return
        if container := self._namespaces.get(key.namespace) or self._definitions.get(key.type):
            self.deleted[uid] = container
            return
        self.owners[uid] = ()
        for reference in body["metadata"].get("ownerReferences") or ():
            owner = await self._owner(reference, key.namespace)
            if owner and not _is_scratch_space(key, owner):
                self.owners[uid] += (reference["uid"],)
                await self.climb(owner)

    async def _owner(self, reference: Json, namespace: str) -> Json | None:
        """None for one that is gone. One that cannot be read may be any of those that go."""
        uid, kind = reference["uid"], reference["kind"]
        bare = {"apiVersion": reference["apiVersion"], "kind": kind, "metadata": {"uid": uid}}
        if uid not in self._bodies and uid not in self.deleted:
            resource = self._discovery.find(reference["apiVersion"].rpartition("/")[0], kind)
            try:
                if resource is None:
                    raise ApiError(404, {})
                found = await self._api.find(resource.path(namespace, reference["name"]))
            except ApiError as error:
                if error.transient:
                    raise
                self.unreadable[namespace], found = f"{kind} {reference['name']}", bare
            self._bodies[uid] = found if found and found["metadata"]["uid"] == uid else None
        return self._bodies.get(uid, bare)


def _is_scratch_space(claim: ObjectId, owner: Json) -> bool:
    """An ephemeral volume goes with every restart of its pod."""
    volumes = dig(owner, "spec", "volumes") if ObjectId.of(owner).type == kinds.POD else None
    return any(
        "ephemeral" in each and claim.name == f"{owner['metadata']['name']}-{each['name']}"
        for each in volumes or ()
    )
