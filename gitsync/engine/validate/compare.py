"""The difference between two versions of an object, as field paths with masked values."""

import json
from collections.abc import Iterator
from typing import Any

from gitsync.cluster import managed_fields
from gitsync.engine.validate.typed_text import is_free_text, is_harmless, is_image, typed_texts
from gitsync.model.changes import FieldChange
from gitsync.model.fields import ABSENT, FieldPath, Item, format_path, is_within, item_steps, position_of
from gitsync.model.objects import Json
from gitsync.model.redact import LAST_APPLIED, MASK, hide_values, is_secret, mask, masks_in_force

Difference = tuple[FieldPath, Any, Any]

_BOOKKEEPING = {
    ("apiVersion",),
    ("status",),
    ("metadata", "managedFields"),
    ("metadata", "resourceVersion"),
    ("metadata", "generation"),
    ("metadata", "annotations", LAST_APPLIED),
    ("metadata", "annotations", "deprecated.daemonset.template.generation"),
}
# Shown key by key even when the whole map comes or goes.
_KEYED = {"labels", "annotations", "data", "binaryData"}


def differences(old: Any, new: Any, path: FieldPath = ()) -> Iterator[Difference]:
    if old == new or path in _BOOKKEEPING:
        return
    if path and path[-1] in _KEYED and {type(old), type(new)} == {dict, type(ABSENT)}:
        old, new = ({} if side is ABSENT else side for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_differences(old, new, path)
    else:
        yield path, old, new


def _list_differences(old: list[Any], new: list[Any], path: FieldPath) -> Iterator[Difference]:
    before, after = (dict(zip(item_steps(items), items, strict=True)) for items in (old, new))
    by_name = all(isinstance(step, Item) for step in before | after)
    if by_name and before == after:
        yield path, [item["name"] for item in old], [item["name"] for item in new]
    elif by_name:
        for step in before | after:
            yield from differences(before.get(step, ABSENT), after.get(step, ABSENT), (*path, step))
    elif len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, (*path, index))
    else:
        yield path, old, new


def stated_differences(live: Json, body: Json) -> list[Difference]:
    """For when no dry run is to be had. What Git leaves out may be a default, and is passed over."""
    return [
        each for each in differences(live, body) if each[2] is not ABSENT and each[2] not in (None, [], {})
    ]


def describe(
    found: list[Difference], live: Json, *, sensitive: bool, all_drift: bool
) -> tuple[FieldChange, ...]:
    owners, typed = (_owners(live), typed_texts(live)) if found else ({}, set())
    # Git has not changed these, so their live text is not Git's, whichever manager is on record.
    typed.update(old for path, old, _ in found if all_drift and is_free_text(path, old))
    changes = []
    for path, old, new in found:
        manager = _manager_of(position_of(live, path), owners)
        if is_secret(live) and path[0] in ("data", "stringData"):
            old, new = (
                side if side is ABSENT else f"{MASK} ({when})"
                for side, when in ((old, "before"), (new, "after"))
            )
        elif sensitive and not is_secret(live) and isinstance(old, str | dict | list):
            # It may be a secret from an earlier commit, which this process has never seen decrypted.
            old = old if is_image(path, old) and masks_in_force().shows(str(new)) else MASK
        shown = _text(old, path, typed, sensitive), _text(new, path, typed, sensitive)
        changes.append(FieldChange(mask(format_path(path)), *shown, manager, all_drift or bool(manager)))
    return tuple(changes)


def _owners(live: Json) -> dict[FieldPath, str]:
    """The fields that others have set and we do not own."""
    ours = set(managed_fields.owned_paths(managed_fields.our_fields(live)))
    return {
        position: str(entry.get("manager", ""))
        for entry in managed_fields.entries(live)
        if entry.get("subresource") != "status"
        for path in managed_fields.paths_of(entry) - ours
        if (position := position_of(live, managed_fields.field_path(path)))
    }


def _manager_of(position: FieldPath | None, owners: dict[FieldPath, str]) -> str:
    if position is None:
        return ""
    if position in owners:
        return owners[position]
    inside = (manager for path, manager in owners.items() if is_within(path, position))
    # An atomic list or map is owned as a whole, and so has no owned fields below it.
    atomic = (
        owners[parent]
        for length in range(len(position) - 1, 0, -1)
        if (parent := position[:length]) in owners and sum(is_within(path, parent) for path in owners) == 1
    )
    return next(inside, None) or next(atomic, "")


def _without(typed: set[str], value: Any, path: FieldPath) -> Any:
    if isinstance(value, dict):
        return {key: _without(typed, item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(typed, item, (*path, index)) for index, item in enumerate(value)]
    return MASK if isinstance(value, str) and value in typed and not is_harmless(path, value) else value


def _text(value: Any, path: FieldPath, typed: set[str], sensitive: bool) -> str | None:
    if value is ABSENT:
        return None
    key = next((step for step in reversed(path) if isinstance(step, str)), "")
    value = hide_values(_without(typed, value, path), sensitive=sensitive, key=key)
    return mask(value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False))
