"""From YAML documents to objects: lists are opened, and what a cluster once added is taken off."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gitsync.model import marks
from gitsync.model.errors import Problem
from gitsync.model.fields import ABSENT, EVERY, FieldPath, expand, get_field, with_field
from gitsync.model.hooks import HELM_HOOK, HELM_TESTS
from gitsync.model.objects import Json, Manifest, ObjectId, Origin, annotations, dig
from gitsync.model.redact import LAST_APPLIED, protect_object
from gitsync.model.yamltext import Document, repeated
from gitsync.render.checks import identity_problems, value_problems
from gitsync.render.result import Part
from gitsync.render.substitute import QuotedFields, Variables, substitute

_SERVER_METADATA = frozenset(
    {
        *("uid", "resourceVersion", "generation", "managedFields", "selfLink"),
        *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    }
)
_SERVER_KEYS = {
    "labels": {marks.APP, marks.STATE_NAMESPACE},
    "annotations": {
        LAST_APPLIED,
        "deployment.kubernetes.io/revision",
        "deprecated.daemonset.template.generation",
    },
}
_TEMPLATES: dict[str, tuple[FieldPath, ...]] = {
    "template": (("spec", "template"),),
    "jobTemplate": (("spec", "jobTemplate"), ("spec", "jobTemplate", "spec", "template")),
    "volumeClaimTemplates": (("spec", "volumeClaimTemplates", EVERY),),
}
_IS_TEST = "it is a Helm test"


@dataclass(frozen=True, slots=True)
class Place:
    """Where an object lies in its document."""

    document: Document
    prefix: FieldPath = ()

    def __call__(self, path: FieldPath) -> int:
        return self.document.line_of((*self.prefix, *path))


def unpack(document: Document) -> Iterator[tuple[Any, Place]]:
    """The document itself, or the items of a List, a ConfigMapList or an array of objects."""

    def within(value: Any, path: FieldPath) -> Iterator[tuple[Any, Place]]:
        if value == [] or (isinstance(value, list) and any(map(_claims_to_be_object, value))):
            for index, item in enumerate(value):
                yield from within(item, (*path, index))
        elif _is_list(value):
            # The API server leaves the type out of a typed list's items.
            kind = value["kind"].removesuffix("List")
            implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
            for index, item in enumerate(value.get("items") or ()):
                if item is not None:
                    typed = implied | item if isinstance(item, dict) else item
                    yield from within(typed, (*path, "items", index))
        else:
            yield value, Place(document, path)

    return within(document.value, ())


def is_empty_list(document: Document) -> bool:
    return next(unpack(document), None) is None


def _is_list(value: Any) -> bool:
    kind = dig(value, "kind")
    # A custom kind such as AccessList has no items.
    return isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items", ""), list | None)


def _claims_to_be_object(value: Any) -> bool:
    return isinstance(value, dict) and any(key.strip().lower() in ("apiversion", "kind") for key in value)


# Gives an object that a program printed its place in the repository.
Tracer = Callable[[Manifest], Manifest]


def collect(
    documents: Iterable[Document],
    file: str,
    variables: Variables | None,
    trace: Tracer | None = None,
    quoted: QuotedFields | None = None,
) -> Part:
    part = Part()
    notices: list[str] = []
    problems: list[Problem] = []
    faults: list[Problem] = []
    for document in documents:
        if not trace:
            notices += document.warnings
        if all(any(repeated(key) in each for each in document.warnings) for key in ("kind", "metadata")):
            # Letting the last one win would prune the others.
            cause, fix = "two objects run into each other", "Put a line of `---` between them."
            problems.append(Problem(cause, fix, str(Origin(file, document.line))))
            continue
        part.has_empty_list |= is_empty_list(document)
        for value, place in unpack(document):
            origin = Origin(file, place(()) if place.prefix else document.line)
            manifest = Manifest(value if isinstance(value, dict) else {}, origin, line_of=place)
            manifest = trace(manifest) if trace else manifest
            if not _claims_to_be_object(value):
                if trace:
                    cause = f"{file} printed something that has neither apiVersion nor kind"
                    fix = "Print only objects, arrays of them or Lists."
                    problems.append(Problem(cause, fix, str(manifest.origin)))
                elif isinstance(value, dict | list) and not place.prefix:
                    notices.append(f"{manifest.origin}: skipped, as it has neither apiVersion nor kind")
                else:
                    problems.append(_not_an_object(manifest.origin))
                continue
            if variables is not None:
                manifest, unset = substitute(manifest, variables, document, place.prefix, quoted or {})
                if unset:
                    problems += unset
                    continue
            protect_object(manifest.body)
            if wrong := identity_problems(manifest):
                problems += wrong
            elif reason := _reason_to_drop(manifest.body):
                notices.append(f"{manifest.origin}: skipped this {manifest.body['kind']}, as {reason}")
                if reason == _IS_TEST:
                    part.tests += (ObjectId.of(manifest.body),)
            else:
                if (body := without_server_fields(manifest.body)) is not manifest.body:
                    manifest = replace(manifest, body=body)
                part.manifests.append(manifest)
                part.ids.append(ObjectId.of(body))
                if variables is None or variables.is_complete or "${" not in str(body):
                    faults += value_problems(manifest)
    part.notices, part.problems, part.faults = tuple(notices), tuple(problems), tuple(faults)
    return part


def _not_an_object(origin: Origin) -> Problem:
    # Skipping what may be a damaged manifest would prune its objects.
    fix = "Start it with `apiVersion: ` and `kind: `, each with a space after the colon, or exclude the file."
    return Problem("this is not a Kubernetes object", fix, str(origin))


def _reason_to_drop(body: Json) -> str:
    notes = dig(body, "metadata", "annotations")
    if not isinstance(notes, dict):
        return ""
    if (
        HELM_HOOK in notes
        and {hook.strip().lower() for hook in str(notes[HELM_HOOK]).split(",")} <= HELM_TESTS
    ):
        return _IS_TEST
    return "it is marked local-config" if notes.get("config.kubernetes.io/local-config") == "true" else ""


def without_server_fields(body: Json) -> Json:
    """`body` as if written by hand, where it was saved from a cluster. Returned itself if already so."""
    metadata = body["metadata"]
    if not _SERVER_METADATA.isdisjoint(metadata):
        metadata = {key: value for key, value in metadata.items() if key not in _SERVER_METADATA}
    for section, unwanted in _SERVER_KEYS.items():
        values = metadata.get(section, ABSENT)
        if values is None or (isinstance(values, dict) and _needs_tidying(values, unwanted)):
            # kubectl reads a null label as an empty one.
            kept = {k: "" if v is None else v for k, v in (values or {}).items() if k not in unwanted}
            metadata = with_field(metadata, (section,), kept or ABSENT)
    if "status" in body or metadata is not body["metadata"]:
        body = {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata}
    return _without_template_stamps(body)


def _needs_tidying(values: Json, unwanted: set[str]) -> bool:
    return not unwanted.isdisjoint(values) or None in values.values()


def _without_template_stamps(body: Json) -> Json:
    spec = body.get("spec")
    for key, patterns in _TEMPLATES.items():
        if isinstance(spec, dict) and key in spec:
            for path in [path for pattern in patterns for path in expand(body, (*pattern, "metadata"))]:
                if get_field(body, (*path, "creationTimestamp")) is None:
                    rest = with_field(get_field(body, path), ("creationTimestamp",), ABSENT)
                    body = with_field(body, path, rest or ABSENT)
    return body


def without_annotation(body: Json, key: str) -> Json:
    rest = {name: value for name, value in annotations(body).items() if name != key}
    trimmed: Json = with_field(body, ("metadata", "annotations"), rest or ABSENT)
    return trimmed
