"""Merges a manifest into a live object as server-side apply does, for the cases that the server refuses.

The object's managedFields say which lists have keys and which fields are atomic, so no schema is needed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from gitsync.cluster import managed_fields
from gitsync.cluster.managed_fields import OwnedPath
from gitsync.engine.plan.lists import interleave, pair_up
from gitsync.model.fields import ABSENT, FieldPath, is_within
from gitsync.model.objects import Json

_NEVER_OWNED = {("f:apiVersion",), ("f:kind",), ("f:metadata", "f:name"), ("f:metadata", "f:namespace")}


def merge(body: Json, live: Json, entries: list[Json]) -> Json:
    """`live` with all that `body` states, and without what else only we own according to `entries`."""
    others = [each for each in entries if not managed_fields.is_ours(each)]
    ours = managed_fields.merged(filter(managed_fields.is_ours, entries))
    body = {key: value for key, value in body.items() if key != "status"}
    wanted: Json = _merged(body, live, ours or None, managed_fields.merged(others) or None)
    stated = managed_fields.as_fields(_stated_paths(body, managed_fields.merged(entries)))
    wanted["metadata"]["managedFields"] = [managed_fields.our_entry(body["apiVersion"], stated), *others]
    return wanted


def _merged(stated: Any, live: Any, ours: Json | None, theirs: Json | None) -> Any:
    """`ours` and `theirs` are the owned fields below this one, and None where there is not even this one."""
    inside = _members(stated, [*(ours or ()), *(theirs or ())])
    if isinstance(stated, list) and isinstance(live, list) and inside:
        return _merged_list(stated, live, ours or {}, theirs or {})
    is_atomic = not inside and (ours is not None or theirs is not None)
    if is_atomic or not (isinstance(stated, dict) and isinstance(live, dict)):
        return stated
    result = dict(stated)
    for key, value in live.items():
        mine, others = (ours or {}).get(f"f:{key}"), (theirs or {}).get(f"f:{key}")
        if stated.get(key) is not None:
            result[key] = _merged(stated[key], value, mine, others)
        elif key in stated and others is None:
            continue  # A null leaves only what others own.
        elif (rest := _left_of(value, mine, others)) is not ABSENT:
            result[key] = rest
    return result


def _members(value: Any, steps: Iterable[str]) -> list[str]:
    """Those that fit the value: where there is no schema, a map may have become a list."""
    return [step for step in steps if step.startswith(("k:", "v:") if isinstance(value, list) else "f:")]


def _left_of(live: Any, ours: Json | None, theirs: Json | None) -> Any:
    """What stays of a field that Git does not state."""
    if ours is not None and theirs is None:
        return ABSENT
    if ours and isinstance(live, dict | list):
        return _merged(type(live)(), live, ours, theirs) or ABSENT
    return live


def _merged_list(stated: list[Any], live: list[Any], ours: Json, theirs: Json) -> list[Any]:
    names = _key_names([*ours, *theirs])
    stated_keys, live_keys = ([_key(each, names) for each in side] for side in (stated, live))
    repeated = {key for keys in (stated_keys, live_keys) for key, count in Counter(keys).items() if count > 1}
    mine, others = _by_key(ours), _by_key(theirs)
    items, pairs, staying = list(stated), {}, set()
    for index, key in enumerate(live_keys):
        if key in stated_keys:
            twin = pairs[index] = stated_keys.index(key)
            if key not in repeated:
                items[twin] = _merged(stated[twin], live[index], mine.get(key), others.get(key))
        elif key not in mine or (key in others and (not others[key] or "." in others[key])):
            staying.add(index)
    return interleave(items, live, pairs, staying)


def _key_names(steps: Iterable[str]) -> list[str]:
    """Empty for a set, whose items are their own keys."""
    return sorted({name for step in steps if step.startswith("k:") for name in orjson.loads(step[2:])})


def _key(item: Any, names: list[str]) -> str:
    if not (names and isinstance(item, dict)):
        return repr(item)
    return repr([item.get(name) or ("TCP" if name == "protocol" else "") for name in names])


def _by_key(fields: Json) -> dict[str, Json]:
    names = _key_names(fields)
    return {_key(orjson.loads(step[2:]), names): fields[step] for step in _members([], fields)}


def _stated_paths(stated: Any, known: Json | None, path: OwnedPath = ()) -> Iterator[OwnedPath]:
    """What an apply of `stated` would own. Where nobody owns a field yet, a map is taken to be granular."""
    inside = _members(stated, known or ())
    if isinstance(stated, dict) and stated and (inside or known is None):
        if known and "." in known:
            yield path
        for key, value in stated.items():
            if value is not None and (inner := (*path, f"f:{key}")) not in _NEVER_OWNED:
                yield from _stated_paths(value, (known or {}).get(inner[-1]), inner)
    elif isinstance(stated, list) and known and inside:
        names = _key_names(inside)
        steps = {_key(orjson.loads(step[2:]), names): step for step in inside}
        for item in stated:
            if step := steps.get(_key(item, names)):
                yield (*path, step)
                yield from _stated_paths(item, known[step], (*path, step))
    else:
        yield path


def in_the_way(blamed: FieldPath, wanted: Json, body: Json) -> list[FieldPath]:
    """Fields of `wanted` that Git does not state, and that may be why the server refuses `blamed`."""
    extras = [path for path in _unstated(wanted, body) if path[0] not in ("metadata", "status")]
    return (
        [path for path in extras if is_within(blamed, path)]
        or [path for path in extras if path[:-1] == blamed]
        or [path for path in extras if path[:-1] == blamed[:-1]]
    )


def _unstated(wanted: Any, stated: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Keys of maps only: somebody else's list item is never in Git's way."""
    if isinstance(wanted, dict) and isinstance(stated, dict):
        for key, value in wanted.items():
            yield from _unstated(value, stated[key], (*path, key)) if key in stated else [(*path, key)]
    elif isinstance(wanted, list) and isinstance(stated, list):
        for index, twin in pair_up(stated, wanted).items():
            yield from _unstated(wanted[index], stated[twin], (*path, index))
