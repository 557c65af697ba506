"""Which resources declare apps, and the translation of each."""

from collections.abc import Callable, Mapping

from gitsync.apps.declared.argocd_apps import from_application
from gitsync.apps.declared.draft import Draft, Name, Scope
from gitsync.apps.declared.flux_apps import from_kustomization, from_release
from gitsync.apps.declared.resource import Resource


def from_app(_: Scope, resource: Resource) -> list[Draft]:
    """gitsync's own. Its spec is an app's settings."""
    spec, draft = resource.spec, Draft(resource)
    if resource.body["apiVersion"] != "gitsync.dev/v1":
        draft.doubt(spec, "", "the apiVersion must be gitsync.dev/v1")
    if not isinstance(spec.peek(""), dict):
        draft.doubt(spec, "", "it must be a mapping with the app's settings, such as `path`")
    elif "name" in (fields := spec.take_mapping("")):
        draft.doubt(spec, "name", "an app's name is its metadata.name")
    else:
        draft.fields = dict(fields)
    draft.needs += ((each, Name("", "", str(each.peek("")))) for each in spec.each("dependsOn"))
    draft.doubt_unread(resource, ())
    return [draft]


def _refused(_: Scope, resource: Resource) -> list[Draft]:
    (draft := Draft(resource)).doubt(resource.spec, "", f"gitsync has nothing like a {resource.id.kind}")
    return [draft]


TRANSLATIONS: Mapping[str, Callable[[Scope, Resource], list[Draft]]] = {
    "App": from_app,
    "Kustomization": from_kustomization,
    "HelmRelease": from_release,
    "Application": from_application,
    "ResourceSet": _refused,
}
