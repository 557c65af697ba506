"""Finds the workloads whose replicas an autoscaler decides."""

from collections.abc import Mapping

from gitsync.cluster.discovery import AUTOSCALERS
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.observe.cluster import scale_target
from gitsync.model.objects import ObjectId, dig
from gitsync.state.inventory import Entry, Inventory

_SCALERS = {kinds.AUTOSCALER, ("keda.sh", "ScaledObject")}
_SCALABLE = {kinds.DEPLOYMENT, kinds.STATEFUL_SET}


async def mark_autoscaled(
    ctx: Context, objects: Mapping[ObjectId, Desired], inventory: Inventory
) -> dict[ObjectId, Desired]:
    """Only the objects that this changes."""
    scalable = {
        key
        for key, each in objects.items()
        if key.namespace and (key.type in _SCALABLE or dig(each.body, "spec", "replicas") is not None)
    }
    scalers = {key: scale_target(each.body) for key, each in objects.items() if key.type in _SCALERS}
    for namespace in {key.namespace for key in scalable}:
        live = await _live_autoscalers(ctx, namespace)
        scalers |= {
            key: target for key, target in live.items() if key not in objects and _stays(inventory.get(key))
        }
    woken = {target for key, target in scalers.items() if _scales_from_zero(key, objects.get(key))}
    return {
        key: objects[key].with_context("autoscaled", autoscaled=True)
        for key in scalable.intersection(scalers.values())
        # Zero switches an ordinary autoscaler off, so it is Git's to set.
        if key in woken or dig(objects[key].body, "spec", "replicas") != 0
    }


def _scales_from_zero(key: ObjectId, declared: Desired | None) -> bool:
    if declared is None:
        return key.name.startswith("keda-hpa-")
    if key.type == kinds.AUTOSCALER:
        return bool(dig(declared.body, "spec", "minReplicas") == 0)
    spec = dig(declared.body, "spec")
    return not dig(spec, "minReplicaCount") or dig(spec, "idleReplicaCount") == 0


async def _live_autoscalers(ctx: Context, namespace: str) -> Mapping[ObjectId, ObjectId]:
    ctx.subscribe((AUTOSCALERS.kind, namespace))
    try:
        return (await ctx.cluster.autoscalers.open(AUTOSCALERS, namespace, ctx.api)).within(namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return {}


def _stays(entry: Entry | None) -> bool:
    """False for one of ours that is about to be pruned."""
    return not (entry and entry.prune and entry.prune.state == "cleared")
