"""Finds the workloads whose replicas an autoscaler decides."""

from collections.abc import Mapping

from gitsync.cluster.discovery import AUTOSCALERS
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import ObjectId, dig
from gitsync.sync import kinds
from gitsync.sync.desired import Desired
from gitsync.sync.round import Round
from gitsync.sync.view.cluster import scale_target

_SCALERS = {kinds.AUTOSCALER, ("keda.sh", "ScaledObject")}
_SCALABLE = {kinds.DEPLOYMENT, kinds.STATEFUL_SET}


async def mark_autoscaled(round: Round, objects: Mapping[ObjectId, Desired]) -> dict[ObjectId, Desired]:
    """Only the objects that this changes."""
    scalable = {
        key
        for key, each in objects.items()
        if key.namespace and (key.type in _SCALABLE or dig(each.body, "spec", "replicas") is not None)
    }
    scalers = {key: scale_target(each.body) for key, each in objects.items() if key.type in _SCALERS}
    for namespace in {key.namespace for key in scalable}:
        live = await _live_autoscalers(round, namespace)
        scalers |= {key: target for key, target in live.items() if key not in objects and _stays(round, key)}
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


async def _live_autoscalers(round: Round, namespace: str) -> Mapping[ObjectId, ObjectId]:
    round.engine.bells.listen(round.app.name, (AUTOSCALERS.kind, namespace))
    try:
        return (await round.cluster.autoscalers.open(AUTOSCALERS, namespace, round.api)).within(namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        return {}


def _stays(round: Round, key: ObjectId) -> bool:
    """False for one of ours that this sync is about to prune."""
    entry = round.ledger.inventory.get(key)
    if entry is None or round.app.prune == "never":
        return True
    return entry.departure.state != "cleared" if entry.departure else round.rollout is None
