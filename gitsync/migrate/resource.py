"""Another tool's resource, which remembers what has been read of it so that nothing is dropped unnamed."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from gitsync.model.fields import ABSENT, FieldPath, format_path, get_field, parse_path
from gitsync.model.objects import Json, ObjectId, annotations

T = TypeVar("T")

# Annotations that are settings, as opposed to a controller's bookkeeping.
_SETTING_ANNOTATIONS = (
    "notifications.argoproj.io/",
    "argocd-image-updater.argoproj.io/",
    "argocd.argoproj.io/sync-wave",
    "argocd.argoproj.io/compare-options",
    "argocd.argoproj.io/skip-reconcile",
    "event.toolkit.fluxcd.io/",
)


class Part:
    """A mapping within a resource. Reading a value through it counts as carrying that value over."""

    def __init__(self, resource: "Resource", path: FieldPath) -> None:
        self.resource, self.path = resource, path

    def __bool__(self) -> bool:
        return bool(self.peek(""))

    def at(self, key: str) -> "Part":
        return Part(self.resource, self._path(key))

    def each(self, key: str) -> list["Part"]:
        items = self.peek(key)
        count = len(items) if isinstance(items, list) else 0
        return [Part(self.resource, (*self._path(key), index)) for index in range(count)]

    def peek(self, key: str) -> Any:
        value = get_field(self.resource.body, self._path(key))
        return None if value is ABSENT else value

    def take(self, key: str, default: T) -> T:
        """A value of another type than the default's stays unread, and so gets named."""
        value = self.peek(key)
        if not isinstance(value, type(default)):
            return default
        self.resource.read.add(self._path(key))
        return value

    def take_mapping(self, key: str) -> Json:
        return self.take(key, Json())

    def take_texts(self, key: str) -> list[str]:
        texts = (item.take("", "") for item in self.each(key))
        return [text for text in texts if text]

    def take_if(self, key: str, *values: Any) -> bool:
        """For a setting of which only these values have an equal here."""
        if found := self.peek(key) in values:
            self.resource.read.add(self._path(key))
        return found

    def explain(self, key: str, text: str) -> None:
        """Says why a setting was not carried over, or what differs about it."""
        self.resource.read.add(self._path(key))
        self.resource.notes.append(f"{format_path(self._path(key))}: {text}")

    def _path(self, key: str) -> FieldPath:
        return (*self.path, *parse_path(key)) if key else self.path


class Resource:
    def __init__(self, body: Json, namespace: str) -> None:
        self.body = body
        identity = ObjectId.of(body)
        self.id = identity._replace(namespace=str(identity.namespace or namespace), name=str(identity.name))
        self.label = str(self.id)
        self.spec = Part(self, ("spec",))
        self.read: set[FieldPath] = set()
        self.notes: list[str] = []
        # Reasons to park every app that is made from it.
        self.doubts: list[str] = []

    def skip(self, reason: str) -> None:
        self.read.add(("spec",))
        self.notes.append(f"not imported: {reason}")

    def unread(self, harmless: Iterable[str] = ()) -> list[FieldPath]:
        """The settings that nothing has read, but for those under the `harmless` paths of the spec."""
        done = self.read | {("spec", *parse_path(path)) for path in harmless}
        parents = {path[:length] for path in done for length in range(len(path))} | {("spec",)}
        return list(_unread(self.body.get("spec"), ("spec",), done, parents))

    def report(self) -> list[str]:
        """Names settings, never their values: any of them may be a secret."""
        marks = [key for key in annotations(self.body) if key.startswith(_SETTING_ANNOTATIONS)]
        paths = [*self.unread(), *(("metadata", "annotations", key) for key in marks)]
        lines = [*self.notes, *(f"{format_path(path)}: not carried over" for path in paths)]
        return [f"{self.label}: {line}" for line in lines]


def _unread(
    value: Any, path: FieldPath, done: set[FieldPath], parents: set[FieldPath]
) -> Iterator[FieldPath]:
    if path in done or value in (None, "", [], {}):
        return
    if path not in parents or not isinstance(value, dict | list):
        yield path
        return
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _unread(item, (*path, step), done, parents)
