"""The objects that a pod names."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gitsync.engine import kinds
from gitsync.model.objects import Json, ObjectId, dig

_SOURCES = ((kinds.CONFIG_MAP, "configMap"), (kinds.SECRET, "secret"))


class Use(NamedTuple):
    object: ObjectId
    key: str | None  # None for all of them
    optional: bool


def configuration_used(spec: Json, namespace: str) -> Iterator[Use]:
    """The ConfigMaps and Secrets that a pod's containers read."""
    for kind, field in _SOURCES:
        for reference in _references(spec, field):
            if isinstance(name := dig(reference, "name") or dig(reference, "secretName"), str):
                for each in _items(reference, "items") or [reference]:
                    key = str(each["key"]) if "key" in each else None
                    yield Use(ObjectId(*kind, namespace, name), key, reference.get("optional") is True)


def everything_used(spec: Json, namespace: str) -> set[ObjectId]:
    names = [(kinds.SERVICE_ACCOUNT, spec.get("serviceAccountName"))]
    names += ((kinds.SECRET, each.get("name")) for each in _items(spec, "imagePullSecrets"))
    names += (
        (kinds.CLAIM, dig(each, "persistentVolumeClaim", "claimName")) for each in _items(spec, "volumes")
    )
    used = {ObjectId(*kind, namespace, name) for kind, name in names if name}
    return used | {each.object for each in configuration_used(spec, namespace)}


def _references(spec: Json, field: str) -> Iterator[Any]:
    for container in (*_items(spec, "containers"), *_items(spec, "initContainers")):
        yield from (each.get(f"{field}Ref") for each in _items(container, "envFrom"))
        yield from (dig(each, "valueFrom", f"{field}KeyRef") for each in _items(container, "env"))
    for volume in _items(spec, "volumes"):
        yield from (each.get(field) for each in (volume, *_items(volume, "projected", "sources")))


def _items(value: Json, *keys: str) -> list[Json]:
    """Forgiving, as no dry run has seen these manifests yet."""
    found = dig(value, *keys)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
