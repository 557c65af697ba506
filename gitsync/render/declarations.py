"""Sets an app's declarations of other apps apart from its objects."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gitsync.config.app import App
from gitsync.model.declarations import APP, is_part_of_flux, tool_of
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import merged
from gitsync.model.objects import Json, Manifest, ObjectId, Origin
from gitsync.render.result import Part

NO_CONTROLLERS = "Flux's own controllers are not installed: gitsync does their work"


class Sorted(NamedTuple):
    objects: list[Manifest]
    declarations: tuple[Manifest, ...] = ()
    controllers: tuple[Manifest, ...] = ()


def managed_namespace(app: App, identities: Iterable[ObjectId]) -> Part | None:
    """As for Argo CD's managedNamespaceMetadata: one that the app renders itself wins."""
    settings, key = app.argocd, ObjectId("", "Namespace", "", app.namespace or "")
    if (
        not (settings and key.name and (settings.namespace_labels or settings.namespace_annotations))
        or key in identities
    ):
        return None
    notes = settings.namespace_annotations | {"argocd.argoproj.io/sync-options": "Prune=false,Delete=false"}
    metadata = {"name": key.name, "labels": settings.namespace_labels, "annotations": notes}
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return Part([Manifest(body, Origin("the app's `argocd`"))], [key])


def with_common_metadata(app: App, manifests: list[Manifest]) -> list[Manifest]:
    """Flux sets it after the build, so it wins over a kustomization's own."""
    given = {"labels": app.flux.labels, "annotations": app.flux.annotations} if app.flux else {}
    if not (common := {key: value for key, value in given.items() if value}):
        return manifests

    def marked(body: Json) -> Json:
        return body | {"metadata": merged(body["metadata"], common)}

    return [
        replace(
            each,
            body=marked(each.body),
            probes=each.probes and (marked(each.probes[0]), marked(each.probes[1])),
        )
        for each in manifests
    ]


def sort_out(app: App, manifests: list[Manifest], identities: list[ObjectId]) -> Sorted:
    pairs = list(zip(identities, manifests, strict=True))
    if not app.children:
        cause, fix = "it declares an app", "Set `children: true` on this app, or add --children."
        if stray := [Problem(cause, fix, str(each.origin), key) for key, each in pairs if key.type == APP]:
            raise ManifestError(stray)
        return Sorted(manifests)
    objects, declarations, controllers = list[Manifest](), list[Manifest](), list[Manifest]()
    for key, each in pairs:
        (controllers if is_part_of_flux(each.body) else declarations if tool_of(key) else objects).append(
            each
        )
    return Sorted(objects, tuple(declarations), tuple(controllers))
