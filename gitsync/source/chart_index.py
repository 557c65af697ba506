"""What gitsync needs of a chart repository's index.yaml, read as a stream: some are tens of megabytes."""

import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import yaml

from gitsync.model.errors import SourceError

MAX_INDEX_BYTES = 128 * 2**20
MAX_VERSIONS = 300_000
MAX_SHARED_VALUES = 1_000_000  # under YAML anchors, counted at each use

_STARTS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


class Archive(NamedTuple):
    url: str
    digest: str  # hexadecimal; empty where the index gives none


Index = dict[str, dict[str, Archive]]  # by the chart's name, and then its version


def read_index(file: IO[bytes]) -> Index:
    """Blocks."""
    try:
        return _Reader(file).index()
    except (yaml.YAMLError, RecursionError):
        raise SourceError(
            "its index.yaml is not the index of a chart repository. Check the address."
        ) from None


class _WithoutSurrogates:
    """JSON may spell an emoji in a description as two escapes, which YAML refuses."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._rest = file, b""

    def read(self, size: int = 2**14) -> bytes:
        fresh = self._file.read(max(size, 64))
        data = _SURROGATE.sub(rb"\\ufffd", self._rest + fresh)
        end = len(data) - 5 if len(fresh) > 5 else len(data)  # An escape may go on in the next piece.
        self._rest = data[end:]
        return data[:end]


class _Reader:
    """A node is a value, or else the first event of a list or a map that is still to be read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._parser: Any = yaml.CBaseLoader(_WithoutSurrogates(file))
        self._next, self._count = self._parser.get_event, 0
        self._anchors: dict[str, Any] = {}
        self._shared = 0

    def index(self) -> Index:
        self._next(), self._next()  # The stream and the document start.
        index = None
        for key, value in self._pairs(self._node(self._next())):
            if key == "entries":
                index = {name: dict(self._versions(listed)) for name, listed in self._pairs(value)}
            else:
                self._text(value)
        if index is None:
            raise yaml.YAMLError
        return index

    def _versions(self, start: Any) -> Iterator[tuple[str, Archive]]:
        for item in self._items(start):
            fields: dict[str, str] = {}
            for key, value in self._pairs(item):
                if key == "urls":
                    fields[key] = next(iter([self._text(each) for each in self._items(value)]), "")
                else:
                    fields[key] = self._text(value)
            self._count += 1
            if self._count > MAX_VERSIONS:
                raise SourceError(
                    f"its index lists over {MAX_VERSIONS:,} versions. Use a smaller repository."
                )
            if fields.get("version") and fields.get("urls"):
                digest = fields.get("digest", "").removeprefix("sha256:").lower()
                yield fields["version"], Archive(fields["urls"], "" if digest in ("null", "~") else digest)

    def _pairs(self, node: Any) -> Iterator[tuple[str, Any]]:
        """The caller must read each value to its end."""
        if type(node) is dict:
            self._share(len(node))
            yield from node.items()
        elif type(node) is yaml.MappingStartEvent:
            own, merged = set(), dict[str, Any]()
            while type(event := self._next()) is not yaml.MappingEndEvent:
                key, value = self._text(self._node(event)), self._node(self._next())
                if key == "<<":
                    value = self._whole(value)
                    for each in reversed(list(self._items(value)) if type(value) is list else [value]):
                        merged.update(self._pairs(each))
                else:
                    own.add(key)
                    yield key, value
            yield from (pair for pair in merged.items() if pair[0] not in own)
        else:
            self._text(node)

    def _items(self, node: Any) -> Iterator[Any]:
        if type(node) is list:
            self._share(len(node))
            yield from node
        elif type(node) is yaml.SequenceStartEvent:
            while type(event := self._next()) is not yaml.SequenceEndEvent:
                yield self._node(event)
        else:
            self._text(node)

    def _text(self, node: Any) -> str:
        """Passes over a list or a map."""
        if type(node) is str:
            return node
        depth = int(type(node) in _STARTS)
        while depth:
            event: Any = self._next()
            if type(event) in _ENDS:
                depth -= 1
            elif event.anchor:
                self._node(event)
            elif type(event) in _STARTS:
                depth += 1
        return ""

    def _node(self, event: Any) -> Any:
        """What has an anchor is read at once, and kept for its aliases."""
        if type(event) is yaml.AliasEvent:
            return self._anchors.get(event.anchor or "", "")
        node = event.value if type(event) is yaml.ScalarEvent else event
        if getattr(event, "anchor", None):
            node = self._anchors[event.anchor] = self._whole(node)
        return node

    def _whole(self, node: Any) -> Any:
        self._share(1)
        if type(node) is yaml.MappingStartEvent:
            return {key: self._whole(value) for key, value in self._pairs(node)}
        if type(node) is yaml.SequenceStartEvent:
            return [self._whole(item) for item in self._items(node)]
        return node

    def _share(self, count: int) -> None:
        self._shared += count
        if self._shared > MAX_SHARED_VALUES:
            raise SourceError(
                f"its index has over {MAX_SHARED_VALUES:,} values in YAML anchors. Write it without them."
            )
