"""The ConfigMaps and Secrets without which a kubelet does not start a pod, and its words for them."""

from collections.abc import Iterator

from gitsync.model.objects import Json, dig
from gitsync.sandbox.view import View

_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}
_PUBLISHED_BY_KUBERNETES = "kube-root-ca.crt"  # a moment after its namespace is made


def mount_failure(pod: Json, view: View) -> str | None:
    for volume in pod["spec"].get("volumes", []):
        for source in dig(volume, "projected", "sources") or [volume]:
            for kind, reference in _references(source, ""):
                keys = [item["key"] for item in reference.get("items", [])]
                if lack := _lack(kind, reference, keys, pod, view):
                    return f'MountVolume.SetUp failed for volume "{volume["name"]}" : {lack}'
    return None


def environment_failure(container: Json, pod: Json, view: View) -> str | None:
    for source in container.get("envFrom", []):
        for kind, reference in _references(source, "Ref"):
            if lack := _lack(kind, reference, [], pod, view):
                return lack
    for variable in container.get("env", []):
        for kind, reference in _references(variable.get("valueFrom", {}), "KeyRef"):
            if lack := _lack(kind, reference, [reference["key"]], pod, view):
                return lack
    return None


def _references(source: Json, suffix: str) -> Iterator[tuple[str, Json]]:
    for field, kind in _KINDS.items():
        reference = source.get(field + suffix)
        if reference and not reference.get("optional"):
            yield kind, reference


def _lack(kind: str, reference: Json, keys: list[str], pod: Json, view: View) -> str | None:
    namespace = pod["metadata"]["namespace"]
    name = reference.get("name") or reference.get("secretName", "")
    if name == _PUBLISHED_BY_KUBERNETES:
        return None
    found = view.get(f"{kind.lower()}s", namespace, name)
    if found is None:
        return f'{kind.lower()} "{name}" not found'
    for key in keys:
        if key not in found.get("data", {}) and key not in found.get("binaryData", {}):
            return f"couldn't find key {key} in {kind} {namespace}/{name}"
    return None
