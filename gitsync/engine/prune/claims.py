"""Signs on a live object that someone else manages it. Pure."""

from gitsync.cluster import managed_fields
from gitsync.engine.annotations import opt_out
from gitsync.engine.plan.takeover import PREDECESSORS
from gitsync.engine.policies import Policy, stated_in
from gitsync.model.marks import MANAGER
from gitsync.model.objects import Json, dig
from gitsync.state.inventory import Origin

TRACKING_ID = "argocd.argoproj.io/tracking-id"
_CLAIMS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux Kustomization",
    "helm.toolkit.fluxcd.io/name": "Flux HelmRelease",
    TRACKING_ID: "Argo CD application",
    "argocd.argoproj.io/instance": "Argo CD application",
    "meta.helm.sh/release-name": "Helm release",
    "kapp.k14s.io/app": "kapp app",
}
_INSTANCE = "app.kubernetes.io/instance"


def other_tool(body: Json) -> str | None:
    """A mark that we applied ourselves came from Git, and claims nothing."""
    found = managed_fields.marks_of_others(body)
    for key, tool in _CLAIMS.items():
        if key in found and (key != TRACKING_ID or _tracks(found[key], body)):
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


def kept_by(body: Json, *, uninstalling: bool = False) -> str | None:
    """The mark that forbids deleting this object, if it has one."""
    wish = stated_in(body)
    return opt_out(body, uninstalling=uninstalling) or (wish.mark if wish.policy is Policy.NEVER else None)


def is_left_alone(body: Json) -> bool:
    return bool(kept_by(body, uninstalling=True) or other_tool(body) or controller_of(body))


def origin_of(body: Json) -> Origin:
    """For an object that exists when an app first declares it. What kubectl made is taken over."""
    entries = managed_fields.entries(body)
    if any(map(managed_fields.is_ours, entries)):
        return Origin.UNKNOWN
    first = min((each.get("time", "") for each in entries), default="")
    by_a_tool = not any(_gives_way(each) for each in entries if each.get("time", "") == first)
    return Origin.FOUND if by_a_tool else Origin.MADE


def maker_of(body: Json, origin: Origin) -> str | None:
    """The field manager that has a share in an object which gitsync neither made nor took over."""
    entries, created = managed_fields.entries(body), body["metadata"].get("creationTimestamp")
    others = [
        each for each in entries if not (each.get("subresource") or _gives_way(each) or _only_finalizes(each))
    ]
    # The server records no maker, only when each manager last wrote.
    if origin is Origin.UNKNOWN and any(
        each.get("time") == created for each in entries if managed_fields.is_ours(each)
    ):
        return None
    return str(others[0].get("manager")) if others and origin is not Origin.MADE else None


def _gives_way(entry: Json) -> bool:
    return managed_fields.is_ours(entry) or entry.get("manager") in (MANAGER, *PREDECESSORS)


def _only_finalizes(entry: Json) -> bool:
    return all(path[:2] == ("f:metadata", "f:finalizers") for path in managed_fields.paths_of(entry))
