"""The kinds that declare apps, or say something of them. With `children`, none reaches the cluster."""

from enum import StrEnum

from gitsync.model.objects import Json, ObjectId, dig

APP = ("gitsync.dev", "App")
_OF_ARGO_CD = ("Application", "ApplicationSet", "AppProject")


class Tool(StrEnum):
    GITSYNC = "gitsync"
    FLUX = "Flux"
    ARGO_CD = "Argo CD"


def tool_of(key: ObjectId) -> Tool | None:
    if key.type == APP:
        return Tool.GITSYNC
    if key.group.endswith(".fluxcd.io") or key.group == "fluxcd.controlplane.io":
        return Tool.FLUX
    return Tool.ARGO_CD if key.group == "argoproj.io" and key.kind in _OF_ARGO_CD else None


def is_part_of_flux(body: Json) -> bool:
    """Its controllers, from `flux install` or the Flux Operator. Their Namespace is of use without them."""
    is_labelled = dig(body, "metadata", "labels", "app.kubernetes.io/part-of") == "flux"
    is_installed = is_labelled and dig(body, "metadata", "labels", "app.kubernetes.io/instance")
    is_theirs = body["kind"] not in ("Namespace", "ConfigMap", "Secret") and not tool_of(ObjectId.of(body))
    return bool(is_installed and is_theirs) or body["kind"] == "FluxInstance"
