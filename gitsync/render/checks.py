"""What can be found wrong with an object without a cluster. No message quotes a Secret's value."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gitsync.model.errors import Problem
from gitsync.model.fields import FieldPath, format_path
from gitsync.model.hooks import ARGO_HOOK, HELM_HOOK, hook_of
from gitsync.model.objects import Manifest, ObjectId, dig
from gitsync.model.redact import is_secret

_HOOKS = (HELM_HOOK, ARGO_HOOK)

_TYPE_FIELDS = {
    "apiVersion": (re.compile(r"(?:[a-zA-Z0-9][a-zA-Z0-9.-]*/)?[a-zA-Z0-9][a-zA-Z0-9-]*"), "v1 or apps/v1"),
    "kind": (re.compile(r"[a-zA-Z][a-zA-Z0-9-]*"), "Deployment"),
}
# RBAC names may hold colons and spaces. The API server knows each kind's own rule.
_UNSAFE_NAME = re.compile(r"[/%?#\\\x00-\x1f\x7f]|\A\.\.?\Z|\A\s|\s\Z")


def problem_at(manifest: Manifest, path: FieldPath, cause: str, fix: str, named: bool = False) -> Problem:
    identity = ObjectId.of(manifest.body) if named else None
    return Problem(f"{format_path(path)} {cause}", fix, str(manifest.locate(path)), identity)


def identity_problems(manifest: Manifest) -> list[Problem]:
    """With none of these, `ObjectId.of` works, and its parts are safe in a URL."""
    wrong = list(_type_faults(manifest.body))
    if not wrong and manifest.body["apiVersion"].startswith("kustomize.config.k8s.io/"):
        fix = "Name the file kustomization.yaml, in lower case, or exclude it."
        wrong.append((("kind",), "is one of Kustomize's own, not a Kubernetes object", fix))
    elif "apiVersion" in manifest.body or "kind" in manifest.body:
        wrong += _name_faults(manifest.body.get("metadata"))
    return [problem_at(manifest, *fault) for fault in wrong]


_Fault = tuple[FieldPath, str, str]


def _type_faults(body: dict[str, Any]) -> Iterator[_Fault]:
    for key, (form, example) in _TYPE_FIELDS.items():
        value = body.get(key)
        if value is None:
            if twin := next((k for k in body if k != key and k.strip().lower() == key.lower()), None):
                yield (twin,), "is misspelt", f"Write {key}."
            else:
                fix = f"Add it (such as {example}), or exclude the file if it is no manifest."
                yield (key,), "is missing", fix
        elif not (isinstance(value, str) and form.fullmatch(value)):
            shown = f"{value[:80]!a} " if isinstance(value, str) else ""
            yield (key,), f"{shown}is not valid", f"Write it like {example}."


def _name_faults(metadata: Any) -> Iterator[_Fault]:
    if not isinstance(metadata, dict | None):
        yield ("metadata",), f"is {_sort(metadata)}, not a map", "Put `name: ...` under it, indented."
        return
    metadata = metadata or {}
    if metadata.get("name") in (None, ""):
        notes = metadata.get("annotations")
        if not metadata.get("generateName"):
            yield ("metadata", "name"), "is missing", "Add it, indented under metadata."
        elif not (isinstance(notes, dict) and any(hook in notes for hook in _HOOKS)):
            cause = "would make a new object on every sync"
            yield ("metadata", "generateName"), cause, "Use metadata.name, or make the object a hook."
    for key in ("name", "generateName", "namespace"):
        value = metadata.get(key)
        if not isinstance(value, str | None):
            yield ("metadata", key), *_not_text(value)
        elif value and _UNSAFE_NAME.search(value):
            fix = "Use lower-case letters, digits, dashes and dots."
            yield ("metadata", key), f"{value[:80]!r} cannot be a name", fix


def value_problems(manifest: Manifest) -> list[Problem]:
    body = manifest.body
    sections: list[tuple[str, ...]] = [("metadata", "labels"), ("metadata", "annotations")]
    if is_secret(body):
        sections += [("data",), ("stringData",)]
    wrong: list[_Fault] = []
    for section in sections:
        values = dig(body, *section)
        if not isinstance(values, dict | None):
            wrong.append(
                (section, f"is {_sort(values)}, not a map", "Write `key: value` lines, with no dashes.")
            )
            continue
        for key, value in (values or {}).items():
            if not isinstance(value, str | None):
                wrong.append(((*section, key), *_not_text(value)))
            elif value and section == ("data",) and not _is_base64(value):
                wrong.append((("data", key), "is not base64", "Encode it, or move it under stringData."))
    return [problem_at(manifest, *fault, named=True) for fault in wrong]


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        return False
    return True


def _not_text(value: Any) -> tuple[str, str]:
    fix = "Write it as text, after `|`." if isinstance(value, dict | list) else "Put the value in quotes."
    return f"is {_sort(value)}, and must be text", fix


def _sort(value: Any) -> str:
    if isinstance(value, bool):
        return "read as true or false"
    sorts: dict[type, str] = {dict: "a map", list: "a list", str: "text"}
    return sorts.get(type(value), "a number")


def duplicates(objects: Iterable[tuple[ObjectId, Manifest]], namespace: str | None) -> list[Problem]:
    seen: dict[tuple[str | None, ...], Manifest] = {}
    problems = []
    for identity, manifest in objects:
        if is_never_applied(manifest):
            continue  # Charts give a pre-delete hook the name of its pre-install twin.
        group, kind, own_namespace, name = identity
        key = group, kind, own_namespace or namespace, name
        if name and key in seen:
            cause = f"it is also defined at {seen[key].origin}"
            problems.append(
                Problem(cause, "Delete or rename one of the two.", str(manifest.origin), identity)
            )
        else:
            seen[key] = manifest
    return problems


def is_never_applied(manifest: Manifest) -> bool:
    notes = dig(manifest.body, "metadata", "annotations")
    readable = isinstance(notes, dict) and all(isinstance(each, str) for each in notes.values())
    hook = hook_of(manifest.body) if readable else None
    return hook is not None and not hook.ever_runs
