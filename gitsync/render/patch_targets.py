"""Says why a patch reaches no object. Kustomize is silent about a `target` that misses."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from gitsync.model.objects import Json, ObjectId, dig

_NO_NAMESPACE = "An object whose manifest names no namespace has none yet, so leave that out"
_COMMA = re.compile(r",(?![^()]*\))")
_REQUIREMENT = re.compile(
    r"\s*(?P<absent>!)?\s*(?P<key>[\w./-]+)\s*(?:(?P<test>==?|!=|in\b|notin\b)\s*\(?(?P<values>[^()]*)\)?)?\s*"
)


def why_target_misses(target: Mapping[str, str], bodies: Sequence[Json]) -> str | None:
    """None if it selects one of them."""
    passed: list[str] = []
    for key in ("kind", "group", "version", "name", "namespace", "labelSelector", "annotationSelector"):
        if not (wanted := target.get(key)):
            continue
        selected = [body for body in bodies if _selects(key, wanted, body)]
        if not selected:
            among = f" with {' and '.join(passed)}" if passed else ""
            return f"no object{among} has {key} {wanted}{_hint(key, wanted, bodies)}"
        bodies = selected
        passed.append(f"{key} {wanted}")
    return None


def namespace_hint(patch: Any, bodies: Sequence[Json]) -> str | None:
    """For a patch with no `target`, which names its object itself."""
    name, wanted = (dig(patch, "metadata", key) for key in ("name", "namespace"))
    found = [
        key for key in map(ObjectId.of, bodies) if name and (key.kind, key.name) == (dig(patch, "kind"), name)
    ]
    if not found or any((key.namespace or "default") == (wanted or "default") for key in found):
        return None
    if found[0].namespace:
        return f"Write `namespace: {found[0].namespace}` in the metadata of the patch for {found[0]}."
    return f"The patch for {found[0]} names a namespace. {_NO_NAMESPACE}."


def _hint(key: str, wanted: str, bodies: Sequence[Json]) -> str:
    if key.endswith("Selector"):
        return ""
    if key == "namespace" and not all(dig(body, "metadata", "namespace") for body in bodies):
        return f". {_NO_NAMESPACE}"
    near = get_close_matches(wanted, {_field(key, body) for body in bodies}, n=1)
    return f". Did you mean {near[0]}?" if near else ""


def _selects(key: str, wanted: str, body: Json) -> bool:
    """True also for what only Kustomize can read."""
    if key.endswith("Selector"):
        marks = dig(body, "metadata", key.replace("Selector", "s"))
        return all(_meets(each, marks if isinstance(marks, dict) else {}) for each in _COMMA.split(wanted))
    try:
        return bool(re.fullmatch(wanted, _field(key, body)))
    except re.error:
        return True


def _field(key: str, body: Json) -> str:
    if key == "version":
        return str(body["apiVersion"].rpartition("/")[2])
    return getattr(ObjectId.of(body), key) or ("default" if key == "namespace" else "")


def _meets(requirement: str, marks: Json) -> bool:
    if not (match := _REQUIREMENT.fullmatch(requirement)):
        return True
    if not match["test"]:
        return (match["key"] in marks) != bool(match["absent"])
    listed = match["key"] in marks and str(marks[match["key"]]) in map(str.strip, match["values"].split(","))
    return listed != (match["test"] in ("!=", "notin"))
