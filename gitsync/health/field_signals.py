"""What the plain fields of a status say: phases, flags and errors."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gitsync.health.count_signals import fraction_signal
from gitsync.health.reading import because, quote, text
from gitsync.health.signals import Signal, Weight, no_evidence
from gitsync.health.vocabulary import CHANGES, EARLY_STEPS, Tone, is_deliberate, tone_of, tone_of_state, words
from gitsync.model.objects import Json

_PHASE_NAMES = frozenset(
    {"phase", "state", "status", "health", "compliant", "stage", "result", "lifecycle", "verdict"}
)
_FLAGS = frozenset({"ready", "readyToUse", "healthy", "available", "synced", "succeeded", "valid"})
# As the last word of a flag, as in infrastructureReady.
_PART_FLAGS = frozenset(
    {"ready", "healthy", "synced", "valid", "success", "reconciled", "provisioned", "installed", "deployed"}
)
_ERRORS = re.compile(r"(?!last|previous)(\w*Err|err)(ors?)?(Message|Msg)?|failure(Message|Reason)")
_NO_ERROR = ("None", "none", "<nil>")
_PAST = frozenset({"last", "previous", "desired", "target"})


def field_signals(holder: Json, path: str, weight: Weight, runs_once: bool) -> Iterator[Signal]:
    """`weight` is that of a field which speaks for all of `holder`."""
    lighter = Weight(max(weight - 1, Weight.HINT))
    for key, value in holder.items():
        if not isinstance(key, str) or not (said := words(key)):
            continue
        name = f"{path}.{key}"
        if said[-1] in _PHASE_NAMES and value != "" and type(value) in (str, int):
            past = said[0] in _PAST or ("backup" in said and not runs_once)
            own = weight if len(said) == 1 else Weight.HINT if past else lighter
            signal = phase_signal(holder, name, str(value), own, runs_once)
            if not (past and signal.unsure):
                yield replace(signal, unsure=True) if past else signal
        elif (holds := _flag(value)) is not None:
            if flag := _flag_signal(key, f"{name} is {str(holds).lower()}", holds, weight, lighter):
                yield flag
        elif _ERRORS.fullmatch(key) and _is_error(value):
            yield Signal(Tone.BAD, weight, because(f"{name} is set", _error_text(value)))
        elif key in ("lastError", "message", "reason") and _is_error(text(value)):
            if key == "lastError" or tone_of(value) is Tone.BAD:
                yield Signal(Tone.BAD, Weight.HINT, because(name, value), unsure=True)
            elif not CHANGES.isdisjoint(words(value)[:1]):
                yield Signal(Tone.BUSY, Weight.HINT, because(name, value), unsure=True)
    yield from _rollout_signals(holder, path, lighter)


def phase_signal(holder: Json, name: str, value: str, weight: Weight, runs_once: bool) -> Signal:
    if fraction := fraction_signal(name, value, weight):
        return fraction
    tone = Tone.BUSY if _flag(value) is False else tone_of_state(value)
    message = because(f"{name} is {quote(value)}", text(holder, "message") or text(holder, "reason"))
    if tone is None:
        return no_evidence(f"{message}. That is not known to mean ready", min(weight, Weight.PART))
    if runs_once and value.lower() in EARLY_STEPS | {"running", "active"}:
        tone = Tone.BUSY
    final = runs_once and weight is Weight.WHOLE and value.lower() in ("failed", "error", "aborted")
    if tone is Tone.GOOD and value.lower() in EARLY_STEPS:
        weight = min(weight, Weight.PART)
    deliberate = weight is Weight.WHOLE and is_deliberate(value)
    return Signal(tone, weight, message, final, unsure=tone is Tone.PAUSED and not deliberate)


def _flag(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower()) if isinstance(value, str | bool) else None


def _flag_signal(key: str, message: str, holds: bool, whole: Weight, part: Weight) -> Signal | None:
    said = words(key)
    if key in _FLAGS:
        return Signal(Tone.GOOD if holds else Tone.BUSY, whole, message)
    if tone_of(key) is Tone.BAD or said[0] in ("no", "not"):
        return Signal(Tone.BAD, part, message) if holds else None
    if said[-1] in _PART_FLAGS:
        return Signal(Tone.GOOD, Weight.HINT, message) if holds else Signal(Tone.BUSY, part, message)
    if key in ("complete", "completed", "done", "finished"):
        return Signal(Tone.GOOD if holds else Tone.BUSY, Weight.HINT, message)
    return Signal(Tone.BUSY, part, message) if holds and said[-1] in CHANGES else None


def _rollout_signals(holder: Json, path: str, weight: Weight) -> Iterator[Signal]:
    """Pairs such as currentRevision and updateRevision, which differ until a change is through."""
    for noun in ("Revision", "Version"):
        current = text(holder, f"current{noun}")
        for key in (f"update{noun}", f"target{noun}", f"desired{noun}"):
            if current and text(holder, key) not in ("", current):
                yield Signal(Tone.BUSY, weight, f"{path}.current{noun} is not yet {path}.{key}", unsure=True)


def _is_error(value: Any) -> bool:
    return bool(value) and isinstance(value, str | list | dict) and value not in _NO_ERROR


def _error_text(value: Any) -> str:
    first = value[0] if isinstance(value, list) else value
    return text(first) or text(first, "message")
