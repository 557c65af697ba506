"""Fields whose live value wins: ignored ones, an autoscaler's replicas, a chart's random values.

Leaving such a field out of an apply would delete it if we own it. So we apply its live value,
on condition that the object has not changed since we read it.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from gitsync.cluster import managed_fields
from gitsync.engine.desired import Desired
from gitsync.engine.plan.random_items import live_places
from gitsync.engine.plan.takeover import PREDECESSORS
from gitsync.model import marks
from gitsync.model.fields import ABSENT, FieldPath, expand, get_field, is_within, position_of, with_field
from gitsync.model.objects import Json, dig, labels

REPLICAS = ("spec", "replicas")


def with_live_values(desired: Desired, live: Json) -> tuple[Json, set[FieldPath]]:
    """The body to apply, and the positions in `live` that must be left as they are."""
    if not desired.keeps_live_values:
        return desired.body, set()
    body, kept = desired.kept_body, set()
    ours = [
        position
        for path in managed_fields.owned_paths(managed_fields.our_fields(live))
        if (position := position_of(live, managed_fields.field_path(path)))
    ]
    places = {path: path for path in _live_paths(desired, live)}
    for path, place in (places | live_places(desired, live)).items():
        if (position := position_of(live, place)) is None:
            continue
        kept.add(position)
        owned = any(is_within(each, position) for each in ours) and _has_item(body, path)
        if owned or get_field(body, path) is not ABSENT:
            body = with_field(body, path, get_field(live, place))
    for pattern in desired.kept_paths:
        # Someone removed it. But where its parent is new too, Git's value is the only one there is.
        for path in reversed(list(expand(body, pattern))):
            if get_field(live, path) is ABSENT and get_field(live, path[:-1]) is not ABSENT:
                body = with_field(body, path, ABSENT)
    our_marks = {key: labels(desired.body)[key] for key in (marks.APP, marks.STATE_NAMESPACE)}
    return with_field(body, ("metadata", "labels"), labels(body) | our_marks), kept


def _live_paths(desired: Desired, live: Json) -> Iterator[FieldPath]:
    for pattern in desired.kept_paths:
        yield from expand(live, pattern)
    # An autoscaler leaves a workload at zero alone, so a zero that came from Git is Git's to change.
    if desired.autoscaled and not (get_field(live, REPLICAS) == 0 and _replicas_were_applied(live)):
        yield REPLICAS
    for entry in managed_fields.entries(live):
        named = any(fnmatchcase(entry.get("manager", ""), pattern) for pattern in desired.kept_managers)
        if named and not managed_fields.is_ours(entry) and entry.get("subresource") != "status":
            paths = managed_fields.paths_of(entry)
            parents = {path[:length] for path in paths for length in range(len(path))}
            yield from map(managed_fields.field_path, paths - parents)


def _replicas_were_applied(live: Json) -> bool:
    """By us or by the tool before us, as opposed to scaled."""
    return any(
        dig(entry, "fieldsV1", "f:spec", "f:replicas") is not None
        for entry in managed_fields.entries(live)
        if managed_fields.is_ours(entry)
        or (entry.get("manager") in PREDECESSORS and "subresource" not in entry)
    )


def _has_item(body: Json, path: FieldPath) -> bool:
    """False where the field is inside a list item that Git has dropped."""
    last_item = max((index for index, step in enumerate(path) if not isinstance(step, str)), default=-1)
    return get_field(body, path[: last_item + 1]) is not ABSENT
