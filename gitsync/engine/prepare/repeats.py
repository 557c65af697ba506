"""Charts repeat list items, and kubectl lets them. Server-side apply refuses the whole object."""

from collections.abc import Callable

from gitsync.engine import kinds
from gitsync.model.fields import EVERY, FieldPath, Item, expand, format_path, get_field, with_field
from gitsync.model.objects import Json


def without_repeats(body: Json, notice: Callable[[str], None]) -> Json:
    """Drops only what changes nothing for the pods. The rest is left for the check to report."""
    if (pod := kinds.pod_spec_path(body)) is None:
        return body
    lists: list[FieldPath] = [(*pod, "imagePullSecrets"), (*pod, "hostAliases")]
    lists += [
        (*pod, sort, EVERY, key) for sort in ("containers", "initContainers") for key in ("env", "ports")
    ]
    for path in [path for pattern in lists for path in expand(body, pattern)]:
        items = get_field(body, path)
        if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
            continue
        kept = _last_variables(items, path, notice) if path[-1] == "env" else _distinct(items)
        if len(kept) < len(items):
            body = with_field(body, path, kept)
    return body


def _distinct(items: list[Json]) -> list[Json]:
    return list({repr(sorted(({"protocol": "TCP"} | each).items())): each for each in items}.values())


def _last_variables(items: list[Json], path: FieldPath, notice: Callable[[str], None]) -> list[Json]:
    """The last value wins, unless `$(NAME)` reads an earlier one on the way."""
    last_set: dict[str, int] = {}
    read: set[str] = set()
    dropped = set()
    for index, item in enumerate(items):
        name = str(item.get("name"))
        read.update(part.partition(")")[0] for part in str(item.get("value")).split("$(")[1:])
        if name in last_set and name not in read:
            dropped.add(last_set[name])
            notice(f"{format_path((*path, Item((('name', name),))))} is set twice; the last value is used")
        last_set[name] = index
        read.discard(name)
    return [item for index, item in enumerate(items) if index not in dropped]
