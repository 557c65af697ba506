"""Argo CD's override files, .argocd-source.yaml and .argocd-source-APP.yaml, and their notations."""

import re
from dataclasses import dataclass, replace
from typing import Any

from gitsync.config.rendering import ArgoCd, Parameter
from gitsync.model.errors import ManifestError
from gitsync.model.fields import with_field
from gitsync.model.objects import Json
from gitsync.render.checkout import Checkout, refusal
from gitsync.render.values import as_helm_sets
from gitsync.source.listing import join

_IMAGE = re.compile(
    r"(?:(?P<old>[^=\s*$]+)=)?(?P<name>(?<==)\*|[\w.-]+(?::\d+(?=/))?[\w./-]*)"
    r"(?::(?P<tag>\*|[\w.-]+))?(?:@(?P<digest>\*|[\w:]+))?"
)


@dataclass(frozen=True)
class Overrides:
    file: str = ""
    images: list[Any] | None = None
    parameters: list[Any] | None = None

    def refused(self, cause: str) -> ManifestError:
        return refusal(
            self.file, cause, "Move it into the kustomization, a values file or the app's settings."
        )


def read_overrides(checkout: Checkout, directory: str, settings: ArgoCd) -> Overrides:
    """A list in the app's own file replaces the one in the general file."""
    names, own = checkout.children(directory), f".argocd-source-{settings.application}.yaml"
    for name in () if own in names else names:
        if name.startswith(".argocd-source-") and name.endswith(f"_{settings.application}.yaml"):
            fix = "If it is, write `argocd.application` as NAMESPACE_NAME. If not, add an empty " + own
            raise refusal(join(directory, name), "this file may be meant for this app", fix)
    overrides = Overrides()
    for name in (name for name in (".argocd-source.yaml", own) if name in names):
        path, data = checkout.read_named(directory, name, "`argocd`")
        overrides = replace(overrides, file=path)
        for document in checkout.parse(data, path):
            if not isinstance(document.value, dict):
                raise overrides.refused("it is not a YAML mapping")
            for tool, fields in document.value.items():
                for key, value in fields.items() if isinstance(fields, dict) else [("", fields)]:
                    match tool, key, value:
                        case "kustomize", "images", list():
                            overrides = replace(overrides, images=value)
                        case "helm", "parameters", list():
                            overrides = replace(overrides, parameters=value)
                        case _:
                            setting = f"{tool}.{key}".rstrip(".")
                            raise overrides.refused(f"gitsync cannot honour {setting}")
    return overrides


def image_entry(text: str) -> Json | None:
    """As `kustomize edit set image` writes it."""
    if not (found := _IMAGE.fullmatch(text)):
        return None
    image = {"newName": found["old"] and found["name"], "newTag": found["tag"], "digest": found["digest"]}
    return {"name": found["old"] or found["name"]} | {key: value for key, value in image.items() if value}


def images_in(overrides: Overrides) -> list[Json]:
    entries = [image_entry(str(text)) for text in overrides.images or ()]
    if None in entries:
        raise overrides.refused(f"kustomize.images[{entries.index(None)}] is not [OLD=]NAME[:TAG][@DIGEST]")
    return list(filter(None, entries))


def with_parameters(
    values: Json, overrides: Overrides, settings: ArgoCd
) -> tuple[Json, tuple[Parameter, ...]]:
    """The values with the plain parameters in them, and the other parameters."""
    names, others = set(), []
    for number, parameter in enumerate(overrides.parameters or ()):
        # Image Updater writes `forcestring`, and Argo CD minds no letter case here.
        fields = {key.lower(): each for key, each in parameter.items()} if isinstance(parameter, dict) else {}
        name, value, as_text = (
            fields.pop("name", ""),
            fields.pop("value", ""),
            fields.pop("forcestring", False),
        )
        if fields or not isinstance(name, str) or not isinstance(value, str) or not name or "$" in value:
            raise overrides.refused(f"helm.parameters[{number}] is more than a name with a text as its value")
        if is_plain(name, value):
            values = with_parameter(values, name, value, bool(as_text))
        else:
            others.append(Parameter(name=name, value=value, force_string=bool(as_text)))
        names.add(name)
    if dropped := [name for name in settings.parameters if name not in names]:
        cause = f"its helm.parameters replace the Application's, so Argo CD did not set {', '.join(dropped)}"
        raise refusal(overrides.file, cause, "Remove that from `helm.values` and `argocd.parameters`.")
    return values, tuple(others)


def is_plain(name: str, value: str) -> bool:
    """Whether a Helm parameter is free of lists, escapes and Argo CD's variables."""
    return bool(name) and not re.search(r"[\[\],=]", name) and not re.search(r"[$\\]|^\{", value)


def with_parameter(values: Json, name: str, text: str, as_text: bool) -> Json:
    path = tuple(step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", name))
    changed: Json = with_field(values, path, text if as_text else as_helm_sets(text))
    return changed
