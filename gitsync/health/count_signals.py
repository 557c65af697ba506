"""What the counts in a status say."""

import re
from collections.abc import Iterator

from gitsync.health.reading import number
from gitsync.health.signals import Signal, Weight, no_evidence
from gitsync.health.vocabulary import Tone, words
from gitsync.model.objects import Json

_REACHED = frozenset({"ready", "available", "updated", "healthy"})
_WANTED = frozenset({"desired", "expected", "total"})
_FILLERS = frozenset({"number", "num", "count", "scheduled", "current"})
_THINGS = ("replica", "node", "member", "instance", "pod", "machine", "shard")
_SHORTFALLS = frozenset({"unavailable", "unready", "unhealthy", "failed", "pending", "error"})
_FRACTION = re.compile(r"(\d{1,9})/(\d{1,9})")

# What is counted: ("replica",) for readyReplicas, and () for a bare `ready`.
Noun = tuple[str, ...]


def count_signals(holder: Json, path: str, spec: Json, weight: Weight) -> Iterator[Signal]:
    """Pairs such as readyReplicas and replicas, or availableNodes and expectedNodes."""
    counts = {str(key): value for key, value in holder.items() if type(value) is int}
    asked: dict[Noun, int] = {
        (thing,): n for thing in _THINGS if (n := number(spec, f"{thing}s")) is not None
    }
    wanted = _wanted(counts) | asked
    size = counts.get("size", number(spec, "size"))
    for key, value in counts.items():
        name, said, noun = f"{path}.{key}", words(key), _noun(key)
        goal = wanted.get(noun, size if _is_thing(noun) else None)
        if goal is not None and not _REACHED.isdisjoint(said) and _WANTED.isdisjoint(said):
            signal = _compare(name, value, goal, weight)
            # Pods may all be updated, and none of them work.
            if signal.tone is not Tone.GOOD or _REACHED.intersection(said) != {"updated"}:
                yield signal
        elif noun in asked and len(said) == 1 and value < asked[noun]:
            yield _compare(name, value, asked[noun], weight)
        elif value > 0 and noun and noun[0] in _SHORTFALLS and _is_thing(noun[1:]):
            yield Signal(Tone.BUSY, min(weight, Weight.PART), f"{name} is {value}", unsure=True)
    if (
        old := counts.get("replicas", 0) - counts.get("updatedReplicas", 0)
    ) > 0 and "updatedReplicas" in counts:
        yield Signal(Tone.BUSY, min(weight, Weight.PART), f"{old} of {path}.replicas still to be replaced")
    for key, value in holder.items():
        if isinstance(value, str) and not {"ready", "replicas", "available"}.isdisjoint(words(str(key))):
            yield from filter(None, [fraction_signal(f"{path}.{key}", value, weight)])
    yield from _none_ready(counts, path, asked)


def fraction_signal(name: str, value: str, weight: Weight) -> Signal | None:
    """As in `2/3`. Other words after it may spoil a full count, but cannot mend a short one."""
    if not (found := _FRACTION.match(value)):
        return None
    signal = _compare(name, int(found[1]), int(found[2]), weight)
    is_whole = value[found.end() :].strip().lower() in ("", "ready")
    return signal if is_whole or signal.tone is Tone.BUSY else None


def _wanted(counts: dict[str, int]) -> dict[Noun, int]:
    wanted: dict[Noun, int] = {}
    for key, value in counts.items():
        said, noun = words(key), _noun(key)
        if not _REACHED.isdisjoint(said):
            continue
        if not _WANTED.isdisjoint(said):
            wanted[noun] = value
        elif noun and noun[-1] in _THINGS and noun[0] not in _SHORTFALLS:
            wanted.setdefault(noun, value)
    if len(wanted) == 1:
        # As in currentHealthy and expectedMachines.
        wanted.setdefault((), *wanted.values())
    return wanted


def _none_ready(counts: dict[str, int], path: str, asked: dict[Noun, int]) -> Iterator[Signal]:
    """A count of zero is often left out."""
    if any((_REACHED - {"updated"}).intersection(words(key)) for key in counts):
        return
    for key, value in counts.items():
        if value and (words(key)[:1] in (("desired",), ("expected",)) or asked.get(_noun(key))):
            yield no_evidence(f"None of {path}.{key} ({value}) is reported as ready", Weight.HINT)


def _noun(key: str) -> Noun:
    return tuple(word.removesuffix("s") for word in words(key) if word not in _REACHED | _WANTED | _FILLERS)


def _is_thing(noun: Noun) -> bool:
    return all(word in _THINGS for word in noun)


def _compare(name: str, reached: int, wanted: int, weight: Weight) -> Signal:
    message = f"{name} is {reached} of {wanted}"
    if reached < wanted:
        return Signal(Tone.BUSY, weight, message)
    # Enough pods do not prove that all is well, so they never outweigh a part that says otherwise.
    return Signal(Tone.GOOD, min(weight, Weight.PART if wanted else Weight.HINT), message)
