"""What a render read, and what it found there. That decides whether its result may be used again."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from gitsync.model.errors import GitsyncError, SourceError
from gitsync.source.tree import Entry, Tree


@dataclass(frozen=True)
class Capabilities:
    version: str
    api_versions: frozenset[str]  # group/version and group/version/Kind
    unavailable: frozenset[str] = frozenset()  # each group/version whose backend does not answer


class State(Enum):
    PRESENT = auto()
    ABSENT = auto()  # the answer was that there is none
    UNAVAILABLE = auto()  # there was no answer, so the render fails


class Read(NamedTuple):
    state: State
    # Equal versions mean equal content. What is present with no version may differ the next time.
    version: Hashable = None

    @classmethod
    def of(cls, version: Hashable) -> "Read":
        return ABSENT if version is None else cls(State.PRESENT, version)


ABSENT = Read(State.ABSENT)
UNAVAILABLE = Read(State.UNAVAILABLE)
_UNVERSIONED = Read(State.PRESENT)


class Kind(Enum):
    CAPABILITIES = auto()  # absent in a render with no cluster
    API = auto()
    CHART = auto()
    REMOTE_BASE = auto()
    KEY = auto()  # named by the file that it is to decrypt
    COMMAND = auto()
    OBJECT = auto()  # named by a Lookup
    AWAITED = auto()  # an object or key that the settings name, and that is still to come
    NAMESPACE = auto()  # the app's, which is its version
    RELEASE = auto()  # its version is the Release


class Subject(NamedTuple):
    """Something outside the tree."""

    kind: Kind
    name: Hashable = ""


CAPABILITIES = Subject(Kind.CAPABILITIES)


@dataclass(frozen=True)
class Reads:
    # By path, with Entry.id as the version. A directory stands for all below it.
    files: Mapping[str, Read] = field(default_factory=dict)
    external: Mapping[Subject, Read] = field(default_factory=dict)

    def hold_in(self, tree: Tree) -> bool:
        """Whether every file read is the same in that tree. Looks only at its listing, so it never blocks."""
        try:
            for path, (state, version) in self.files.items():
                entry = tree.entry(path)
                if state is State.UNAVAILABLE or version != (entry.id if entry else None):
                    return False
        except SourceError:  # a folder that cannot be listed
            return False
        return True

    @property
    def depend_on_cluster(self) -> bool:
        return CAPABILITIES in self.external

    @property
    def capabilities(self) -> Capabilities | None:
        """Set only where the render used them."""
        return _capabilities_in(self.external)

    def of_kind(self, kind: Kind) -> dict[Any, Any]:
        """Their versions, by their names."""
        return {subject.name: read.version for subject, read in self.external.items() if subject.kind is kind}

    @property
    def are_repeatable(self) -> bool:
        """Whether another try would read the same, and so fail in the same way."""
        reads = (*self.files.values(), *self.external.values())
        return UNAVAILABLE not in reads and _UNVERSIONED not in reads


class Recorder:
    """Collects the reads of a render while it runs."""

    def __init__(self) -> None:
        self.files: dict[str, Read] = {}
        self._external: dict[Subject, Read] = {}

    def note_file(self, path: str, entry: Entry | None) -> None:
        self.files[path] = Read(State.PRESENT, entry.id) if entry else ABSENT

    def note(self, subject: Subject, read: Read) -> None:
        # A later success does not undo the failure that the first try caused.
        if self._external.get(subject) != UNAVAILABLE:
            self._external[subject] = read

    @contextmanager
    def reading(self, *subjects: Subject, version: Hashable = None) -> Iterator[None]:
        """They are present if the block succeeds, and unavailable if it fails."""
        try:
            yield
        except GitsyncError:
            self._external.update(dict.fromkeys(subjects, UNAVAILABLE))
            raise
        for subject in subjects:
            self.note(subject, Read(State.PRESENT, version))

    def include(self, reads: Reads) -> None:
        self.files.update(reads.files)
        for subject, read in reads.external.items():
            self.note(subject, read)

    @property
    def capabilities(self) -> Capabilities | None:
        return _capabilities_in(self._external)

    def freeze(self) -> Reads:
        return Reads(MappingProxyType(dict(self.files)), MappingProxyType(dict(self._external)))


def _capabilities_in(external: Mapping[Subject, Read]) -> Capabilities | None:
    version = external.get(CAPABILITIES, ABSENT).version
    return version if isinstance(version, Capabilities) else None
