"""Where server-side apply refuses an update, gitsync works out the whole object and writes that."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from gitsync.cluster import writes
from gitsync.cluster.api import Api
from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.engine.plan.merge import in_the_way, merge
from gitsync.engine.validate.explain import field_of, says_immutable
from gitsync.engine.validate.send import only_repeats
from gitsync.model.fields import ABSENT, FieldPath, Step, get_field, is_within, item_steps, with_field
from gitsync.model.objects import Json

MAX_CLEARINGS = 5

# A CRD's `oneOf` names its field only in the message.
_QUOTED_FIELD = re.compile(r'"([^" ]+)" must (?:not )?validate')


def may_help(error: ApiError, body: Json) -> bool:
    """False where the refusal cannot come from the way of writing, or from the object's past."""
    return only_repeats(error, body) or (error.code == 422 and not error.denied_by_policy)


def lost_by_emptying(body: Any, live: Any, applied: Json, path: FieldPath = ()) -> list[FieldPath]:
    """Where an apply empties a map or list, it may leave the wrong one of null, empty and nothing."""
    if body is None:
        return [path] if live is not ABSENT and get_field(applied, path) in ({}, []) else []
    if live is ABSENT or not isinstance(body, dict | list) or body == live:
        return []
    if get_field(applied, path) in (ABSENT, None):
        return [path]
    steps: Iterable[Step] = item_steps(body)
    if isinstance(body, dict):
        steps = body
        for key, value in live.items() if isinstance(live, dict) else ():
            if key not in body and value is not None and get_field(applied, (*path, key)) is None:
                return [(*path, key)]
    return [
        lost
        for step in steps
        if path or step != "status"
        for lost in lost_by_emptying(
            get_field(body, (step,)), get_field(live, (step,)), applied, (*path, step)
        )
    ]


async def whole_object(
    api: Api, resource: Resource, body: Json, live: Json, entries: list[Json], kept: Collection[FieldPath]
) -> tuple[Json, Json]:
    """The object to write, and the result of its dry run. Raises ApiError if none is accepted.

    `entries` are the managedFields after the takeover. A field that Git does not state goes if the server
    will not have it beside Git's, as the old source of a volume beside the new one.
    """
    wanted, cleared = merge(body, live, entries), list[FieldPath]()

    async def tried(paths: list[FieldPath]) -> Json:
        return (await writes.overwrite(api, resource, live, _without(wanted, paths), dry_run=True)).body

    refusal: ApiError | None = None
    for tries_left in reversed(range(MAX_CLEARINGS)):
        try:
            result = await tried(cleared)
            break
        except ApiError as error:
            if error.code != 422:
                raise
            # What the clearing itself has broken is not Git's mistake.
            if refusal is None or all(cause in refusal.causes for cause in error.causes):
                refusal = error
            suspects = _suspects(error, _without(wanted, cleared), body, kept)
            if not (suspects and tries_left):
                raise refusal from None
            cleared += suspects
    # Each that was not in the way after all is put back.
    for path in list(cleared) if cleared[1:] else ():
        fewer = [each for each in cleared if each != path]
        try:
            result, cleared = await tried(fewer), fewer
        except ApiError as error:
            if error.code != 422:
                raise
    return _without(wanted, cleared), result


def _suspects(error: ApiError, wanted: Json, body: Json, kept: Collection[FieldPath]) -> list[FieldPath]:
    found = set()
    for cause in error.causes:
        quoted = _QUOTED_FIELD.search(cause.get("message", ""))
        if not says_immutable(cause):
            blamed = field_of(quoted[1] if quoted else cause.get("field") or "", wanted)
            found.update(in_the_way(blamed, wanted, body))
    free = (path for path in found if not any(is_within(path, k) or is_within(k, path) for k in kept))
    return sorted(free, key=str)


def _without(body: Json, paths: list[FieldPath]) -> Json:
    for path in paths:
        body = with_field(body, path, ABSENT)
    return body
