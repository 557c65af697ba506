"""A file shows a resource before the Kustomization that applies it has had its say; a cluster, after."""

import json
import re

from gitsync.migrate.outcome import Draft, Outcome
from gitsync.migrate.resource import Part, Resource
from gitsync.model.objects import annotations, dig, labels

_VARIABLE = re.compile(r"\$\{[A-Za-z_]")


def doubt_parents(outcome: Outcome, draft: Draft) -> None:
    parents = [each for each in outcome.of_kind("Kustomization") if each is not draft.resource]
    for resource in (draft.resource, *draft.sources):
        if not dig(resource.body, "metadata", "uid") and (change := _possible_change(resource, parents)):
            resource.notes.append(f"{change}; import from the cluster to get what is in force")
            draft.doubts.append(f"what a parent changes in its {resource.id.kind}")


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
