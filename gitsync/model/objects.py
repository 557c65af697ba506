"""Kubernetes objects: their identity, and where they were written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gitsync.model.fields import FieldPath

Json = dict[str, Any]

# The built-in kinds, by group and kind, that run to an end.
RUN_ONCE = frozenset({("batch", "Job"), ("", "Pod")})


class ObjectId(NamedTuple):
    """Has no API version: an object that changes version is the same object."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "ObjectId":
        metadata = body.get("metadata") or {}
        group = body.get("apiVersion", "").rpartition("/")[0]
        return cls(group, body["kind"], metadata.get("namespace") or "", metadata.get("name") or "")

    @property
    def type(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class Origin:
    """A place in the source. `line` is None for what a program generated."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Manifest:
    """One rendered object. Renders are cached and shared, so nothing may change `body`."""

    body: Json
    origin: Origin
    # Holds decrypted values, so its digests must be keyed like a Secret's.
    sensitive: bool = False
    # Fields that differ on every render (a chart's random password). The live value is kept.
    unstable: tuple[FieldPath, ...] = ()
    # Finds the line of a field, or of its nearest parent. Called only for errors, so it may be slow.
    line_of: Callable[[FieldPath], int | None] | None = None
    # With `unstable`, the body in two renders that had fixed stand-ins for random values.
    probes: tuple[Json, Json] | None = None
    # The fields that the jq expressions of the app's `ignore` have selected.
    ignored: tuple[FieldPath, ...] = ()

    def locate(self, path: FieldPath) -> Origin:
        line = self.line_of(path) if self.line_of else None
        return Origin(self.origin.file, line or self.origin.line)


def labels(body: Json) -> dict[str, str]:
    return (body.get("metadata") or {}).get("labels") or {}


def annotations(body: Json) -> dict[str, str]:
    return (body.get("metadata") or {}).get("annotations") or {}


def dig(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None where any of them is missing."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value
