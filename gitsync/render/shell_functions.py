"""The shell's functions on a variable, such as ${NAME:1:3} or ${NAME/a/b}, as Flux evaluates them."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}


def expand(value: str, function: str) -> str | None:
    """`function` is what follows the name. None if it is no function that is known."""
    if "${" in function:
        return None
    if function in _CASES:
        return _CASES[function](value)
    if found := re.fullmatch(r":([0-9]{1,9})(?::([0-9]{1,9}))?", function):
        piece = value.encode()[int(found[1]) :][: int(found[2]) if found[2] else None]
        return piece.decode(errors="replace")
    if found := re.fullmatch(r"(##?|%%?)([^\[\\]+)", function):  # Flux reads [ and \ in ways of its own.
        return _trimmed(value, found[2], at_start=found[1][0] == "#", longest=len(found[1]) == 2)
    if found := re.fullmatch(r"/([/#%]?)((?:[^/\\]|\\.)+)/(.*)", function):
        old, new = (re.sub(r"\\([/\\])", r"\1", each) for each in (found[2], found[3]))
        if found[1] == "#":
            return new + value[len(old) :] if value.startswith(old) else value
        if found[1] == "%":
            return value[: -len(old)] + new if value.endswith(old) else value
        return value.replace(old, new, -1 if found[1] else 1)
    return None


def _trimmed(value: str, pattern: str, *, at_start: bool, longest: bool) -> str:
    for length in sorted(range(1, len(value) + 1), reverse=longest):
        cut = length if at_start else len(value) - length
        if fnmatchcase(value[:cut] if at_start else value[cut:], pattern):
            return value[cut:] if at_start else value[:cut]
    return value
