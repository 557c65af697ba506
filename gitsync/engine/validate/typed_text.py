"""Text that was written into the cluster and is not from Git. Any of it may be a password."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gitsync.cluster import managed_fields
from gitsync.engine.prune.claims import TRACKING_ID
from gitsync.model.fields import FieldPath, get_field
from gitsync.model.objects import Json
from gitsync.model.redact import LAST_APPLIED, is_secret, masks_in_force, protect_in_app, protect_object

# In these maps people choose the keys, so a key says nothing about its value.
_FREE_FORM = frozenset({"data", "binaryData", "stringData", "annotations", "labels"})
_QUANTITY_MAPS = frozenset({"limits", "requests", "hard", "capacity", "overhead"})
_NAME_FIELDS = re.compile(
    r"name|namespace|kind|apiGroup|apiVersion|serviceAccount"
    r"|(secret|claim|volume|node|service|serviceAccount|scheduler|\w+Class)Name"
)
_NAME = re.compile(r"[\w.:/-]{1,253}")
_IMAGE = re.compile(r"[\w.:/-]+(@sha\d+:[0-9a-f]+)?")
_TRACKING_PATH = ("metadata", "annotations", TRACKING_ID)
_TRACKED_OBJECT = re.compile(r"[\w.-]+:[a-z0-9.-]*/\w+:[a-z0-9-]*/[\w.:-]+")
_QUANTITY = re.compile(r"[+-]?[\d.]+([numkMGTPE]|[KMGTPE]i|[eE][+-]?\d+)?")
# Harmless in any field. A longer number in quotes may be a PIN.
_SMALL_AMOUNT = re.compile(r"-?\d{0,3}|\d\.\d{1,2}|\d{1,4}(\.\d)?([KMGT]i|%)|\d{1,3}(ms|[smhkMG])")
_SWITCH = re.compile(
    r"(?i:true|false|yes|no|on|off|enabled|disabled)"
    r"|None|Always|Never|IfNotPresent|OnFailure|RollingUpdate|Recreate|OnDelete|Parallel|OrderedReady"
    r"|ClusterIP|NodePort|LoadBalancer|ExternalName|Cluster|Local|ClientIP|ClusterFirst|TCP|UDP|SCTP|HTTPS?"
    r"|Allow|Forbid|Replace|Retain|Delete|Exists|Equal|In|NotIn|NoSchedule|PreferNoSchedule|NoExecute"
    r"|Opaque|File|/dev/termination-log|Prefix|Exact|ReadWriteOnce|ReadWriteMany|ReadOnlyMany"
)


def is_image(path: FieldPath, value: Any) -> bool:
    return _field_of(path) == "image" and isinstance(value, str) and bool(_IMAGE.fullmatch(value))


def is_harmless(path: FieldPath, text: str) -> bool:
    """A number, a switch, a quantity, an image or a name."""
    if _SMALL_AMOUNT.fullmatch(text) or _SWITCH.fullmatch(text) or is_image(path, text):
        return True
    if path == _TRACKING_PATH:
        return bool(_TRACKED_OBJECT.fullmatch(text))
    if field := _field_of(path):
        if field == "sizeLimit" or _QUANTITY_MAPS.intersection(path[-2:-1]):
            return bool(_QUANTITY.fullmatch(text))
        return bool(_NAME_FIELDS.fullmatch(field) and _NAME.fullmatch(text))
    return False


def _field_of(path: FieldPath) -> str:
    return path[-1] if path and isinstance(path[-1], str) and _FREE_FORM.isdisjoint(path) else ""


def is_free_text(path: FieldPath, value: Any) -> bool:
    """Neither harmless nor readable in the app's files."""
    return isinstance(value, str) and not is_harmless(path, value) and not masks_in_force().shows(value)


def _is_not_kubernetes(manager: str) -> bool:
    return manager not in ("kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet")


def typed_texts(live: Json) -> set[str]:
    return {text for path, text in _written_by(_is_not_kubernetes, live) if is_free_text(path, text)}


def _written_by(by: Callable[[str], bool], live: Json) -> Iterator[tuple[FieldPath, str]]:
    """The text in those managers' fields. With no record of managers, all of it."""
    entries = managed_fields.entries(live)
    others = (each for each in entries if not managed_fields.is_ours(each) and by(each.get("manager", "")))
    paths = [path for each in others for path in _valued_paths(each.get("fieldsV1") or {}, ())]
    if not entries:
        paths = [(key,) for key in live if key != "metadata"]
        paths += [("metadata", "labels"), ("metadata", "annotations")]
    for path in paths:
        if path[0] != "status" and path[-1] != LAST_APPLIED:
            yield from _texts(get_field(live, path), path)


def _texts(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, step))
    elif isinstance(value, str):
        yield path, value


def _valued_paths(fields: Json, prefix: managed_fields.OwnedPath) -> Iterator[FieldPath]:
    """Without the maps and items of which a manager owns only that they exist."""
    for key, inner in fields.items():
        if inner:
            yield from _valued_paths(inner, (*prefix, key))
        elif key != ".":
            yield managed_fields.field_path((*prefix, key))


def protect_live(live: Json, by: Callable[[str], bool] = _is_not_kubernetes) -> None:
    """Call it before reading what the API server, a controller or a pod says: they may quote the object."""
    protect_object(live)
    written = [] if is_secret(live) else list(_written_by(by, live))
    masks_in_force().show(text for path, text in written if _field_of(path) and is_harmless(path, text))
    for path, text in written:
        if is_free_text(path, text):
            protect_in_app(text)


def protect_additions(stated: Json, sent: Json) -> None:
    """What gitsync applies on a controller's behalf is recorded as its own, and is still not from Git."""
    from_git = {text for _, text in _texts(stated, ())}
    for path, text in _texts(sent, ()):
        if text not in from_git and is_free_text(path, text):
            protect_in_app(text)
