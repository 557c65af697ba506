"""Patterns for paths, as Go programs read them: `*` stays within a folder, and `**` crosses folders."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

MAX_ALTERNATIVES = 100


def has_wildcard(text: str) -> bool:
    return bool(re.search(r"[*?\[{]", text))


def alternatives(pattern: str) -> list[str]:
    """With each `{a,b}` written out. Raises ValueError."""
    found = [pattern]
    while braces := next(filter(None, (re.search(r"\{([^{}]*)\}", each) for each in found)), None):
        found.remove(text := braces.string)
        found += (text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(","))
        if len(found) > MAX_ALTERNATIVES:
            raise ValueError(f"a pattern has more than {MAX_ALTERNATIVES} alternatives")
    return found


def matches(pattern: str, path: str) -> bool:
    return any(_matches(each.split("/"), path.split("/")) for each in alternatives(pattern))


def _matches(parts: Sequence[str], names: Sequence[str]) -> bool:
    ends = {0}  # how many names the parts so far may have used up
    for part in parts:
        if part == "**":
            ends = set(range(min(ends), len(names) + 1))
        else:
            wanted = part.replace("[^", "[!")
            ends = {end + 1 for end in ends if end < len(names) and fnmatchcase(names[end], wanted)}
        if not ends:
            return False
    return len(names) in ends


def fixed_start(pattern: str) -> str:
    """The folder, or the file, that all matches lie in."""
    parts = pattern.split("/")
    return "/".join(parts[: next((n for n, part in enumerate(parts) if has_wildcard(part)), len(parts))])
