"""YAML and JSON as kubectl reads them, within limits. No message quotes a value: it may be a secret."""

import base64
import json
import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import FieldPath, position_of
from gitsync.model.yamlsyntax import NO_BREAK_SPACE, syntax_problem

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 128
# Once parsed, each key and value counts as its text plus _VALUE_BYTES. Python needs up to five times that.
MAX_PARSED_BYTES = 96 * 2**20
# What aliases may add to one file.
MAX_ALIAS_BYTES = 16 * 2**20
_VALUE_BYTES = 32

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_TAGS: dict[str, Any] = {"int": int, "float": int | float, "bool": bool, "null": type(None)}
_JSON_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\0\s]*+[{\[]")  # in UTF-8 or UTF-16
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep", "Flatten it."
_TOO_MANY = f"it holds too many values: parsed, they pass {MAX_PARSED_BYTES >> 20} MiB", "Split the app."


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    line: int
    warnings: tuple[str, ...]  # each starts with file:line
    data: bytes = field(repr=False)
    position: int  # among the file's documents, empty ones included
    parsed_bytes: int = 0

    def line_of(self, path: FieldPath) -> int:
        """The line of a field, or of its nearest parent. Parses the file again."""
        outlines = _outlines(self.data)
        line, inside = self.line, outlines[self.position][1] if self.position < len(outlines) else {}
        while (slots := position_of(self.value, path)) is None:
            path = path[:-1]
        for slot in slots:
            line, inside = inside.get(slot, (line, {}))
        return line


def load_documents(data: bytes, file: str) -> list[Document]:
    """The documents that are not empty. Values may share parts, so never change them in place."""
    if len(data) > MAX_BYTES:
        raise ManifestError([Problem(f"it is larger than {MAX_BYTES >> 20} MiB", "Split it.", file)])
    json_error = None
    try:
        if _JSON_START.match(data):
            try:
                return _json_documents(data, file)
            except ValueError as error:  # It may be YAML in flow style.
                json_error = error
        return _Reader(data, file).documents()
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark and "depth" in str(error.problem):
            # libyaml's own limit, met while it reads ahead.
            raise ManifestError([Problem(*_TOO_DEEP, f"{file}:{error.problem_mark.line + 1}")]) from None
        raise ManifestError([syntax_problem(error, json_error, decode(data), file)]) from None
    except _Refusal as refusal:
        line, cause, fix = refusal.args
        raise ManifestError([Problem(cause, fix, f"{file}:{line}")]) from None


def decode(data: bytes) -> str:
    """The text of a file in UTF-8 or UTF-16, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")


class _Refusal(Exception):
    """Takes the line, the cause and the fix."""


def _number(value: float) -> int | float:
    # kubectl passes everything through JSON, where 1.0 is 1 and integers have 64 bits.
    return int(value) if -(2**63) <= value < 2**63 and value == int(value) else float(value)


def _plain(text: str) -> Any:
    """What an unquoted scalar means to go-yaml 2. Raises ValueError for what JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return _number(integer)
    if re.fullmatch(r"0b[-+][01]{1,63}", digits):  # go-yaml takes a sign after this prefix too
        return int(digits[2:], 2)
    if _FLOAT.fullmatch(digits):
        with suppress(ValueError):
            if math.isfinite(number := float(text if text[0] == "." else digits)):
                return _number(number)
    if _NOT_FINITE.fullmatch(text):
        raise ValueError
    return text


# Also makes files share one copy of common values.
_short_plain = lru_cache(maxsize=4096)(_plain)


def _scalar(event: Any) -> Any:
    text, tag = event.value, event.tag
    try:
        if tag is None:
            return text if event.style else _short_plain(text) if len(text) < 64 else _plain(text)
        name = tag.removeprefix("tag:yaml.org,2002:")
        if name == "binary":
            return base64.b64decode(text).decode(errors="replace")
        if name not in _TAGS:
            return text
        if isinstance(value := _plain(text), _TAGS[name]):
            return value
    except ValueError:
        pass
    cause = "this value does not fit its tag" if tag else "Kubernetes has no infinity or NaN"
    raise _Refusal(event.start_mark.line + 1, cause, "If it is text, write it in quotes with no tag.")


def _key(key: Any, event: Any) -> str:
    if isinstance(key, str | int | float):
        return key if isinstance(key, str) else json.dumps(key)
    fix = "Put it in quotes." if key is None else "A value that starts with {{ needs quotes, or a Helm chart."
    raise _Refusal(event.start_mark.line + 1, "a key here is null, a list or a map, not a name", fix)


def _parser(data: bytes) -> Any:
    # Files joined with `cat` keep their byte order marks.
    return yaml.CBaseLoader(data.replace(b"\n\xef\xbb\xbf", b"\n"))


class _Reader:
    """Builds values straight from libyaml's events: faster than nodes, and it can stop at a limit."""

    def __init__(self, data: bytes, file: str) -> None:
        self._data, self._file = data, file
        self._next = _parser(data).get_event
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self._warnings: list[str] = []
        self._size = self._aliased = self._deepest = 0

    def documents(self) -> list[Document]:
        documents, position = [], 0
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors, self._warnings, first = {}, [], self._next()
                line, before = first.start_mark.line + 1, self._size
                if (value := self._value(first, 0)) is not None:
                    warnings, size = tuple(self._warnings), self._size - before
                    documents.append(Document(value, line, warnings, self._data, position, size))
                position += 1
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        if self._size > MAX_PARSED_BYTES:
            raise _Refusal(event.start_mark.line + 1, *_TOO_MANY)
        if event.anchor is not None:
            return self._alias(event, depth) if type(event) is AliasEvent else self._anchored(event, depth)
        if type(event) is ScalarEvent:
            self._size += len(event.value) + _VALUE_BYTES
            return _scalar(event)
        self._size += _VALUE_BYTES
        depth += 1
        if depth > self._deepest:
            self._reach(depth, event)
        if type(event) is MappingStartEvent:
            return self._mapping(depth)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise _Refusal(event.start_mark.line + 1, *_TOO_DEEP)
        self._deepest = max(self._deepest, depth)

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: set[str] = set()
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, depth)
            value = self._value(self._next(), depth)
            if type(key) is not str:
                key = _key(key, event)
            elif key == "<<" and type(event) is ScalarEvent and not event.style:
                merged |= self._merge(mapping, value, event)
                continue
            elif key[:1] == "\xa0" and not getattr(event, "style", True):
                raise _Refusal(event.start_mark.line + 1, *NO_BREAK_SPACE)
            if key in mapping:
                if key in merged:
                    merged.remove(key)
                else:
                    self._warn(event, repeated(key))
            mapping[sys.intern(key)] = value
        return mapping

    def _merge(self, mapping: dict[str, Any], value: Any, event: Any) -> set[str]:
        merged: dict[str, Any] = {}
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _Refusal(event.start_mark.line + 1, "<< merges only maps", "Write <<: *anchor.")
            merged |= source
        for key in merged:
            if key in mapping and mapping[key] != merged[key]:
                self._warn(event, f"<< replaces the key {key!r} above it, as in kubectl; put << first")
        mapping |= merged
        return set(merged)

    def _warn(self, event: Any, text: str) -> None:
        self._warnings.append(f"{self._file}:{event.start_mark.line + 1}: {text}")

    def _anchored(self, event: Any, depth: int) -> Any:
        name, size, deepest = event.anchor, self._size, self._deepest
        event.anchor, self._deepest = None, depth
        self._anchors.pop(name, None)
        value = self._value(event, depth)
        self._anchors[name] = value, self._size - size, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            cause = "this alias has no finished anchor above it in the same document"
            raise _Refusal(line, cause, "Define the anchor first, or quote a value that starts with *.")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIAS_BYTES:
            cause = f"its aliases expand to more than {MAX_ALIAS_BYTES >> 20} MiB"
            raise _Refusal(line, cause, "Nest fewer aliases inside each other.")
        self._reach(depth + height, event)
        return value


def repeated(key: str) -> str:
    return f"the key {key!r} is repeated; the last one wins"


def _json_documents(data: bytes, file: str) -> list[Document]:
    """One JSON value or several in a row, as jq prints them. libyaml refuses some valid JSON."""

    def clean(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            # Half a surrogate pair could not be sent on.
            return value if value.isascii() else value.encode(errors="replace").decode()
        if not isinstance(value, list | tuple):
            return value
        if depth >= MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            return [clean(item, depth + 1) for item in value]
        mapping = {}
        for key, item in value:
            if key in mapping:
                warnings.append(f"{file}:{line}: {repeated(key)}")
            mapping[sys.intern(clean(key, depth))] = clean(item, depth + 1)
        return mapping

    def number(text: str) -> Any:
        if isinstance(value := _plain(text), str):
            raise ValueError
        return value

    decoder = json.JSONDecoder(
        object_pairs_hook=tuple, parse_float=number, parse_int=number, parse_constant=number
    )
    text, line, start, end = data.decode(json.detect_encoding(data)), 1, 0, 0
    documents: list[Document] = []
    if _parsed_bytes(text) > MAX_PARSED_BYTES:
        raise _Refusal(1, *_TOO_MANY)
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        warnings: list[str] = []
        try:
            raw, end = decoder.raw_decode(text, start)
            value = clean(raw, 0)
        except RecursionError:
            raise _Refusal(line, *_TOO_DEEP) from None
        documents.append(
            Document(value, line, tuple(warnings), data, len(documents), _parsed_bytes(text[start:end]))
        )
    return documents


def _parsed_bytes(json_text: str) -> int:
    """Known before it is parsed, and a little high: these marks also occur inside strings."""
    return len(json_text) + _VALUE_BYTES * sum(map(json_text.count, ",:[{"))


_Outline = tuple[int, dict[Any, Any]]  # a line, and the outline of each key or item


@lru_cache(maxsize=2)  # Errors come in runs: one parse serves all those of a file.
def _outlines(data: bytes) -> list[_Outline]:
    def outline(event: Any) -> _Outline:
        line = event.start_mark.line + 1
        if type(event) is AliasEvent:
            return line, anchors.get(event.anchor, {})
        inside: dict[Any, Any] = {}
        if event.anchor:
            anchors[event.anchor] = inside
        if type(event) is MappingStartEvent:
            while type(key := next_event()) is not MappingEndEvent:
                name = _key(_scalar(key), key) if type(key) is ScalarEvent else None
                found = key.start_mark.line + 1, outline(next_event())[1]
                inside.update(found[1] if name == "<<" else {name: found})
        elif type(event) is not ScalarEvent:
            while type(item := next_event()) is not SequenceEndEvent:
                inside[len(inside)] = outline(item)
        return line, inside

    anchors: dict[str | None, dict[Any, Any]] = {}
    next_event, outlines = _parser(data).get_event, []
    with suppress(yaml.YAMLError):  # JSON that libyaml refuses keeps each document's first line.
        while event := next_event():
            if type(event) is yaml.DocumentStartEvent:
                outlines.append(outline(next_event()))
    return outlines


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = "|" if "\n" in text else None
    if _NOT_FINITE.fullmatch(text) or _plain(text) is not text or re.search("[\x85\xa0\u2028\u2029]", text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(str, lambda dumper, text: _represent_text(dumper, str(text)))


def dump_yaml(value: Any) -> str:
    """One document, keys in their order, that kubectl reads back as `value`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
