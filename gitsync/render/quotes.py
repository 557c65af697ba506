"""Finds the fields that were written as "${NAME}", in quotes, which Kustomize drops.

A second build, of files in which such values carry a mark, shows where they end up. Only those places are
taken from it, so a mark changes no name, hash or value.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gitsync.model.fields import FieldPath
from gitsync.model.objects import dig
from gitsync.model.yamltext import load_documents
from gitsync.render.sops import scalars
from gitsync.render.substitute import QuotedFields, may_get_a_type, written_identity

_MARK = "gitsyncquoted"
# Names are text anyway, and patches match by them.
_QUOTED = re.compile(r"""(?P<name>\bname(?:space)?["']?:[ \t]*)?(["'])(?P<value>[-\w]*\$\{[^"'\n]*)\2""")


def with_marks(value: Any, variables: Mapping[str, str]) -> Any:
    """Marks the text of a file, or each text in a kustomization, such as an inline patch."""

    def mark(match: re.Match[str]) -> str:
        if match["name"] or not may_get_a_type(match["value"], variables):
            return match[0]
        return f"{match[2]}{match['value']}{_MARK}{match[2]}"

    if isinstance(value, dict):
        return {key: with_marks(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [with_marks(item, variables) for item in value]
    return _QUOTED.sub(mark, value) if isinstance(value, str) and "${" in value else value


def marked_fields(output: bytes) -> QuotedFields:
    fields: dict[tuple[str, ...], set[FieldPath]] = defaultdict(set)
    for document in load_documents(output, "the output of kustomize"):
        if dig(document.value, "kind"):
            identity = tuple(part.replace(_MARK, "") for part in written_identity(document.value))
            fields[identity].update(
                path for path, value in scalars(document.value) if isinstance(value, str) and _MARK in value
            )
    return fields
