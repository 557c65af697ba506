"""What a render may ask of the cluster. The engine answers, with the app's own rights."""

from typing import NamedTuple, Protocol

from gitsync.model.objects import Json
from gitsync.model.release import Release
from gitsync.render.reads import Reads


class Lookup(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str  # empty for a list
    key: str = ""  # of a ConfigMap or Secret, if no other is used
    hides_own: bool = False  # the app's own objects count as absent
    is_to_come: bool = False  # its API may be in the chart's crds/, which Helm installs before it renders

    def __str__(self) -> str:
        if self.name:
            return (
                f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"
            )
        return f"the {self.kind} objects in {self.namespace or 'every namespace'}"


class Answer(NamedTuple):
    body: Json | None  # an object or a list; None if there is no such object
    version: str | None  # equal versions mean equal content
    has_own: bool = False


class ClusterReader(Protocol):
    # False in a preview of a ref that nobody has vouched for. Secrets then come without their values.
    is_trusted: bool

    async def namespace(self) -> str:
        """The app's."""

    async def read(self, lookup: Lookup) -> Answer:
        """Raises ManifestError if the app may not read it, or the cluster does not say."""

    async def release(self, name: str, wanted: Release) -> Release:
        """With the number and the missed lookups that these inputs have, or get."""

    async def is_next(self, release: Release) -> bool:
        """Whether the inputs of another app's release would get the same number here."""

    async def still_hold(self, reads: Reads, *, has_failed: bool) -> bool:
        """Whether the objects and releases are as that render found them."""
