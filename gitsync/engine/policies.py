"""What an object's annotations ask of an apply, in gitsync's words or another tool's. Pure."""

from enum import Enum, auto
from typing import NamedTuple

from gitsync.cluster import managed_fields
from gitsync.engine.annotations import ARGO_OPTIONS, BadAnnotation, has_argo_option, is_set
from gitsync.model import marks
from gitsync.model.hooks import hook_of, words
from gitsync.model.objects import Json, annotations, labels


class Policy(Enum):
    """From the weakest restriction to the strongest."""

    OVERRIDE = auto()
    MERGE = auto()  # fields that only other managers have set stay
    NO_REPAIR = auto()  # written for a commit, never for drift
    CREATE_ONLY = auto()
    NEVER = auto()  # neither written nor pruned


class Wish(NamedTuple):
    policy: Policy
    mark: str = ""  # as it stands on the object
    in_git: bool = True


_ANY = "*"
_POLICIES: dict[str, dict[str, Policy]] = {
    marks.APPLY: {"create-only": Policy.CREATE_ONLY, "merge": Policy.MERGE, "never": Policy.NEVER},
    "kustomize.toolkit.fluxcd.io/ssa": {
        "override": Policy.OVERRIDE,
        "merge": Policy.MERGE,
        "ifnotpresent": Policy.CREATE_ONLY,
        "ignore": Policy.NEVER,
    },
    "kustomize.toolkit.fluxcd.io/reconcile": {"enabled": Policy.OVERRIDE, "disabled": Policy.NEVER},
    "helm.toolkit.fluxcd.io/driftDetection": {"enabled": Policy.OVERRIDE, "disabled": Policy.NO_REPAIR},
    "configmanagement.gke.io/managed": {"enabled": Policy.OVERRIDE, "disabled": Policy.NEVER},
    "client.lifecycle.config.k8s.io/mutation": {"ignore": Policy.CREATE_ONLY},
    "fluxcd.io/ignore": {"false": Policy.OVERRIDE, "true": Policy.NEVER},
    "flux.weave.works/ignore": {"false": Policy.OVERRIDE, "true": Policy.NEVER},
    "kapp.k14s.io/noop": {_ANY: Policy.NEVER},
    "kapp.k14s.io/update-strategy": {
        **dict.fromkeys(("", "fallback-on-replace", "always-replace"), Policy.OVERRIDE),
        "skip": Policy.CREATE_ONLY,
    },
}
POLICY_KEYS = tuple(_POLICIES)

# They change what is applied, or where, or when, in ways that gitsync does not follow.
_UNSUPPORTED = {
    "config.kubernetes.io/apply-time-mutation": "Write the value into the manifest",
    "configmanagement.gke.io/cluster-selector": "Give each cluster an overlay of its own",
    "configsync.gke.io/cluster-name-selector": "Give each cluster an overlay of its own",
    "configmanagement.gke.io/namespace-selector": "Declare the object once for each namespace",
}
_KAPP = "kapp.k14s.io/"
_KAPP_FIXES = {
    "exists": "Name the object in config.kubernetes.io/depends-on of those that need it",
    "change-rule": f"Order the objects with {marks.WAVE}",
    "versioned": f"Roll its pods with {marks.RELOAD}",
}
_HARMLESS_KAPP = (
    *("app", "association", "identity", "original", "disable-original", "create-strategy", "change-group"),
    *("delete-strategy", "owned-for-deletion", "deploy-logs", "disable-wait", "disable-associated-resources"),
    *("disable-default-", "disable-label-scoping"),
)
_KNOWN_ARGO_OPTIONS = {
    *("prune", "delete", "prunelast", "validate", "replace", "force", "serversideapply", "createnamespace"),
    *("skipdryrunonmissingresource", "applyoutofsynconly", "respectignoredifferences"),
    *("clientsideapplymigration", "failonsharedresource"),
    *("prunepropagationpolicy=foreground", "prunepropagationpolicy=background"),
}


def stated_in(body: Json) -> Wish:
    """A value that no tool knows still shows the wish to protect the object."""
    return _strongest(labels(body) | annotations(body), in_git=True)


def wish_for(body: Json, live: Json) -> Wish:
    """Git's policy, or a stronger one set in the cluster. One that we applied came from an older commit."""
    in_cluster = _strongest(managed_fields.marks_of_others(live), in_git=False)
    return max(stated_in(body), in_cluster, key=lambda wish: wish.policy.value)


def _strongest(found: dict[str, str], in_git: bool) -> Wish:
    wishes = (
        Wish(_meaning(key, found[key]) or Policy.NEVER, f"{key}: {found[key]}", in_git)
        for key in _POLICIES
        if key in found
    )
    return max(wishes, key=lambda wish: wish.policy.value, default=Wish(Policy.OVERRIDE))


def _meaning(key: str, value: str) -> Policy | None:
    return _POLICIES[key].get(str(value or "").strip().lower()) or _POLICIES[key].get(_ANY)


def may_recreate(body: Json) -> bool:
    """Whether another tool's annotation allows what `recreate: true` does."""
    return (
        is_set(body, "kustomize.toolkit.fluxcd.io/force", "enabled")
        or is_set(body, "kapp.k14s.io/update-strategy", "fallback-on-replace")
        or has_argo_option(body, "Force=true")
    )


def verify(body: Json) -> None:
    """Raises BadAnnotation for a wish in Git that gitsync cannot honour."""
    for key, value in (labels(body) | annotations(body)).items():
        if key in _POLICIES:
            if _meaning(key, value) is None:
                known = ", ".join(filter(None, _POLICIES[key]))
                raise BadAnnotation(key, f"has the unknown value {value!r}", f"Write one of: {known}")
        elif fix := _UNSUPPORTED.get(key) or _fix_for_kapp(key):
            raise BadAnnotation(key, "asks for something that gitsync does not do", f"{fix}, and remove it")
    for option in words(annotations(body).get(ARGO_OPTIONS, "")):
        if _KNOWN_ARGO_OPTIONS.isdisjoint((option.lower(), option.lower().partition("=")[0])):
            raise BadAnnotation(ARGO_OPTIONS, f"has {option}, which gitsync does not do", "Remove it")
    if key := _always_replaced_by(body):
        fix = f'Make it a hook, or add {marks.RECREATE}: "true" to have it made anew only where it must be'
        raise BadAnnotation(key, "asks for a new object at every sync, which gitsync does not make", fix)
    if (wish := stated_in(body)).policy is Policy.CREATE_ONLY and hook_of(body):
        raise BadAnnotation(wish.mark.partition(":")[0], "cannot be used on a hook", "Remove one of the two")


def _fix_for_kapp(key: str) -> str:
    name = key.removeprefix(_KAPP)
    if name == key or name.startswith(_HARMLESS_KAPP):
        return ""
    return _KAPP_FIXES.get(name.partition(".")[0], "Do without it")


def _always_replaced_by(body: Json) -> str:
    if is_set(body, marks.RECREATE) or hook_of(body):
        return ""
    if has_argo_option(body, "Force=true") and has_argo_option(body, "Replace=true"):
        return ARGO_OPTIONS
    key = "kapp.k14s.io/update-strategy"
    return key if is_set(body, key, "always-replace") else ""
