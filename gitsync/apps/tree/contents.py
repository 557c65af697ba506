"""What one app declares."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from gitsync.apps.declared.draft import Name
from gitsync.apps.declared.resource import Resource
from gitsync.config.app import App
from gitsync.model.declarations import Tool, tool_of
from gitsync.model.errors import GitsyncError, Problem
from gitsync.model.fields import FieldPath
from gitsync.model.objects import Json, Manifest, ObjectId
from gitsync.render.result import Render
from gitsync.source.tree import Snapshot

_HOMES = {Tool.FLUX: "flux-system", Tool.ARGO_CD: "argocd"}


@dataclass(eq=False)
class Declaration:
    """It stays the identical one while its body is the same."""

    holder: str  # the app that rendered it
    manifest: Manifest  # for one that a set has made, that set's
    body: Json
    name: Name
    tool: Tool
    files: Mapping[str, str] = field(default_factory=dict)  # as for a Resource
    problems: Sequence[Problem] = ()  # why a set makes nothing
    unread: str = ""  # or what it would take to know

    @classmethod
    def of(cls, holder: App, manifest: Manifest, body: Json) -> "Declaration":
        tool = tool_of(key := ObjectId.of(body))
        assert tool
        namespace = "" if tool is Tool.GITSYNC else key.namespace or holder.namespace or _HOMES[tool]
        return cls(holder.name, manifest, body, Name(key.kind, namespace, key.name), tool)

    @property
    def made_by(self) -> str:
        written = self.manifest.body
        return "" if ObjectId.of(written)[1::2] == self.name[::2] else str(written["metadata"]["name"])

    def resource(self) -> Resource:
        return Resource(self.body, self.name.namespace, self.files)

    def where(self, path: FieldPath = ()) -> str:
        path = ("spec", "template", *path) if path and self.made_by and self.tool is Tool.ARGO_CD else path
        return str(self.manifest.locate(path) if path else self.manifest.origin)


@dataclass
class Contents:
    app: App
    exact: App  # with its range of chart versions resolved
    snapshot: Snapshot | None
    render: Render | None = None  # with an error, the last one that is known
    error: GitsyncError | None = None
    declarations: Sequence[Declaration] = ()
    unread: Sequence[str] = ()
    # The sources that its sets and values were read from, each with the commit that was read, if any.
    sources: Mapping[Hashable, tuple[App, Snapshot | None]] = field(default_factory=dict)
    templates: dict[bytes, list[list[str]]] = field(default_factory=dict)  # what Helm has evaluated
