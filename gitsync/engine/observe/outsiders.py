"""What is kept of an object that an app reads or waits for, and may not own. No secret value is."""

from typing import NamedTuple

from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.digests import digest
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, annotations, dig, labels

CONFIGURATION = (kinds.CONFIG_MAP, kinds.SECRET)
_RESTART_MARKS = (marks.RELOAD_DIGEST, "kubectl.kubernetes.io/restartedAt")


class Reference(NamedTuple):
    content: dict[str, str]  # a digest for each key of a ConfigMap or Secret; else one, under ""
    live: LiveObject | None = None  # for its health; a ConfigMap or Secret has none
    version: str = ""


def reference_to(body: Json) -> Reference:
    version = body["metadata"].get("resourceVersion", "")
    if ObjectId.of(body).type in CONFIGURATION:
        return Reference(content_of(body), None, version)
    return Reference({"": digest(_version(body))}, LiveObject(body), version)


def content_of(configuration: Json) -> dict[str, str]:
    sections = (configuration.get("data"), configuration.get("binaryData"))
    return {key: digest(value) for each in sections if isinstance(each, dict) for key, value in each.items()}


def _version(body: Json) -> object:
    """Scaling makes no new version. Nor does a restart, or two that name each other would never rest."""
    template = dig(body, "spec", "template")
    if ObjectId.of(body).type not in kinds.ROLLING or not template:
        return body | {"metadata": None, "status": None}
    notes = {key: value for key, value in annotations(template).items() if key not in _RESTART_MARKS}
    return template.get("spec"), labels(template), notes
