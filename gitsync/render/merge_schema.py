"""Tells when Kustomize can do without its schema of built-in kinds. Loading it takes most of a small build.

Only a strategic merge patch consults it, and it says nothing of custom kinds.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from gitsync.model.objects import dig
from gitsync.model.yamltext import load_documents
from gitsync.render.references import References, held_inside
from gitsync.render.workspace import Layout
from gitsync.source.listing import join

EMPTY_SCHEMA = b'{"definitions": {}}'

_CUSTOM_GROUP = re.compile(r"(?!.*k8s\.io$)[a-z0-9-]+(?:\.[a-z0-9-]+)+")
_CUSTOM_KINDS = ("HelmRelease", "Kustomization", "Application", "ApplicationSet")
_MAY_PATCH = ("openapi", "transformers", "patchesstrategicmerge", "helmcharts")


def patches_only_custom_kinds(references: References, layout: Layout) -> bool:
    """Blocks."""
    holders = references.kustomizations.values()
    if references.remote_hosts or any(holder.each(key) for holder in holders for key in _MAY_PATCH):
        return False
    targets = list(_targets(references, layout))
    return bool(targets) and all(
        kind in _CUSTOM_KINDS or _CUSTOM_GROUP.fullmatch(str(group)) for group, kind in targets
    )


def _targets(references: References, layout: Layout) -> Iterator[tuple[Any, Any]]:
    """The group and the kind that each merge patch is for."""
    for holder in references.kustomizations.values():
        for entry, _ in holder.each("patches"):
            text, target = dig(entry, "patch"), dig(entry, "target")
            file = posixpath.normpath(join(holder.directory, held_inside(str(dig(entry, "path")))))
            data = text.encode() if isinstance(text, str) else layout.files.get(file, b"{}")
            for patch in (each.value for each in load_documents(data, holder.file)):
                if not isinstance(patch, list):
                    own = str(dig(patch, "apiVersion")).rpartition("/")[0], dig(patch, "kind")
                    yield (dig(target, "group"), dig(target, "kind")) if target is not None else own
