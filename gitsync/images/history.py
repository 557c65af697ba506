"""What has stood on the marked lines before, read from Git's own diffs. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gitsync.images import markers
from gitsync.images.markers import Marker, Part

_Sides = defaultdict[tuple[str, Part], tuple[list[str], list[str]]]


class Step(NamedTuple):
    """One marked value took the place of another."""

    policy: str  # as the marker spells it
    part: Part
    old: str
    new: str
    by: str = ""  # for a message


def steps_in(log: bytes) -> Iterator[Step]:
    """`log` has a NUL and a short name before the diffs of each commit. A line that only moved is no step."""
    for commit in log.decode(errors="replace").split("\0")[1:]:
        name, *diffs = commit.split("\ndiff --git ")
        by, across_files = f"commit {name.strip()}", _no_sides()
        for diff in diffs:
            in_file = _sides_of(diff.split("\n"))
            yield from _paired(in_file, by)
            for key, (removed, added) in in_file.items():
                across_files[key][0].extend(removed)
                across_files[key][1].extend(added)
        yield from _paired(across_files, by)


def _no_sides() -> _Sides:
    return defaultdict(lambda: ([], []))


def _sides_of(lines: Iterable[str]) -> _Sides:
    sides = _no_sides()
    for line in lines:
        if line[:1] in ("-", "+") and isinstance(marker := markers.in_line(line[1:], "", 0), Marker):
            sides[marker.policy, marker.part][line[0] == "+"].append(marker.value)
    return sides


def _paired(sides: _Sides, by: str) -> Iterator[Step]:
    """Leaves in `sides` what has no partner."""
    for (policy, part), (removed, added) in sides.items():
        for value in list(removed):
            if value in added:
                removed.remove(value)
                added.remove(value)
        while removed and added:
            yield Step(policy, part, removed.pop(0), added.pop(0), by)
