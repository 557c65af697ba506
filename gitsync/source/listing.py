"""What every tree shares: its listing is in memory, and only content is read on demand."""

from collections.abc import Iterator, Mapping

from gitsync.model.errors import SourceError
from gitsync.source.tree import Entry, Tree

Directories = dict[str, dict[str, Entry]]

MAX_ENTRIES = 500_000
MAX_DEPTH = 100


class ListedTree(Tree):
    def __init__(self, root_id: str, directories: Directories) -> None:
        self.root = Entry("directory", root_id)
        self.directories = directories

    def entry(self, path: str) -> Entry | None:
        if not path:
            return self.root
        directory, _, name = path.rpartition("/")
        return self.children(directory).get(name)

    def children(self, directory: str) -> Mapping[str, Entry]:
        return self.directories.get(directory, {})

    def file(self, path: str) -> Entry:
        entry = self.entry(path)
        if entry is None or entry.kind in ("directory", "submodule"):
            raise SourceError(f"{path}: no such file. Check its name, and that it is committed.")
        return entry


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


def check_size(path: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise SourceError(
            f"{path}: its {size:,} bytes are over the limit of {max_bytes:,}. Split it, or exclude it."
        )


def walk(tree: Tree, directory: str = "") -> Iterator[tuple[str, Entry]]:
    """All that lies below, each folder before its content."""
    for name, entry in tree.children(directory).items():
        yield (path := join(directory, name)), entry
        if entry.kind == "directory":
            yield from walk(tree, path)
