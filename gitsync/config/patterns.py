"""An app for each directory that a path with `*` matches."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from gitsync.config.app import App
from gitsync.config.checks import name_faults
from gitsync.config.names import DIR
from gitsync.model.errors import UsageError

T = TypeVar("T")

_EXPANDED = {
    "name": True,
    "namespace": True,
    "service_account": True,
    "decryption": True,
    "depends_on": True,
    "substitute": True,
    "allowed_namespaces": True,
    "helm": {"release_name"},
    "argocd": True,
}


def expand_pattern(app: App, directory: str) -> App:
    """The confined app for one matching directory.

    `{dir}` is the part of `directory` in the place of the `*`: "red" for both teams/red and teams/red/prod.
    Several such parts are joined with hyphens.
    """
    matched = matched_part(app.path, directory)
    fields = filled(app.model_dump(include=_EXPANDED), matched)  # type: ignore[arg-type]
    if app.argocd:
        fields["argocd"] = app.argocd.model_validate(fields["argocd"])
    fields |= {
        "path": directory,
        "stages": filled(app.stages, matched),
        "helm": app.helm.model_copy(update=fields["helm"]),
        "allowed_namespaces": fields["allowed_namespaces"] or (),
        # One directory may be what all the others depend on.
        "depends_on": tuple(name for name in fields["depends_on"] if name != fields["name"]),
    }
    expanded = app.model_copy(update=fields)
    for _, cause in name_faults(expanded):
        raise UsageError(f"directory {directory} cannot become an app: {cause}. Rename the directory")
    if app.decryption:  # Only now is the directory known to hold nothing that a key's name cannot.
        return expanded.model_copy(update={"decryption": app.decryption.model_validate(fields["decryption"])})
    return expanded


def matched_part(pattern: str, directory: str) -> str:
    parts = zip(pattern.split("/"), directory.split("/"), strict=True)
    return "-".join(part for wanted, part in parts if "*" in wanted)


def filled(value: T, matched: str) -> T:
    return cast(T, with_texts(value, lambda text: text.replace(DIR, matched)))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """With each text in it changed. Settings that hold no changed text stay the identical objects."""
    if isinstance(value, BaseModel):
        fields = {name: with_texts(each, change) for name, each in value}
        return value if fields == dict(value) else value.model_copy(update=fields)
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(with_texts(item, change) for item in value)
    return change(value) if isinstance(value, str) else value
