"""An apply that takes a custom resource's nulls, and repeated list keys, as a create does."""

from gitsync.cluster import writes
from gitsync.cluster.api import ATTEMPTS, Api, Reply
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.engine.validate.explain import field_of, schema_faults
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import Json


async def send(
    api: Api, resource: Resource, body: Json, *, dry_run: bool = False, attempts: int = ATTEMPTS
) -> Reply:
    """Some schemas give null a meaning, so only the nulls that the server refuses are dropped."""
    try:
        return await writes.apply(api, resource, body, dry_run=dry_run, attempts=attempts)
    except ApiError as error:
        blamed = {field_of(each.get("field") or "", body) for each in error.causes}
        nulls = [path for path in blamed if get_field(body, path) is None and isinstance(path[-1], str)]
        if not nulls:
            raise
    for path in nulls:
        body = with_field(body, path, ABSENT)
    return await writes.apply(api, resource, body, dry_run=dry_run, attempts=attempts)


async def send_new(
    api: Api,
    resource: Resource,
    body: Json,
    *,
    dry_run: bool = False,
    attempts: int = ATTEMPTS,
    only_if_absent: bool = False,
) -> Reply:
    """For an object that is not known to exist."""
    # No object has this version, and an apply that creates one ignores it.
    guarded = with_field(body, ("metadata", "resourceVersion"), "1") if only_if_absent else body
    try:
        return await send(api, resource, guarded, dry_run=dry_run, attempts=attempts)
    except ApiError as error:
        if not only_repeats(error, body):
            raise
    return await writes.create(api, resource, body, dry_run=dry_run, attempts=attempts)


def only_repeats(error: ApiError, body: Json) -> bool:
    return error.repeats_a_key and not schema_faults(error, body)
