"""What the plain fields of a status say: phases, flags, errors and counts."""

import re
from collections.abc import Iterator
from typing import Any

from gitsync.health.reading import because, number, text
from gitsync.health.signals import Signal, Weight
from gitsync.health.vocabulary import Tone, tone_of, words
from gitsync.model.objects import Json

_PHASE_NAMES = frozenset({"phase", "state", "status", "health", "compliant"})
_FLAGS = frozenset({"ready", "readyToUse", "healthy", "available", "synced", "succeeded", "valid"})
_ERRORS = frozenset(
    {"error", "errors", "errorMessage", "failureMessage", "failureReason", "validationErrors"}
)
_NO_ERROR = ("None", "none", "<nil>")
_PAST = frozenset({"last", "previous", "desired", "target"})

_REACHED = frozenset({"ready", "available", "updated", "healthy"})
_WANTED = frozenset({"desired", "expected", "total"})
_FILLERS = frozenset({"number", "num", "count", "scheduled", "current"})
_THINGS = frozenset({"replicas", "nodes", "members", "instances", "pods", "machines", "shards"})
_FRACTION = re.compile(r"(\d{1,9})/(\d{1,9})")


def field_signals(holder: Json, path: str, weight: Weight, runs_once: bool) -> Iterator[Signal]:
    """`weight` is that of a field which speaks for all of `holder`."""
    lighter = Weight(max(weight - 1, Weight.HINT))
    for key, value in holder.items():
        if not isinstance(key, str) or not (said := words(key)):
            continue
        name = f"{path}.{key}"
        if isinstance(value, str) and value and said[-1] in _PHASE_NAMES:
            own = weight if len(said) == 1 else Weight.HINT if said[0] in _PAST else lighter
            if signal := _phase(holder, name, value, own, runs_once):
                yield signal
        elif key in _FLAGS and value in (True, False, "True", "False", "true", "false"):
            if not isinstance(value, int) or isinstance(value, bool):
                holds = str(value).lower() == "true"
                yield Signal(Tone.GOOD if holds else Tone.BUSY, weight, f"{name} is {str(holds).lower()}")
        elif key in _ERRORS and value and isinstance(value, str | list | dict) and value not in _NO_ERROR:
            yield Signal(Tone.BAD, weight, because(f"{name} is set", _error_text(value)))
        elif key in ("lastError", "message", "reason") and tone_of(text(value)) is Tone.BAD:
            yield Signal(Tone.BAD, Weight.HINT, because(name, value))
        elif value is True and (tone_of(key) is Tone.BAD or said[0] in ("no", "not")):
            yield Signal(Tone.BAD, lighter, f"{name} is true")


def _phase(holder: Json, name: str, value: str, weight: Weight, runs_once: bool) -> Signal | None:
    tone = tone_of(value)
    message = because(f"{name} is {value}", text(holder, "message") or text(holder, "reason"))
    if tone is None:
        unknown = f"{message}. If that means ready, say so with the annotation gitsync.dev/ready-when"
        return Signal(Tone.BUSY, Weight.HINT, unknown) if weight > Weight.HINT else None
    if runs_once and value.lower() in ("running", "active", "started", "created", "accepted"):
        tone = Tone.BUSY
    final = runs_once and weight is Weight.WHOLE and value.lower() in ("failed", "error", "aborted")
    if tone is Tone.GOOD and value.lower() in ("created", "initialized", "accepted", "started"):
        weight = min(weight, Weight.PART)
    return Signal(tone, weight, message, final)


def _error_text(value: Any) -> str:
    first = value[0] if isinstance(value, list) else value
    return text(first) or text(first, "message")


def count_signals(holder: Json, path: str, spec: Json, weight: Weight) -> Iterator[Signal]:
    """Pairs such as readyReplicas and replicas, or availableNodes and expectedNodes."""
    wanted: dict[tuple[str, ...], int] = {}
    reached: list[tuple[str, tuple[str, ...], int]] = []
    for key, value in holder.items():
        said = words(str(key))
        fraction = _FRACTION.fullmatch(value) if isinstance(value, str) else None
        if fraction and not {"ready", "replicas", "available"}.isdisjoint(said):
            yield _compare(f"{path}.{key}", int(fraction[1]), int(fraction[2]), weight)
        if type(value) is not int:
            continue
        noun = tuple(word for word in said if word not in _REACHED | _WANTED | _FILLERS)
        if not _WANTED.isdisjoint(said):
            if _REACHED.isdisjoint(said):
                wanted[noun] = value
        elif not _REACHED.isdisjoint(said):
            reached.append((key, noun, value))
        elif noun and noun[-1] in _THINGS:
            wanted.setdefault(noun, value)
    if len(wanted) == 1:
        # As in currentHealthy and expectedMachines.
        wanted.setdefault((), *wanted.values())
    if (replicas := number(spec, "replicas")) is not None:
        wanted[("replicas",)] = replicas
    for key, noun, value in reached:
        if noun in wanted:
            yield _compare(f"{path}.{key}", value, wanted[noun], weight)
    if not reached:
        # A count of zero is often left out.
        for key in holder:
            if words(str(key))[:1] in (("desired",), ("expected",)) and number(holder, key):
                yield Signal(Tone.BUSY, Weight.HINT, f"None of {path}.{key} ({holder[key]}) is ready")


def _compare(name: str, reached: int, wanted: int, weight: Weight) -> Signal:
    message = f"{name} is {reached} of {wanted}"
    if reached < wanted:
        return Signal(Tone.BUSY, weight, message)
    # Enough pods do not prove that all is well, so they never outweigh a part that says otherwise.
    return Signal(Tone.GOOD, min(weight, Weight.PART if wanted else Weight.HINT), message)
