"""What is unsafe in a list of apps that is made once, though not in a tree that follows Git."""

import json
import re

from gitsync.apps.declared.draft import Doubt, Draft
from gitsync.apps.declared.resource import Part, Resource
from gitsync.model.objects import annotations, dig, labels

_VARIABLE = re.compile(r"\$\{[A-Za-z_]")


def park_if_unsafe(draft: Draft, kustomizations: list[Resource]) -> None:
    resource, spec = draft.resource, draft.resource.spec
    if draft.fields.pop("suspend", False):
        draft.doubt(spec, "suspend", "it or its source is suspended")
    if draft.fields.pop("sync", "") == "manual":
        draft.doubts.append(Doubt(resource, ("spec", "syncPolicy"), "Argo CD synced it only by hand"))
    if draft.decrypts and "decryption" not in draft.fields:
        keys = "ageKey, pgpKey, vault, awsKms, gcpKms or azureKeyVault under `decryption`"
        draft.doubt(spec, "decryption", f"the files may use Flux's own keys; set {keys}")
    if _declares_apps(resource):
        draft.doubts.append(
            Doubt(
                resource,
                (),
                "it applies the old tool's resources, which would compete with the imported apps",
            )
        )
    if any("resources-finalizer" in str(each) for each in dig(resource.body, "metadata", "finalizers") or ()):
        resource.notes.append("remove its finalizer before you delete it, or Argo CD deletes its objects")
    # A file shows a resource before the Kustomization that applies it has had its say; a cluster, after.
    parents = [each for each in kustomizations if each is not resource]
    for each in (resource, *draft.sources) if resource.id.kind != "Application" else ():
        if not dig(each.body, "metadata", "uid") and (change := _possible_change(each, parents)):
            draft.doubts.append(Doubt(each, (), f"{change}; import from the cluster to get what is in force"))


def _declares_apps(resource: Resource) -> bool:
    applied = Part(resource, ("status",)).each("resources")
    return (
        resource.id.name == resource.id.namespace == "flux-system"
        or ".toolkit.fluxcd.io_" in str(dig(resource.body, "status", "inventory"))
        or any(each.peek("kind") in ("Application", "ApplicationSet") for each in applied)
    )


def _possible_change(resource: Resource, parents: list[Resource]) -> str | None:
    marks = labels(resource.body) | annotations(resource.body)
    if marks.get("kustomize.toolkit.fluxcd.io/substitute") != "disabled" and _has_variables(resource):
        return "it holds a ${VARIABLE} that a parent may fill in"
    for parent in parents:
        if any(_may_patch(patch, resource) for patch in parent.spec.each("patches")):
            return f"{parent.label} may patch it"
        if parent.spec.peek("targetNamespace") and not dig(resource.body, "metadata", "namespace"):
            return f"it names no namespace, and {parent.label} may give it one"
    return None


def _has_variables(resource: Resource) -> bool:
    spec = resource.spec.peek("")
    if isinstance(spec, dict) and spec.get("postBuild"):  # Those in its patches are its own to fill in.
        spec = spec | {"patches": None}
    return bool(_VARIABLE.search(json.dumps([resource.id.name, resource.id.namespace, spec])))


def _may_patch(patch: Part, resource: Resource) -> bool:
    name = str(patch.peek("target.name") or "")
    if patch.peek("target.kind") == resource.id.kind and re.fullmatch(r"[\w-]+", name):
        return name == resource.id.name
    # Also a patch that gives a child patches of its own.
    return bool(re.search(rf"\b{resource.id.kind}\b", json.dumps(patch.peek(""))))
