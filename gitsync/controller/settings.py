"""The settings that are part of a revision. They may hold secrets, so they are stored encrypted."""

from collections.abc import Iterator
from typing import Any

import orjson

from gitsync.config.app import App
from gitsync.engine.digests import digest
from gitsync.model.objects import Json
from gitsync.state.key import DigestKey
from gitsync.state.record import Status

# Rights, credentials, signers and the target are not among them: a rollback keeps today's.
_OF_A_CHART = {
    "release_name",
    "values_files",
    "values_from",
    "values",
    "parameters",
    "default_values_files",
    "ignore_missing_values_files",
    "chart",
    "repo",
    "version",
    "digest",
    "plain_http",
    "crds",
}
_OF_AN_APP = (
    "path",
    "include",
    "exclude",
    "patches",
    "substitute",
    "substitute_from",
    "flux",
    "argocd",
    "secrets",
)
_SHOWN = ("path", "helm.chart", "helm.version", "helm.digest")


def settings_of(app: App) -> Json:
    include: Any = dict.fromkeys(_OF_AN_APP, True) | {"helm": _OF_A_CHART, "kustomize": {"edits"}}
    settings = app.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=include)
    return {name: value for name, value in settings.items() if value or name != "kustomize"}


def id_of(settings: Json, key: DigestKey) -> str:
    return key.seal(digest(settings))


def encrypted(settings: Json, key: DigestKey) -> str:
    return key.encrypt(orjson.dumps(settings))


def stored(status: Status, name: str, key: DigestKey | None) -> Json | None:
    content = key.decrypt(status.settings[name]) if key and name in status.settings else None
    return orjson.loads(content) if content else None


def with_settings(app: App, settings: Json) -> App:
    earlier = App.model_validate({"name": app.name, "repo": app.repo} | settings)
    helm = earlier.helm
    if helm.repo == app.helm.repo:  # Credentials go only to the repository that they are for.
        helm = app.helm.model_copy(update={name: getattr(helm, name) for name in _OF_A_CHART})
    else:
        helm = helm.model_copy(update={"signed_by": app.helm.signed_by})
    kustomize = app.kustomize.model_copy(update={"edits": earlier.kustomize.edits})
    others = {name: getattr(earlier, name) for name in _OF_AN_APP}
    return app.model_copy(update=others | {"helm": helm, "kustomize": kustomize})


def differences(old: Json, new: Json, prefix: str = "") -> Iterator[str]:
    """By name. Only values that cannot be secret are given."""
    for name in sorted(old.keys() | new.keys()):
        before, after, path = old.get(name), new.get(name), f"{prefix}{name}"
        if path == "helm":
            yield from differences(before or {}, after or {}, "helm.")
        elif before != after:
            yield f"{path} from {before} to {after}" if path in _SHOWN and before and after else path
