"""Finds calls of functions in Go templates, and rewrites them. Pure."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_QUOTED = rb""""(?:[^"\\\n]|\\.)*+"|`[^`]*+`|'(?:[^'\\\n]|\\.)*+'"""
_ACTION = re.compile(
    rb"\{\{(?:-\s)?+(?:/\*.*?\*/(?:\s-)?|(?P<body>(?:%b|[^\"`'{}]++)*+))\}\}" % _QUOTED, re.DOTALL
)
_TOKEN = re.compile(_QUOTED + rb"|(?<![\w$.])(?P<name>[A-Za-z]\w*+)|(?P<open>\()|(?P<end>[)|]|\s-\Z|\Z)")
_API_VERSIONS = re.compile(
    _QUOTED + rb"|(?<![\w$.)])(?P<field>(?:\$\w*+)?+(?:\.\w++)*?\.Capabilities\.APIVersions)\b"
)


class Rewrite(NamedTuple):
    """A command `f A B` becomes `START A B END`, which works at any place in a pipeline."""

    start: str
    end: str


class Calls:
    def __init__(self, *functions: str) -> None:
        self._functions = {name.encode() for name in functions}
        self._mention = re.compile(rb"(?<![\w$.])(?:%b)\b" % b"|".join(self._functions))

    def actions(self, text: bytes) -> Iterator[tuple[re.Match[bytes], set[str]]]:
        """Those that call one of the functions, each with the ones that it calls."""
        for action in _ACTION.finditer(text) if b"{{" in text else ():
            if action["body"] and self._mention.search(action["body"]):
                names = self._functions & {token["name"] for token in _TOKEN.finditer(action["body"])}
                if names:
                    yield action, {name.decode() for name in names}


def rewritten(text: bytes, rewrites: Mapping[str, Rewrite]) -> bytes:
    """Every line keeps its number."""
    pieces, done = [], 0
    for action, _ in Calls(*rewrites).actions(text) if rewrites else ():
        pieces += [text[done : action.start("body")], _rewritten_body(action["body"], rewrites)]
        done = action.end("body")
    return b"".join((*pieces, text[done:]))


def with_last_apis(text: bytes, count: int) -> bytes:
    """Each `.Capabilities.APIVersions` keeps only its last items, and its `Has`."""

    def in_action(action: re.Match[bytes]) -> bytes:
        return _API_VERSIONS.sub(sliced, action[0]) if action["body"] else action[0]

    def sliced(token: re.Match[bytes]) -> bytes:
        return b"(slice %b (sub (len %b) %d))" % (token[0], token[0], count) if token["field"] else token[0]

    return _ACTION.sub(in_action, text) if count and b"APIVersions" in text else text


def literals_with_actions(text: bytes) -> Iterator[bytes]:
    """The quoted texts in a template that `tpl` could take for templates themselves."""
    for action in _ACTION.finditer(text):
        if action["body"] and b"{{" in action["body"]:
            yield from (each[1:-1] for each in re.findall(_QUOTED, action["body"]))


def _rewritten_body(body: bytes, rewrites: Mapping[str, Rewrite]) -> bytes:
    ends = [b""]  # for each open parenthesis, what the command under way is to end with

    def replace(token: re.Match[bytes]) -> bytes:
        if token["open"]:
            ends.append(b"")
        elif token["end"] is not None:
            end, ends[-1] = ends[-1], b""
            if token[0] == b")" and len(ends) > 1:
                ends.pop()
            return end + token[0]
        elif token["name"] and (rewrite := rewrites.get(token["name"].decode())):
            ends[-1] += rewrite.end.encode()
            return rewrite.start.encode()
        return token[0]

    return _TOKEN.sub(replace, body)
