"""An app on its way from a resource to settings, and what a translation may ask of its surroundings."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from gitsync.apps.declared.resource import Part, Resource
from gitsync.model.declarations import APP
from gitsync.model.fields import FieldPath
from gitsync.model.objects import Json
from gitsync.model.versions import check_range

UNKNOWN = "gitsync does not know this setting, or cannot honour this value"


class Name(NamedTuple):
    """Of a resource. The tools have no kind in common."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: Resource) -> "Name":
        key = resource.id
        return cls(key.kind, "" if key.type == APP else key.namespace, key.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def names_of(resource: Resource) -> list[Name]:
    """By which others refer to it. An ArtifactGenerator goes by those of its artifacts."""
    if resource.id.kind != "ArtifactGenerator":
        return [Name.of(resource)]
    artifacts = resource.spec.each("artifacts")
    return [Name("ExternalArtifact", resource.id.namespace, str(each.peek("name"))) for each in artifacts]


class Doubt(NamedTuple):
    """Why syncing the app as it was translated could do harm."""

    resource: Resource
    path: FieldPath
    text: str
    missing: Name | None = None  # it ends when that exists


@dataclass
class Draft:
    resource: Resource
    fields: Json = field(default_factory=dict)  # with no `repo`, it is its parent's
    part: int = 1  # which of an Application's sources
    sources: list[Resource] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    needs: list[tuple[Part, Name]] = field(default_factory=list)
    # The apps that it declares and that its dependents wait for. None for all of them.
    awaits: frozenset[Name] | None = None
    is_from_root: bool = False  # it names no URL, but Flux's own source
    decrypts: bool = False  # with its parent's keys, if it has none of its own
    lacks: set[str] = field(default_factory=set)  # the settings that are left out, as no Secret can be read

    def set(self, **fields: Any) -> None:
        """Leaves out what is empty."""
        self.fields |= without_empty(fields)

    def add(self, key: str, items: list[Any]) -> None:
        self.set(**{key: [*self.fields.get(key, ()), *items]})

    def update(self, section: str, **fields: Any) -> None:
        self.set(**{section: self.fields.get(section, {}) | without_empty(fields)})

    def doubt(self, part: Part, key: str, text: str, missing: Name | None = None) -> None:
        part.resource.read.add(path := part.at(key).path)
        self.doubts.append(Doubt(part.resource, path, text, missing))

    def doubt_unread(self, resource: Resource, harmless: tuple[str, ...]) -> None:
        """A setting that is not known to be harmless may change what is applied."""
        self.doubts += (Doubt(resource, path, UNKNOWN) for path in resource.unread(harmless))

    def checked_range(self, part: Part, key: str, wanted: str) -> str:
        """Or an exact version. Both tools read it as gitsync does."""
        try:
            check_range(wanted)
        except ValueError as error:
            self.doubt(part, key, str(error))
            return "0.0.0"
        return wanted

    def take_patches(self, part: Part) -> None:
        """Reads `patches` as a kustomization has them."""
        for item in part.each("patches"):
            if text := item.take("patch", ""):
                self.add("patches", [without_empty({"patch": text, "target": target_of(item)})])


def target_of(item: Part) -> dict[str, str]:
    keys = ("group", "version", "kind", "namespace", "name", "labelSelector", "annotationSelector")
    return item.at("target").take_keys(*keys)


def without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


class Secret(Protocol):
    @property
    def keys(self) -> Collection[str] | None:
        """None where it is not read, as in an import."""

    def text(self, key: str) -> str | None: ...

    def ref(self, *keys: str) -> Json:
        """A setting that gives the values of these keys, joined."""

    def file(self, key: str) -> str:
        """The path of a file with that value, which is no secret."""


class Scope(Protocol):
    def find(self, name: Name) -> Resource | None: ...

    def is_root(self, url: str | None, ref: str | None) -> bool:
        """Whether that source is the root's. Of Flux's own source, no ref counts, and no URL is needed."""

    def secret(self, draft: Draft, reference: Part, setting: str) -> Secret | None:
        """The one beside the resource that `reference` names. With None, the draft has been told why."""

    def rendered(self, name: Name) -> Json:
        """What to add to a reference to that ConfigMap or Secret."""

    def project(self, draft: Draft, name: str) -> Resource | None:
        """With None for any but `default`, the draft has been told why."""

    def logins(self, draft: Draft) -> list[Secret]:
        """Argo CD's Secrets for repositories."""

    def cluster(self, draft: Draft, destination: Part, wanted: str) -> list[str]:
        """Sets the draft's cluster from a name or an address. Returns both of those."""

    def kubeconfig(self, draft: Draft, part: Part) -> None: ...


def has(secret: Secret, key: str, *, assumed: bool = False) -> bool:
    return assumed if secret.keys is None else key in secret.keys
