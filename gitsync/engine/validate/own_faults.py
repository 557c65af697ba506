"""What is wrong with a manifest in itself, whatever the cluster holds."""

import re
from collections.abc import Collection
from typing import Any

from gitsync.cluster import writes
from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.schemas import Schemas
from gitsync.engine import kinds
from gitsync.engine.concurrently import for_each
from gitsync.engine.desired import Desired
from gitsync.engine.runtime import Destination
from gitsync.engine.validate.explain import explain, schema_faults
from gitsync.engine.validate.send import send_new
from gitsync.model.errors import Problem
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import Json, dig
from gitsync.state.inventory import Inventory

ELSEWHERE = "default"
MAX_MENDINGS = 10


def in_another_namespace(body: Json) -> Json:
    moved: Json = with_field(body, ("metadata", "namespace"), ELSEWHERE)
    return moved


async def validate(api: Api, resource: Resource, body: Json) -> None:
    """Raises ApiError unless the object could be created."""
    try:
        await writes.try_create(api, resource, body)
    except ApiError as error:
        if error.code == 400:  # An apply names the field that is wrong; a create does not.
            await send_new(api, resource, body, dry_run=True)
        raise


async def own_fault(api: Api, resource: Resource, body: Json) -> ApiError | None:
    """Where its namespace is still to come, it is tried in one that always exists."""
    try:
        await validate(api, resource, body)
    except ApiError as error:
        if (
            error.details.get("kind") == "namespaces"
            and body["metadata"].get("namespace", ELSEWHERE) != ELSEWHERE
        ):
            return await own_fault(api, resource, in_another_namespace(body))
        depends_on_the_cluster = error.denied_by_policy or "already allocated" in error.message
        if (error.code in (400, 422) or error.breaks_schema) and not depends_on_the_cluster:
            return error
    return None


async def explain_fully(error: ApiError, desired: Desired, api: Api, schemas: Schemas) -> list[Problem]:
    """The server stops at the first bad field. So a copy is mended, and tried again, to find the others."""
    problems, body = await explain(error, desired, schemas), desired.body
    for _ in range(MAX_MENDINGS):
        mended = body
        for path, complaint in schema_faults(error, body):
            mended = with_field(mended, path, _mended(get_field(mended, path), complaint)) if path else mended
        if mended == body or not dig(mended, "metadata", "name"):
            break
        if (further := await own_fault(api, desired.resource, mended)) is None:
            break
        error, body = further, mended
        # What seems to be missing is probably the field that was misspelt.
        problems += (
            each for each in await explain(error, desired, schemas) if " is required" not in each.cause
        )
    return problems


def _mended(value: Any, complaint: str) -> Any:
    if complaint.startswith("expected numeric"):
        return int(value) if re.fullmatch("[0-9]{1,9}", str(value)) else 1
    return (
        str(value) if complaint.startswith("expected string") and isinstance(value, int | float) else ABSENT
    )


async def faults_of_the_rest(
    destination: Destination, objects: Collection[Desired], inventory: Inventory
) -> list[Problem]:
    """For a commit that is refused before its check, so that one report holds all its mistakes."""
    problems: list[Problem] = []
    redefined = {each.id.name for each in objects if each.id.type == kinds.CRD}

    async def examine(desired: Desired) -> None:
        error = await own_fault(destination.api, desired.resource, desired.body)
        if error:
            problems.extend(await explain_fully(error, desired, destination.api, destination.cluster.schemas))

    def is_new(desired: Desired) -> bool:
        entry, resource = inventory.get(desired.id), desired.resource
        applied = entry is not None and entry.manifest_digest == desired.digest
        return (
            bool(resource.plural) and not applied and f"{resource.plural}.{resource.group}" not in redefined
        )

    await for_each(list(filter(is_new, objects)), examine)
    return problems
