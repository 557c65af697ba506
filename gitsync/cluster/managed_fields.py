"""Who owns which field, as the API server records it in `metadata.managedFields`."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import Any

import orjson

from gitsync.model.fields import FieldPath, Item, Member, Step
from gitsync.model.marks import FALLBACK_MANAGER, MANAGER
from gitsync.model.objects import Json, annotations, dig, labels

# A field in the server's own notation: ("f:spec", "f:ports", 'k:{"port":80}').
OwnedPath = tuple[str, ...]


def entries(body: Json) -> list[Json]:
    return body["metadata"].get("managedFields") or []


def is_our_apply(entry: Json) -> bool:
    return entry.get("manager") == MANAGER and entry.get("operation") == "Apply"


def is_ours(entry: Json) -> bool:
    return is_our_apply(entry) or entry.get("manager") == FALLBACK_MANAGER


def our_entry(api_version: str, fields: Json) -> Json:
    return {
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }


def our_fields(body: Json) -> Json:
    return merged(filter(is_ours, entries(body)))


def marks_of_others(body: Json) -> dict[str, str]:
    """The labels and annotations that did not come from Git."""
    ours = our_fields(body).get("f:metadata") or {}
    applied = {*ours.get("f:labels", ()), *ours.get("f:annotations", ())}
    return {
        key: value for key, value in (labels(body) | annotations(body)).items() if f"f:{key}" not in applied
    }


def owners_of_label(body: Json, label: str) -> set[str]:
    path = ("fieldsV1", "f:metadata", "f:labels", f"f:{label}")
    return {entry.get("manager", "") for entry in entries(body) if dig(entry, *path) is not None}


def merged(owners: Iterable[Json]) -> Json:
    """The fields that any of these entries owns."""
    return reduce(_union, (entry.get("fieldsV1") or {} for entry in owners), {})


def _union(one: Json, other: Json) -> Json:
    if not (one and other):
        return one or other
    return one | {key: _union(one.get(key, {}), inner) for key, inner in other.items()}


def owned_paths(fields: Json, prefix: OwnedPath = (), *, leaves_only: bool = False) -> Iterator[OwnedPath]:
    for key, inner in fields.items():
        if key == ".":
            if not leaves_only:
                yield prefix
        elif inner:
            yield from owned_paths(inner, (*prefix, key), leaves_only=leaves_only)
        else:
            yield (*prefix, key)


def paths_of(entry: Json) -> set[OwnedPath]:
    return set(owned_paths(entry.get("fieldsV1") or {}))


def as_fields(paths: Iterable[OwnedPath]) -> Json:
    """The inverse of `owned_paths`."""
    fields: Json = {}
    for path in sorted(paths, key=len, reverse=True):
        node = fields
        for key in path:
            node = node.setdefault(key, {})
        if node:
            node["."] = {}
    return fields


@lru_cache(maxsize=4096)
def _step(key: str) -> Step:
    sort, text = key[0], key[2:]
    if sort == "f":
        return text
    if sort == "k":
        return Item(tuple(orjson.loads(text).items()))
    return Member(orjson.loads(text)) if sort == "v" else int(text)


def field_path(path: OwnedPath) -> FieldPath:
    return tuple(map(_step, path))


def fingerprint(body: Json) -> str:
    """A digest of the fields we own and their values. Status and controllers' fields do not move it."""
    projection = orjson.dumps(_project(body, our_fields(body)), option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(projection, digest_size=10).hexdigest()


def _project(value: Any, fields: Json) -> Json:
    projection: Json = {}
    for key, inner in fields.items():
        if key == ".":
            continue
        child, *repeats = _children(value, key) or [None]
        if repeats and key.startswith("k:"):  # Items that share a key are owned as one.
            projection[key] = [child, *repeats]
        elif inner:
            projection[key] = _project(child, inner)
        elif not key.startswith("k:"):
            projection[key] = child
    return projection


def _children(value: Any, key: str) -> list[Any]:
    if isinstance(value, dict):
        return [value.get(key[2:])]
    step = _step(key)
    if isinstance(value, list) and isinstance(step, Item | Member):
        return [item for item in value if step.matches(item)]
    return []
