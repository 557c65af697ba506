"""Signs on a live object that someone else manages it. Pure."""

from gitsync.cluster import managed_fields
from gitsync.model.objects import Json, annotations, dig, labels

_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_CLAIMS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux Kustomization",
    "helm.toolkit.fluxcd.io/name": "Flux HelmRelease",
    _TRACKING_ID: "Argo CD application",
    "argocd.argoproj.io/instance": "Argo CD application",
    "meta.helm.sh/release-name": "Helm release",
    "kapp.k14s.io/app": "kapp app",
}
_INSTANCE = "app.kubernetes.io/instance"


def other_tool(body: Json) -> str | None:
    """A mark that we applied ourselves came from Git, and claims nothing."""
    ours = dig(managed_fields.our_fields(body), "f:metadata") or {}
    applied = {*ours.get("f:labels", ()), *ours.get("f:annotations", ())}
    found = {
        key: value for key, value in (labels(body) | annotations(body)).items() if f"f:{key}" not in applied
    }
    for key, tool in _CLAIMS.items():
        if key in found and (key != _TRACKING_ID or _tracks(found[key], body)):
            return f"{tool} {found[key].partition(':')[0]}"
    # Argo CD's older way of tracking uses a label that charts set too.
    managers = (each.get("manager", "") for each in managed_fields.entries(body))
    if _INSTANCE in found and any(each.startswith("argocd-") for each in managers):
        return f"Argo CD application {found[_INSTANCE]}"
    return None


def _tracks(tracking_id: str, body: Json) -> bool:
    """One that names another object was copied from it, and Argo CD ignores it too."""
    return f"/{body['kind']}:" in tracking_id and tracking_id.endswith(f"/{body['metadata']['name']}")


def controller_of(body: Json) -> Json | None:
    return next(
        (each for each in dig(body, "metadata", "ownerReferences") or () if each.get("controller")), None
    )
