"""Reads the annotations that order objects or keep them, ours and other tools' alike."""

from dataclasses import dataclass
from enum import IntEnum

from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId, annotations, labels

HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
DEPENDS_ON = "config.kubernetes.io/depends-on"
_WAVES = (marks.WAVE, "argocd.argoproj.io/sync-wave", "helm.sh/hook-weight")

OPT_OUTS = {
    marks.PRUNE: "never",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "helm.sh/resource-policy": "keep",
    "kapp.k14s.io/delete-strategy": "orphan",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
}


class Phase(IntEnum):
    FOUNDATION = 0
    BEFORE = 1
    MAIN = 2
    AFTER = 3
    ON_FAILURE = 4


class BadAnnotation(ValueError):
    def __init__(self, key: str, cause: str, fix: str) -> None:
        self.path, self.cause, self.fix = ("metadata", "annotations", key), cause, fix


@dataclass(frozen=True, slots=True)
class Hook:
    names: tuple[str, ...]
    on_install: frozenset[Phase]
    on_upgrade: frozenset[Phase]
    delete_when: frozenset[str]  # beforehookcreation, hooksucceeded, hookfailed
    one_at_a_time: bool  # as Helm runs them

    def phases(self, installing: bool) -> frozenset[Phase]:
        return self.on_install if installing else self.on_upgrade


_ARGO_PHASES = {
    "presync": Phase.BEFORE,
    "sync": Phase.MAIN,
    "postsync": Phase.AFTER,
    "syncfail": Phase.ON_FAILURE,
}
_INSTALL = _ARGO_PHASES | {"pre-install": Phase.BEFORE, "post-install": Phase.AFTER}
_UPGRADE = _ARGO_PHASES | {"pre-upgrade": Phase.BEFORE, "post-upgrade": Phase.AFTER}


def words(text: str) -> list[str]:
    return [word for part in text.split(",") if (word := part.strip())]


def hook_of(body: Json) -> Hook | None:
    notes = annotations(body)
    key = next((key for key in (ARGO_HOOK, HELM_HOOK) if key in notes), None)
    if key is None:
        return None
    names = tuple(words(notes[key]))
    lowered = [name.lower() for name in names]
    policies = words(notes.get(f"{key}-delete-policy") or notes.get(f"{HELM_HOOK}-delete-policy", ""))
    return Hook(
        names,
        frozenset(_INSTALL[name] for name in lowered if name in _INSTALL),
        frozenset(_UPGRADE[name] for name in lowered if name in _UPGRADE),
        frozenset(policy.replace("-", "").lower() for policy in policies or ["BeforeHookCreation"]),
        one_at_a_time=key == HELM_HOOK,
    )


def wave_of(body: Json) -> int | None:
    notes = annotations(body)
    for key in _WAVES:
        if key in notes and (key != "helm.sh/hook-weight" or HELM_HOOK in notes):
            try:
                return int(notes[key])
            except ValueError:
                raise BadAnnotation(
                    key, "is not a whole number", 'Write one in quotes, such as "1" or "-1"'
                ) from None
    return None


def dependencies_of(body: Json) -> tuple[ObjectId, ...]:
    found = []
    for text in words(annotations(body).get(DEPENDS_ON, "")):
        match text.split("/"):
            case [group, "namespaces", namespace, kind, name] if namespace and kind and name:
                found.append(ObjectId(group, kind, namespace, name))
            case [group, kind, name] if kind and name:
                found.append(ObjectId(group, kind, "", name))
            case _:
                fix = "Write GROUP/namespaces/NAMESPACE/KIND/NAME, such as apps/namespaces/shop/Deployment/db"
                raise BadAnnotation(DEPENDS_ON, f"has {text!r}, which names no object", fix)
    return tuple(found)


def restart_targets(body: Json) -> list[str]:
    return words(annotations(body).get(marks.RESTART_ON, ""))


def is_set(body: Json, key: str, value: str = "true") -> bool:
    return any(
        str(place.get(key, "")).strip().lower() == value for place in (annotations(body), labels(body))
    )


def has_argo_option(body: Json, option: str) -> bool:
    return option.lower() in (word.lower() for word in words(annotations(body).get(ARGO_OPTIONS, "")))


def opt_out(body: Json, *, uninstalling: bool = False) -> str | None:
    """The mark that forbids deleting this object, if it has one."""
    for key, value in OPT_OUTS.items():
        if is_set(body, key, value):
            return f"{key}: {value}"
    # A misspelt value still shows the wish to keep the object.
    if wish := annotations(body).get(marks.PRUNE) or labels(body).get(marks.PRUNE):
        return f"{marks.PRUNE}: {wish}"
    for option in ("Prune=false", "Delete=false") if uninstalling else ("Prune=false",):
        if has_argo_option(body, option):
            return f"{ARGO_OPTIONS}: {option}"
    return None
