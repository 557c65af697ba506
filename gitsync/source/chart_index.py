"""What gitsync needs of a chart repository's index.yaml, read as a stream: some are tens of megabytes."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import yaml

from gitsync.model.errors import SourceError

MAX_INDEX_BYTES = 128 * 2**20
MAX_VERSIONS = 300_000

_STARTS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)


class Archive(NamedTuple):
    url: str
    digest: str  # hexadecimal; empty where the index gives none


Index = dict[str, dict[str, Archive]]  # by the chart's name, and then its version


def read_index(file: IO[bytes]) -> Index:
    """Blocks."""
    try:
        return _Reader(file).index()
    except yaml.YAMLError:
        raise SourceError(
            "its index.yaml is not the index of a chart repository. Check the address."
        ) from None


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self._parser: Any = yaml.CBaseLoader(file)
        self._next, self._count = self._parser.get_event, 0
        self._anchors: dict[str, str] = {}

    def index(self) -> Index:
        self._next(), self._next()  # The stream and the document start.
        index = None
        for key, value in self._pairs(self._next()):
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

    def _pairs(self, start: Any) -> Iterator[tuple[str, Any]]:
        """Each key with the first event of its value, which the caller must read to its end."""
        if type(start) is not yaml.MappingStartEvent:
            self._text(start)
            return
        while type(key := self._next()) is not yaml.MappingEndEvent:
            yield self._text(key), self._next()

    def _items(self, start: Any) -> Iterator[Any]:
        if type(start) is not yaml.SequenceStartEvent:
            self._text(start)
            return
        while type(item := self._next()) is not yaml.SequenceEndEvent:
            yield item

    def _text(self, event: Any) -> str:
        """Passes over a list or a map."""
        if type(event) is yaml.ScalarEvent:
            if event.anchor:
                self._anchors[event.anchor] = event.value
            return str(event.value)
        if type(event) is yaml.AliasEvent:
            return self._anchors.get(event.anchor or "", "")
        depth = int(type(event) in _STARTS)
        while depth:
            kind = type(self._next())
            depth += (kind in _STARTS) - (kind in _ENDS)
        return ""
