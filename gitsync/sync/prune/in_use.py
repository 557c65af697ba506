"""Departing configuration that running pods still read. Without it they could not restart."""

from collections.abc import Collection

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_exponential

from gitsync.cluster.discovery import PODS
from gitsync.cluster.errors import ApiError
from gitsync.model.objects import ObjectId
from gitsync.sync import kinds
from gitsync.sync.plan.pod_references import everything_used
from gitsync.sync.round import Round

GARBAGE_COLLECTION_SECONDS = 5
_RUNNING = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


async def pods_using(
    round: Round, keys: Collection[ObjectId], app_is_ready: bool, patient: bool
) -> dict[ObjectId, str]:
    """A pod for each object in use. `patient` gives the pods of a workload just deleted time to stop."""
    usable = {key for key in keys if key.type in kinds.USED_BY_PODS}
    users: dict[ObjectId, str] = await AsyncRetrying(
        retry=retry_if_result(bool),
        wait=wait_exponential(multiplier=0.1, max=1),
        stop=stop_after_delay(GARBAGE_COLLECTION_SECONDS if patient else 0),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(_users, round, usable, app_is_ready)
    return users


async def _users(round: Round, keys: set[ObjectId], app_is_ready: bool) -> dict[ObjectId, str]:
    users: dict[ObjectId, str] = {}
    for namespace in {key.namespace for key in keys}:
        try:
            pods = await round.api.items(PODS.path(namespace), _RUNNING)
        except ApiError as error:
            if error.code != 403:
                raise
            users |= {key: "an old pod" for key in keys if key.namespace == namespace and not app_is_ready}
            continue
        for pod in pods:
            if "deletionTimestamp" not in pod["metadata"]:
                users |= dict.fromkeys(
                    keys & everything_used(pod["spec"], namespace), f"pod {pod['metadata']['name']}"
                )
    return users
