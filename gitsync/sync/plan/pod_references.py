"""The objects that a pod names."""

from collections.abc import Iterator
from typing import Any

from gitsync.model.objects import Json, ObjectId, dig
from gitsync.sync import kinds

# The object, and the one key of it that is used; None for all of them.
Use = tuple[ObjectId, str | None]


def configuration_used(spec: Json, namespace: str) -> Iterator[Use]:
    """The ConfigMaps and Secrets that a pod's containers read."""
    for kind, name, key in _in_containers(spec):
        if isinstance(name, str):
            yield ObjectId(*kind, namespace, name), key
    for volume in _items(spec, "volumes"):
        for source in (volume, *_items(volume, "projected", "sources")):
            for kind, field in ((kinds.CONFIG_MAP, "configMap"), (kinds.SECRET, "secret")):
                if name := dig(source, field, "name") or dig(source, field, "secretName"):
                    keys = [item.get("key") and str(item["key"]) for item in _items(source, field, "items")]
                    yield from ((ObjectId(*kind, namespace, str(name)), key) for key in keys or [None])


def everything_used(spec: Json, namespace: str) -> set[ObjectId]:
    names = [(kinds.SERVICE_ACCOUNT, spec.get("serviceAccountName"))]
    names += ((kinds.SECRET, each.get("name")) for each in _items(spec, "imagePullSecrets"))
    names += (
        (kinds.CLAIM, dig(each, "persistentVolumeClaim", "claimName")) for each in _items(spec, "volumes")
    )
    used = {ObjectId(*kind, namespace, name) for kind, name in names if name}
    return used | {key for key, _ in configuration_used(spec, namespace)}


def _in_containers(spec: Json) -> Iterator[tuple[tuple[str, str], Any, str | None]]:
    for container in (*_items(spec, "containers"), *_items(spec, "initContainers")):
        for kind, prefix in ((kinds.CONFIG_MAP, "configMap"), (kinds.SECRET, "secret")):
            for source in _items(container, "envFrom"):
                yield kind, dig(source, f"{prefix}Ref", "name"), None
            for variable in _items(container, "env"):
                reference = dig(variable, "valueFrom", f"{prefix}KeyRef")
                yield kind, dig(reference, "name"), str(dig(reference, "key"))


def _items(value: Json, *keys: str) -> list[Json]:
    """Forgiving, as no dry run has seen these manifests yet."""
    found = dig(value, *keys)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
