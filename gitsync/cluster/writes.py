"""The writes that gitsync makes to an app's objects."""

from gitsync.cluster.api import APPLY, ATTEMPTS, JSON_PATCH, MERGE, Api, Reply
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.model.marks import FALLBACK_MANAGER, MANAGER
from gitsync.model.objects import Json, ObjectId

_STRICT = {"fieldManager": MANAGER, "fieldValidation": "Strict"}
_FALLBACK = _STRICT | {"fieldManager": FALLBACK_MANAGER}
_DRY = {"dryRun": "All"}


async def apply(
    api: Api, resource: Resource, body: Json, *, dry_run: bool = False, attempts: int = ATTEMPTS
) -> Reply:
    params = _STRICT | {"force": "true"} | (_DRY if dry_run else {})
    path = resource.path_of(ObjectId.of(body))
    return await api.send("PATCH", path, body, params=params, content_type=APPLY, attempts=attempts)


async def create(
    api: Api, resource: Resource, body: Json, *, dry_run: bool = False, attempts: int = ATTEMPTS
) -> Reply:
    params, path = _FALLBACK | (_DRY if dry_run else {}), resource.path(ObjectId.of(body).namespace)
    return await api.send("POST", path, body, params=params, attempts=attempts)


async def overwrite(
    api: Api, resource: Resource, live: Json, wanted: Json, *, dry_run: bool = False
) -> Reply:
    """A patch, which needs no right to `update`. Raises a 409 if the object has changed since `live`."""
    operations: list[Json] = [{"op": "add", "path": _pointer(key), "value": wanted[key]} for key in wanted]
    # A removal fails where the key is already gone, and would hide the conflict.
    for key in live.keys() - wanted.keys():
        operations += [
            {"op": "add", "path": _pointer(key), "value": 0},
            {"op": "remove", "path": _pointer(key)},
        ]
    if dry_run:  # It keeps the server's version, so that a busy object can be checked too.
        version, aside = "/metadata/resourceVersion", "/gitsync.dev~1version"
        operations.insert(0, {"op": "move", "from": version, "path": aside})
        operations.append({"op": "move", "from": aside, "path": version})
    params, path = _FALLBACK | (_DRY if dry_run else {}), resource.path_of(ObjectId.of(live))
    return await api.send("PATCH", path, operations, params=params, content_type=JSON_PATCH)


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


async def try_create(api: Api, resource: Resource, body: Json) -> None:
    """Raises if the object could not be created afresh. Validation comes before the name is checked."""
    try:
        await api.send("POST", resource.path(ObjectId.of(body).namespace), body, params=_STRICT | _DRY)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise


async def json_patch(
    api: Api, resource: Resource, object_id: ObjectId, operations: list[Json], *, dry_run: bool = False
) -> Json:
    params = {"fieldManager": MANAGER} | (_DRY if dry_run else {})
    path = resource.path_of(object_id)
    return (await api.send("PATCH", path, operations, params=params, content_type=JSON_PATCH)).body


async def set_marks(api: Api, resource: Resource, object_id: ObjectId, uid: str, marks: Json) -> Reply:
    """Writes labels and annotations, and nothing else."""
    params, body = {"fieldManager": FALLBACK_MANAGER}, {"metadata": marks | {"uid": uid}}
    return await api.send("PATCH", resource.path_of(object_id), body, params=params, content_type=MERGE)


async def delete(
    api: Api, resource: Resource, object_id: ObjectId, uid: str, version: str = "", policy: str = "Background"
) -> Json | None:
    """Deletes exactly the object with that UID, and that version if one is given; else raises a 409.

    Returns the object if it is still terminating.
    """
    preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
    options = {"preconditions": preconditions, "propagationPolicy": policy}
    try:
        body = (await api.send("DELETE", resource.path_of(object_id), options)).body
    except ApiError as error:
        # Without a name, it is the path that is not served, and the object may well exist.
        if error.code == 404 and error.details.get("name"):
            return None
        raise
    metadata = body.get("metadata") or {}
    lingers = (
        metadata.get("finalizers")
        or metadata.get("deletionGracePeriodSeconds")
        or resource.kind == "Namespace"
    )
    return body if "deletionTimestamp" in metadata and lingers else None
