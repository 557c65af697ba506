"""Versions and ranges as Helm and Flux read them, which is the grammar of Masterminds/semver.

That grammar is npm's with commas, `!=` and another rule for pre-releases. So node-semver orders the versions
and gives each term its bounds, and only the joining of terms is done here.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

MAX_LENGTH = 256

_SUFFIX = r"(?:-(?P<pre>[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*))?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
_VERSION = re.compile(rf"v?(?P<numbers>[0-9]+\.[0-9]+\.[0-9]+){_SUFFIX}")
_TERM = re.compile(
    r"\s*(?P<operator>!=|[<>]=|=[<>]|~>|[<>=~^]|)\s*v?(?P<numbers>(?:[0-9]+|[xX*])(?:\.(?:[0-9]+|[xX*])){,2})"
    rf"{_SUFFIX}(?:\s*,(?=\s*\S)|\s+|\Z)"
)
_SPELLINGS = {"=>": ">=", "=<": "<=", "~>": "~", "!=": "=", "": "="}


class _Term(NamedTuple):
    bounds: list[Any]
    is_negated: bool
    has_prerelease: bool


def is_exact(text: str) -> bool:
    return len(text) <= MAX_LENGTH and bool(_VERSION.fullmatch(text))


def check_range(text: str) -> None:
    """Raises ValueError."""
    if not is_exact(text):
        _alternatives(text)


def allows(wanted: str, version: str, pattern: str | None = None) -> bool:
    """Whether the version is in the range, and holds a match of the pattern."""
    if not is_exact(version) or (pattern and not re.search(pattern, version)):
        return False
    parsed = _parsed(version)
    return any(
        (not parsed.prerelease or any(term.has_prerelease for term in terms))
        and all(all(bound.test(parsed) for bound in term.bounds) != term.is_negated for term in terms)
        for terms in _alternatives(wanted)
    )


def is_older(version: str, than: str) -> bool:
    return bool(_parsed(version).compare(_parsed(than)) < 0)


def newest(wanted: str, versions: Iterable[str], pattern: str | None = None) -> str | None:
    """Of versions that differ only in spelling or after a `+`, the last in the alphabet."""
    best = None
    for version in sorted(versions):
        if allows(wanted, version, pattern) and not (best and is_older(version, best)):
            best = version
    return best


def no_match(place: str, wanted: str, versions: Iterable[str], pattern: str | None = None) -> str:
    """The message for a range that matches nothing."""
    versions = list(versions)
    latest = newest("*", versions) or newest(">=0.0.0-0", versions)
    found = f"the newest is {latest}" if latest else "it has none of the form 1.2.3"
    filtered = f" and the filter {pattern}" if pattern else ""
    return f"no version of {place} matches {wanted}{filtered}; {found}. Change the range, or publish one."


@lru_cache(maxsize=4096)
def _parsed(version: str) -> Any:
    from nodesemver import make_semver

    match = _VERSION.fullmatch(version)
    assert match
    return make_semver(_plain(match), loose=True)


def _plain(match: re.Match[str]) -> str:
    parts = [str(int(part)) if part.isdigit() else "x" for part in match["numbers"].split(".")]
    return ".".join(parts) + (f"-{match['pre']}" if match["pre"] else "")


@lru_cache(maxsize=1024)
def _alternatives(text: str) -> list[list[_Term]]:
    refusal = ValueError(f"{text[:80]!r} is not a range; write one such as 1.x, ~1.2, ^1.2.3 or '>=1.2 <2'")
    if len(text) > MAX_LENGTH:
        raise refusal
    alternatives = []
    for part in text.split("||"):
        rest, terms = re.sub(r"([^\s,]+)\s+-\s+([^\s,]+)", r">=\1 <=\2", part.strip()), list[_Term]()
        while rest or not terms:
            if not (match := _TERM.match(rest)):
                raise refusal
            terms.append(_term(match))
            rest = rest[match.end() :]
        alternatives.append(terms)
    return alternatives


def _term(match: re.Match[str]) -> _Term:
    from nodesemver import make_comparator, make_range

    operator = _SPELLINGS.get(match["operator"], match["operator"])
    numbers = _plain(match).partition("-")[0].partition("x")[0].rstrip(".")
    is_whole, suffix = numbers.count(".") == 2, f"-{match['pre']}" if match["pre"] else ""
    spelled = f"{operator}{numbers}{suffix if is_whole else ''}"
    bounds = []
    for bound in make_range(spelled if numbers else ">=0.0.0", loose=True).set[0]:
        text = bound.value
        if bound.operator == ("<" if operator != ">" else ">=") and operator != "<":
            text += "-0"  # 1.x ends where the pre-releases of 2.0.0 begin.
        elif not is_whole:
            text += suffix
        bounds.append(make_comparator(text, loose=True))
    return _Term(bounds, match["operator"] == "!=", bool(suffix))
