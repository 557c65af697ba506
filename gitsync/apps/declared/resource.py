"""Another tool's resource, which remembers what has been read of it so that nothing is dropped unnamed."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from gitsync.model.fields import ABSENT, FieldPath, expand, format_path, get_field, parse_path, position_of
from gitsync.model.objects import Json, ObjectId, annotations, dig

T = TypeVar("T")

SKIP_RECONCILE = "argocd.argoproj.io/skip-reconcile"

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status", "operation")
# An annotation that speaks to the tool may change what it applies, unless it is in one of the lists below.
_TOOL_ANNOTATIONS = ("argocd.argoproj.io/*", "*fluxcd.io/*")
# Settings that are lost, but change no object.
_NAMED_ANNOTATIONS = (
    *("notifications.argoproj.io/*", "argocd-image-updater.argoproj.io/*", "event.toolkit.fluxcd.io/*"),
    *("argocd.argoproj.io/sync-wave", "argocd.argoproj.io/compare-options"),
)
# Bookkeeping, and what speaks to the parent that applies this resource.
_IDLE_ANNOTATIONS = (
    *(
        f"argocd.argoproj.io/{key}"
        for key in ("refresh", "application-set-refresh", "manifest-generate-paths")
    ),
    *(f"argocd.argoproj.io/{key}" for key in ("tracking-id", "installation-id", "sync-options", "hook*")),
    *(f"kustomize.toolkit.fluxcd.io/{key}" for key in ("prune", "ssa", "force", "reconcile", "substitute")),
    *("reconcile.fluxcd.io/*At", "reconcile.fluxcd.io/watch", "kustomize.toolkit.fluxcd.io/checksum"),
    *(f"argocd.argoproj.io/{key}" for key in ("instance", "managed-by-url", "ignore-healthcheck")),
    *(f"argocd.argoproj.io/{key}" for key in ("ignore-resource-updates", "ignore-default-links")),
    # Left over from Flux 1, and read by no later version.
    *("fluxcd.io/automated", "fluxcd.io/tag.*", "filter.fluxcd.io/*"),
)


def below(parent: str, keys: str) -> tuple[str, ...]:
    """The paths of the space-separated `keys` under `parent`."""
    return tuple(f"{parent}.{key}" for key in keys.split())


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

    def take_keys(self, *keys: str) -> dict[str, str]:
        return {key: text for key in keys if (text := self.take(key, ""))}

    def take_texts(self, key: str) -> list[str]:
        texts = (item.take("", "") for item in self.each(key))
        return [text for text in texts if text]

    def take_if(self, key: str, *values: Any) -> bool:
        """For a setting of which only these values have an equal here."""
        if found := self.peek(key) in values:
            self.resource.read.add(self._path(key))
        return found

    def take_flag(self, key: str) -> bool | None:
        """None for false, so that it is left out of the settings."""
        return self.take(key, False) or None

    def explain(self, key: str, text: str) -> None:
        """Says why a setting was not carried over, or what differs about it."""
        if not isinstance(self.peek(key), dict | list):  # What is inside may be more than was meant.
            self.resource.read.add(self._path(key))
        self.resource.notes.append(f"{format_path(self._path(key))}: {text}")

    def _path(self, key: str) -> FieldPath:
        return (*self.path, *parse_path(key)) if key else self.path


class Resource:
    def __init__(self, body: Json, namespace: str, files: Mapping[str, str] | None = None) -> None:
        """`files` are those in repositories that its translation needs, by the names that it has for them."""
        self.body, self.files = body, files or {}
        identity = ObjectId.of(body)
        self.id = identity._replace(namespace=str(identity.namespace or namespace), name=str(identity.name))
        self.label = str(self.id)
        self.spec = Part(self, ("spec",))
        self.read: set[FieldPath] = set()
        self.notes: list[str] = []

    def skip(self, reason: str) -> None:
        self.read.add(("spec",))
        self.notes.append(f"not imported: {reason}")

    def unread(self, harmless: Iterable[str] = ()) -> list[FieldPath]:
        """The settings that nothing has read, but for the `harmless` paths of the spec.

        Those name single values, never a mapping: a key added to one later is not known to be harmless.
        """
        patterns = [("spec", *parse_path(path)) for path in harmless]
        found = (position_of(self.body, path) or () for each in patterns for path in expand(self.body, each))
        done = self.read | {path for path in found if not isinstance(get_field(self.body, path), dict | list)}
        parents = {path[:length] for path in (*done, *patterns) for length in range(len(path))} | {("spec",)}
        paths = list(_unread(self.body.get("spec"), ("spec",), done, parents))
        paths += ((key,) for key in self.body if key not in _TOP_LEVEL)
        if dig(self.body, "metadata", "deletionTimestamp"):
            paths.append(("metadata", "deletionTimestamp"))
        known = self._annotations((*_NAMED_ANNOTATIONS, *_IDLE_ANNOTATIONS, SKIP_RECONCILE))
        return paths + [path for path in self._annotations(_TOOL_ANNOTATIONS) if path not in known]

    def _annotations(self, patterns: tuple[str, ...]) -> list[FieldPath]:
        keys = (key for key in annotations(self.body) if any(fnmatchcase(key, each) for each in patterns))
        return [("metadata", "annotations", key) for key in keys]

    def report(self) -> list[str]:
        """Names settings, never their values: any of them may be a secret."""
        paths = [*self.unread(), *self._annotations(_NAMED_ANNOTATIONS)]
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
