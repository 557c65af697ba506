"""Finds the marked values in a YAML file, and replaces their bytes and no others. Pure.

It reads lines, not documents, so that it also sees into block text, such as an inline patch, and into diffs.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import yaml

from gitsync.config.images import POLICY_NAME
from gitsync.model.errors import ManifestError, Problem

# Every marker holds one of these.
SIGNS = ("gitsync.dev/image", "$imagepolicy")
MAX_LINE = 4096

_SIGN = re.compile(r"""#\s*(?:gitsync\.dev/image\b|\{\s*["']?\$imagepolicy)""")
_PART = r"(?::(?P<part>tag|name|digest))?"
_FORMS = (
    re.compile(rf"#\s*gitsync\.dev/image:\s*(?P<policy>{POLICY_NAME}){_PART}(?:\s|$)", re.ASCII),
    re.compile(rf'#\s*\{{\s*"\$imagepolicy"\s*:\s*"(?P<policy>{POLICY_NAME}:{POLICY_NAME}){_PART}"\s*\}}'),
)
_CODE = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|[^#]|(?<=[^\s"'])#)*+""")
_VALUE = re.compile(
    r"""\ufeff?\s*+(?:-\s++)*+(?:(?:"[^"]*"|'[^']*'|[^\s"'{\[][^:]*+(?::(?!\s)[^:]*+)*+):\s++)?+"""
    r"""(?:[&!]\S*+\s++)*+(?P<quote>["']?)(?P<value>\w[\w./:@+-]*(?<!:)|(?<=["']))(?P=quote),?\s*""",
    re.ASCII,
)
# What some reader of YAML takes for a number, a date, a truth value or nothing.
_NOT_TEXT = re.compile(
    r"[\d_]*\.?[\d_]*(?:e-?\d+)?|0[xob][\da-f_]+|\d{4}-\d\d?-\d\d?|y|n|yes|no|on|off|true|false|null", re.I
)
_UNDER_A_MAC = re.compile(r"""^["']?sops["']?:""", re.MULTILINE)
_MAC_SPARES_CLEAR_TEXT = re.compile(r"^\s+mac_only_encrypted: true\s*$", re.MULTILINE)


class Part(StrEnum):
    WHOLE = ""
    NAME = "name"
    TAG = "tag"
    DIGEST = "digest"


@dataclass(frozen=True)
class Marker:
    file: str
    line: int
    policy: str  # NAMESPACE:NAME in Flux's form
    part: Part
    value: str
    column: int = field(default=0, repr=False)
    is_quoted: bool = field(default=False, repr=False)

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_of_flux(self) -> bool:
        return ":" in self.policy


def is_read(path: str) -> bool:
    return path.endswith((".yaml", ".yml")) or path.rpartition("/")[2] == "Kustomization"


def in_line(text: str, file: str, line: int) -> Marker | Problem | None:
    if not _SIGN.search(text):
        return None
    where = f"{file}:{line}"
    if len(text) > MAX_LINE:
        return Problem(f"a marked line may have {MAX_LINE} characters", "Split it.", where)
    code = _CODE.match(text)[0]  # type: ignore[index]  # It matches any text.
    comment, is_alone = text[len(code) :], not code.strip("\ufeff \t")
    if not (sign := _SIGN.match(comment) if is_alone else _SIGN.search(comment)):
        return None  # It is inside quotes, or the line is commented out.
    if not (form := next(filter(None, (each.match(comment, sign.start()) for each in _FORMS)), None)):
        fix = 'Write `# gitsync.dev/image: POLICY` or `# {"$imagepolicy": "NAMESPACE:POLICY"}`'
        return Problem("this marker is malformed", f"{fix}, with :tag, :name or :digest if need be.", where)
    if not (found := _VALUE.fullmatch(code)):
        fix = "Put the marker after an image, a tag or a digest that is the only value on its line."
        return Problem("gitsync cannot tell which value is marked", fix, where)
    part = Part(form["part"] or "")
    return Marker(
        file, line, form["policy"], part, found["value"], found.start("value"), bool(found["quote"])
    )


def in_file(data: bytes, file: str) -> tuple[list[Marker], list[Problem]]:
    text = _decoded(data)
    found = [in_line(each, file, number) for number, each in enumerate(text.split("\n"), 1)]
    markers = [each for each in found if isinstance(each, Marker)]
    problems = [each for each in found if isinstance(each, Problem)]
    if markers and _UNDER_A_MAC.search(text) and not _MAC_SPARES_CLEAR_TEXT.search(text):
        cause = "SOPS guards this file with a MAC, so it would no longer decrypt after a change"
        fix = "Move the image to a plain file, or encrypt with mac_only_encrypted."
        return [], [*problems, Problem(cause, fix, markers[0].where)]
    return markers, problems


def edited(data: bytes, values: Mapping[Marker, str]) -> bytes:
    """Raises ManifestError if that would change the file's structure."""
    lines = _decoded(data).split("\n")
    for marker, value in values.items():
        text = lines[marker.line - 1]
        written = f'"{value}"' if not marker.is_quoted and _NOT_TEXT.fullmatch(value) else value
        lines[marker.line - 1] = text[: marker.column] + written + text[marker.column + len(marker.value) :]
    result = "\n".join(lines).encode(errors="surrogateescape")
    if (before := _structure(data)) is not None and before != _structure(result):
        fix = "Put the marked value outside any quoted text."
        raise ManifestError([Problem("the new value would break this file", fix, next(iter(values)).where)])
    return result


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _structure(data: bytes) -> list[type] | None:
    """None for what is no YAML as it stands, such as a chart's template."""
    try:
        return [type(event) for event in yaml.parse(data, yaml.CSafeLoader)]
    except yaml.YAMLError:
        return None
