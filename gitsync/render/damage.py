"""Files that do not hold what their author meant: Git LFS pointers and unresolved merge conflicts."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gitsync.model.errors import ManifestError, Problem

_POINTER = re.compile(
    rb"(?:\xef\xbb\xbf)?(version https://(?:git-lfs|hawser)\.github\.com/spec/v1)\r?\n(?:oid (\S+))?"
)
_CONFLICT_LINES = [re.compile(line, re.MULTILINE) for line in (rb"^<{7} ", rb"^={7}\r?$", rb"^>{7} [^\r\n]*")]


class Damage(NamedTuple):
    problem: Problem
    trace: bytes  # a piece of the file, by which a copy of it is known


def damage_in(files: Mapping[str, bytes]) -> dict[str, Damage]:
    found = {path: _pointer(path, data) or _conflict(path, data) for path, data in files.items()}
    return {path: damage for path, damage in found.items() if damage}


def refuse_damaged(files: Mapping[str, bytes]) -> None:
    if damaged := damage_in(files):
        raise ManifestError([damage.problem for damage in damaged.values()])


def copied_damage(damaged: Iterable[Damage], texts: Iterable[str]) -> list[Problem]:
    """The problems of those files that show in the texts, plain or in base64."""
    whole = "\0".join(texts).replace("\n", "").encode(errors="replace")
    return [each.problem for each in damaged if any(form in whole for form in _forms(each.trace))]


def _forms(trace: bytes) -> list[bytes]:
    """Base64 encodes groups of three bytes, and the trace may start anywhere in one."""
    pieces = (trace[skip:] for skip in range(3))
    return [trace, *(base64.b64encode(piece[: len(piece) // 3 * 3]) for piece in pieces)]


def _pointer(path: str, data: bytes) -> Damage | None:
    if not (match := _POINTER.match(data)):
        return None
    problem = Problem("this is a Git LFS pointer", "Commit the file itself, outside LFS.", f"{path}:1")
    return Damage(problem, match[2] or match[1])


def _conflict(path: str, data: bytes) -> Damage | None:
    if b"<<<<<<< " not in data:
        return None
    markers: list[re.Match[bytes]] = []
    for line in _CONFLICT_LINES:
        if not (marker := line.search(data, markers[-1].end() if markers else 0)):
            return None
        markers.append(marker)
    number = data.count(b"\n", 0, markers[0].start()) + 1
    fix = "Keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines."
    return Damage(Problem("a merge conflict was never resolved", fix, f"{path}:{number}"), markers[-1][0])
