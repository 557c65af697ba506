"""The daemon's identity and rights."""

from gitsync.install.workload import NAME, named
from gitsync.model.objects import Json

_GROUP = "rbac.authorization.k8s.io"
_READ = "get list watch"
# gitsync needs neither update nor deletecollection, but can only apply a Role whose rights it holds.
_WRITE = f"{_READ} create update patch delete deletecollection"


def state_rights() -> list[Json]:
    """What the daemon needs in its own namespace, whatever it syncs."""
    rules = [
        _rule("", "configmaps", _WRITE),
        _rule("coordination.k8s.io", "leases", _WRITE),
        _rule("", "secrets", "get") | {"resourceNames": ["gitsync-key"]},
        _rule("", "secrets events", "create"),  # RBAC cannot limit create to a name.
    ]
    return [named("v1", "ServiceAccount"), *_granted("Role", "gitsync-state", rules)]


def namespace_rights() -> list[Json]:
    """Within what the built-in `admin` role holds, as RBAC lets nobody grant more than they have."""
    rules = [
        _rule("", "configmaps persistentvolumeclaims pods secrets serviceaccounts services", _WRITE),
        _rule("", "endpoints events limitranges resourcequotas", _READ),
        _rule("", "serviceaccounts", "impersonate"),
        _rule("apps", "daemonsets deployments replicasets statefulsets", _WRITE),
        _rule("autoscaling", "horizontalpodautoscalers", _WRITE),
        _rule("batch", "cronjobs jobs", _WRITE),
        _rule("discovery.k8s.io", "endpointslices", _READ),
        _rule("networking.k8s.io", "ingresses networkpolicies", _WRITE),
        _rule("policy", "poddisruptionbudgets", _WRITE),
        _rule(_GROUP, "rolebindings roles", _WRITE),
    ]
    return _granted("Role", "gitsync-apps", rules)


def cluster_rights(namespace: str) -> list[Json]:
    rules = [
        _rule("*", "*", f"{_READ} create patch delete"),
        _rule("", "serviceaccounts", "impersonate"),
        _rule(_GROUP, "clusterroles roles", "bind escalate"),
    ]
    # A second installation must not take over the first one's binding.
    name = NAME if namespace == NAME else f"{NAME}-{namespace}"
    role, binding = _granted("ClusterRole", name, rules)
    binding["subjects"][0]["namespace"] = namespace
    return [role, binding]


def _rule(group: str, resources: str, verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def _granted(kind: str, name: str, rules: list[Json]) -> list[Json]:
    binding = {
        "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": NAME}],
    }
    version = f"{_GROUP}/v1"
    return [named(version, kind, name) | {"rules": rules}, named(version, f"{kind}Binding", name) | binding]
