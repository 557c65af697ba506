"""The names, labels and format version of the objects that hold gitsync's state."""

from collections.abc import Mapping

from gitsync.model import marks
from gitsync.model.errors import StateError
from gitsync.model.objects import Json, ObjectId

FORMAT = 1

APP = "app"
IMAGES = "images"
INVENTORY = "inventory"
REPO = "repo"
REQUESTS = "requests"
STAGES = "stages"
WAKE = "wake"
KEY = "key"
PROCESS = "process"
SHARD = "seat"


def name_of(sort: str, suffix: str = "") -> str:
    return f"gitsync-{sort}-{suffix}" if suffix else f"gitsync-{sort}"


def sort_of(name: str) -> tuple[str, str]:
    """The inverse of `name_of`."""
    sort, _, suffix = name.removeprefix("gitsync-").partition("-")
    return sort, suffix


def is_reserved(object_id: ObjectId) -> bool:
    """Whether this name, in a state namespace, is one of ours."""
    sorts = {
        ("", "ConfigMap"): (APP, IMAGES, INVENTORY, REPO, REQUESTS, STAGES, WAKE),
        ("", "Secret"): (KEY,),
        ("coordination.k8s.io", "Lease"): (PROCESS, SHARD),
    }.get(object_id.type, ())
    return object_id.name.startswith("gitsync-") and sort_of(object_id.name)[0] in sorts


def metadata(sort: str, suffix: str, namespace: str) -> Json:
    return {"name": name_of(sort, suffix), "namespace": namespace, "labels": {marks.RECORD: sort}}


def config_map(sort: str, suffix: str, namespace: str, data: Mapping[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata(sort, suffix, namespace),
        "data": {"format": str(FORMAT), **data},
    }


def is_readable(body: Json) -> bool:
    return bool((body.get("data") or {}).get("format", str(FORMAT)) == str(FORMAT))


def data_of(body: Json) -> dict[str, str]:
    """A state ConfigMap's data. One in a newer format is refused, so it is never overwritten."""
    data: dict[str, str] = body.get("data") or {}
    if not is_readable(body):
        where = f"{body['metadata']['namespace']}/{body['metadata']['name']}"
        raise StateError(
            f"ConfigMap {where} is in state format {data['format']}, written by a newer gitsync; "
            f"this one reads format {FORMAT} and has left it untouched. Upgrade gitsync"
        )
    return data
