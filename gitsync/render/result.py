"""What a render gives, and the parts it is made of."""

from dataclasses import dataclass, field

from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.masks import Masks
from gitsync.model.objects import Manifest, ObjectId
from gitsync.render.reads import Reads


@dataclass(frozen=True)
class Render:
    manifests: tuple[Manifest, ...]
    notices: tuple[str, ...]
    reads: Reads
    tests: tuple[ObjectId, ...] = ()  # Helm's test hooks, which are left out
    masks: Masks = field(default_factory=Masks, compare=False)  # the app's, the same for all its renders
    # With no manifests, what the path held. None if there are some, or an empty list says none are meant.
    found_instead: str | None = None
    declarations: tuple[Manifest, ...] = ()  # with `children`; they are not among the manifests
    controllers: tuple[Manifest, ...] = ()  # Flux's own, which are left out likewise
    unread: tuple[str, ...] = ()  # what a survey has not downloaded, so that its objects are missing


class NotRead(GitsyncError):
    """A survey would have to download something."""


class RenderFailed(ManifestError):
    def __init__(self, problems: list[Problem], reads: Reads) -> None:
        super().__init__(problems)
        self.reads = reads


@dataclass(slots=True, weakref_slot=True)
class Part:
    """The objects of one file, or of one program's run. Later renders reuse it as it is."""

    manifests: list[Manifest] = field(default_factory=list)
    ids: list[ObjectId] = field(default_factory=list)  # one for each manifest
    notices: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()  # what gave no object at all
    faults: tuple[Problem, ...] = ()  # what is wrong with the objects; a patch may cure it
    tests: tuple[ObjectId, ...] = ()
    has_empty_list: bool = False
    shown: tuple[tuple[str, ...], tuple[str, ...]] | None = (
        None  # its names and other text, if it has no secret
    )
