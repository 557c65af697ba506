"""Namespaces and CRDs: deleting one deletes everything in it."""

from collections.abc import Collection, Iterable, Mapping

from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.prune.claims import kept_by
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, dig, labels

CONTAINERS = (kinds.NAMESPACE, kinds.CRD)


def needed_by_an_app(ctx: Context, key: ObjectId, body: Json, wanted: Mapping[ObjectId, str]) -> str | None:
    """Why the container must stay, by what apps declare."""
    if key.type == kinds.NAMESPACE:
        if key.name == ctx.state_namespace and not ctx.target.cluster:
            return "gitsync keeps its state there"
        if key.name == ctx.target.namespace and ctx.app.create_namespace:
            return "createNamespace keeps it"
    found = first_inside(key, body, wanted)
    return f"app {wanted[found]} still wants {found}" if found else None


def first_inside(key: ObjectId, body: Json, among: Iterable[ObjectId]) -> ObjectId | None:
    if key.type == kinds.NAMESPACE:
        return next((each for each in among if each.namespace == key.name), None)
    return next((each for each in among if each.type == kinds.defined_by(body)), None)


async def needed_by_its_contents(
    ctx: Context, key: ObjectId, body: Json, going: Collection[ObjectId], uninstalling: bool
) -> str | None:
    """Why the container must stay, by what is in it now. Costs a request for each kind."""
    discovery, reasons = ctx.cluster.discovery, []
    if key.type == kinds.NAMESPACE:
        namespace, resources = key.name, [each for each in discovery.preferred() if each.namespaced]
    else:
        namespace, resources = "", list(filter(None, [discovery.find(*kinds.defined_by(body))]))

    async def look_into(resource: Resource) -> None:
        try:
            items = await ctx.api.metadata(resource.path(namespace))
        except ApiError as error:
            if error.transient:
                raise
            return
        for item in items:
            inner = ObjectId.of(item | {"apiVersion": resource.api_version, "kind": resource.kind})
            if (mark := kept_by(item, uninstalling=uninstalling)) and not dig(
                item, "metadata", "ownerReferences"
            ):
                reasons.append(f"{inner} is kept by {mark}")
            elif marks.RECORD in labels(item):
                reasons.append("a gitsync keeps its state there")
            elif inner not in going and (live := LiveObject(item)).applied_by_us and not live.terminating:
                reasons.append(f"{inner} belongs to app {live.app}")

    await for_each(resources, look_into)
    return min(reasons, default=None)
