"""Departing configuration that running pods still read. Without it they could not restart."""

from collections.abc import Collection

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_exponential

from gitsync.cluster.discovery import PODS
from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.context import Context
from gitsync.engine.plan.pod_references import everything_used
from gitsync.model.objects import Json, ObjectId
from gitsync.state.inventory import Inventory

GARBAGE_COLLECTION_SECONDS = 5
_KEPT_OF_A_NAME = 58
_RUNNING = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


async def pods_using(
    ctx: Context, keys: Collection[ObjectId], app_is_ready: bool, stopped: Collection[ObjectId]
) -> dict[ObjectId, str]:
    """A pod for each object in use. The pods of the workloads just `stopped` get a moment to go."""
    usable = {key for key in keys if key.type in kinds.USED_BY_PODS}
    users: dict[ObjectId, Json | None] = await AsyncRetrying(
        retry=retry_if_result(lambda found: any(pod and _is_of(pod, stopped) for pod in found.values())),
        wait=wait_exponential(multiplier=0.1, max=1),
        stop=stop_after_delay(GARBAGE_COLLECTION_SECONDS),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(_users, ctx, usable, app_is_ready)
    return {key: f"pod {pod['metadata']['name']}" if pod else "an old pod" for key, pod in users.items()}


async def _users(ctx: Context, keys: set[ObjectId], app_is_ready: bool) -> dict[ObjectId, Json | None]:
    """Where pods may not be listed, anything may be in use until the app is ready."""
    users: dict[ObjectId, Json | None] = {}
    for namespace in {key.namespace for key in keys}:
        try:
            pods = await ctx.api.items(PODS.path(namespace), _RUNNING)
        except ApiError as error:
            if error.code != 403:
                raise
            users |= {key: None for key in keys if key.namespace == namespace and not app_is_ready}
            continue
        for pod in pods:
            if "deletionTimestamp" not in pod["metadata"]:
                users |= dict.fromkeys(keys & everything_used(pod["spec"], namespace), pod)
    return users


def _is_of(pod: Json, workloads: Collection[ObjectId]) -> bool:
    """A pod is named after what made it; a long name is cut short."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    return any(
        each.namespace == namespace and name.startswith(f"{each.name}-"[:_KEPT_OF_A_NAME])
        for each in workloads
    )


def idle_workload(ctx: Context, inventory: Inventory) -> ObjectId | None:
    """One that counts as ready, being paused or not waited for, and yet serves nothing."""
    for key, entry in inventory.items():
        if key.type in kinds.ROLLING and not entry.prune and (live := ctx.live_of(key, entry)):
            body = live.body()
            status = body.get("status") or {}
            wanted = status.get("desiredNumberScheduled", body["spec"].get("replicas", 1))
            if wanted and not (status.get("readyReplicas") or status.get("numberReady")):
                return key
    return None
