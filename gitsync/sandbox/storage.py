"""The provisioner's part: a volume for each claim. The real controller then binds the two."""

from gitsync.model.objects import Json, annotations, dig
from gitsync.sandbox.client import Write, deletion, path_of
from gitsync.sandbox.view import View

DRIVER = "sandbox.gitsync.dev"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _storage_class(claim: Json, view: View) -> Json | None:
    """Empty for a claim that names no class, and None for a class that does not exist."""
    name = claim["spec"].get("storageClassName")
    return view.get("storageclasses", "", name) if name else {}


def awaits_consumer(claim: Json, view: View) -> bool:
    mode = dig(_storage_class(claim, view), "volumeBindingMode")
    return mode == "WaitForFirstConsumer" and SELECTED_NODE not in annotations(claim)


def can_provision(claim: Json, view: View) -> bool:
    return _storage_class(claim, view) is not None


def select_node(claim: Json, node_name: str) -> Write:
    patch = {"metadata": {"annotations": {SELECTED_NODE: node_name}}}
    return Write("PATCH", path_of("persistentvolumeclaims", claim), patch)


def provision(claim: Json, view: View) -> list[Write]:
    metadata, spec = claim["metadata"], claim["spec"]
    name = f"pvc-{metadata['uid']}"
    if spec.get("volumeName") or "deletionTimestamp" in metadata or view.get("persistentvolumes", "", name):
        return []
    if not can_provision(claim, view) or awaits_consumer(claim, view):
        return []
    volume = {
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "volumeMode": spec.get("volumeMode"),
            "storageClassName": spec.get("storageClassName"),
            "persistentVolumeReclaimPolicy": dig(_storage_class(claim, view), "reclaimPolicy") or "Delete",
            "claimRef": {field: metadata[field] for field in ("namespace", "name", "uid")},
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    }
    return [Write("POST", "/api/v1/persistentvolumes", volume)]


def reclaim(volume: Json, _: View) -> list[Write]:
    unwanted = (
        dig(volume, "spec", "csi", "driver") == DRIVER
        and dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete"
        and dig(volume, "status", "phase") == "Released"
        and "deletionTimestamp" not in volume["metadata"]
    )
    return [deletion("persistentvolumes", volume)] if unwanted else []
