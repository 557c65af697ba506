"""Tells the random parts of a text from Git's, by its real render and a probe.

It finds a moved item in a live list, and judges a live value that has no recipe on record.
"""

import re

from gitsync.engine.plan.certificates import PEM

MIN_RANDOM = 8

WORD = re.compile(r"([\w+/-]+)")
_BCRYPT = re.compile(r"\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}")


def could_render_as(one: str, other: str, live: str) -> bool:
    """Whether the template that gave `one` and `other` may also have given `live`."""
    ones, others, lives = (PEM.sub("PEM", _BCRYPT.sub("$", text)).splitlines() for text in (one, other, live))
    if len(ones) != len(others):
        return True
    outlines = list(map(_fixed_parts, ones, others))
    if not any(WORD.search(part) for parts in outlines for part in parts):
        return True  # Git has no say in it.
    return len(lives) == len(outlines) and all(map(_fits, outlines, lives))


def looks_drawn(one: str, other: str, live: str) -> bool:
    """Whether `live` has the length and the sorts of characters of two wholly random texts."""
    if not len(one) == len(other) == len(live):
        return False
    drawn, found = _sorts(one + other), _sorts(live)
    return found <= drawn | {"digit"} and ("upper" in found) == ("upper" in drawn)


def _sorts(text: str) -> set[str]:
    patterns = {"upper": "[A-Z]", "lower": "[a-z]", "digit": "[0-9]", "symbol": "[^A-Za-z0-9]"}
    return {sort for sort, pattern in patterns.items() if re.search(pattern, text)}


def _fixed_parts(one: str, other: str) -> list[str]:
    """The text before, between and after the random words of a line."""
    anything, parts = ["", ""], [""]
    pieces, twins = WORD.split(one), WORD.split(other)
    if len(pieces) != len(twins):
        return anything
    for piece, twin in zip(pieces, twins, strict=True):
        if piece == twin:
            parts[-1] += piece
        elif len(piece) >= MIN_RANDOM:
            parts.append("")
        else:
            return anything  # Such as a time, whose date is equal only today.
    return parts


def _fits(parts: list[str], line: str) -> bool:
    if len(parts) == 1:
        return line == parts[0]
    first, *middle, last = parts
    rest = line.removeprefix(first)
    for part in middle:
        if part not in rest:
            return False
        rest = rest.partition(part)[2]
    return line.startswith(first) and rest.endswith(last)
