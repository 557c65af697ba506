"""The files of one revision, whatever they came from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitsync.model.commit import Commit


class Entry(NamedTuple):
    kind: Literal["file", "executable", "directory", "link", "submodule"]
    # Equal ids mean equal content; a directory's id covers everything below it.
    id: str


class Tree(ABC):
    """Never changes once made. Paths are normalised POSIX paths from the root, which is "".

    Links are not followed: `read` gives a link's target. `submodule` is one that was not fetched.
    The listing is in memory. `read` blocks and may fetch, so call it through `threads.in_thread`.
    The methods are safe to call from several threads.
    """

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def children(self, directory: str) -> Mapping[str, Entry]:
        """A directory's entries by name, sorted."""

    @abstractmethod
    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        """The contents of files, in one go. Raises SourceError naming any file over `max_bytes`."""


@dataclass(frozen=True)
class Snapshot:
    commit: Commit
    tree: Tree
    # The parents of this commit and of its recent ancestors. Empty for a directory.
    parents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def contains(self, revision: str) -> bool:
        """Whether that is this commit or one of its recent ancestors."""
        return revision == self.commit.revision or revision in self.parents
