"""Reads the annotations that order objects or keep them, ours and other tools' alike."""

from gitsync.model import marks
from gitsync.model.hooks import HELM_HOOK, WAVES, words
from gitsync.model.objects import Json, ObjectId, annotations, labels

ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
DEPENDS_ON = "config.kubernetes.io/depends-on"

OPT_OUTS = {
    marks.PRUNE: "never",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "helm.sh/resource-policy": "keep",
    "kapp.k14s.io/delete-strategy": "orphan",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
}


class BadAnnotation(ValueError):
    def __init__(self, key: str, cause: str, fix: str) -> None:
        self.path, self.cause, self.fix = ("metadata", "annotations", key), cause, fix


def wave_of(body: Json) -> int | None:
    notes = annotations(body)
    for key in WAVES:
        if key in notes and (key != "helm.sh/hook-weight" or HELM_HOOK in notes):
            try:
                return int(notes[key] or 0)  # A chart prints nothing for a value that is not set.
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
