"""What a status says in the places that its CRD points to."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from gitsync.health import vocabulary
from gitsync.health.field_signals import phase_signal
from gitsync.health.reading import mapping, number
from gitsync.health.schema import KindHints, StateField
from gitsync.health.signals import Signal, Weight, no_evidence
from gitsync.health.vocabulary import Tone, tone_of, tone_of_state, words
from gitsync.model.objects import Json, dig

# Where an enum has one of these, its other good words are steps on the way.
_GOALS = frozenset({"ready", "healthy", "complete", "completed", "succeeded", "successful", "finished"})
_STEPS = vocabulary.EARLY_STEPS | {"running", "active", "provisioned", "installed", "deployed", "configured"}
_OFF = frozenset({"disabled", "inactive"})


def declared_signals(body: Json, hints: KindHints, reported: Collection[str]) -> Iterator[Signal]:
    """`reported` are the types of the conditions that the object has."""
    for name in hints.awaited:
        if name not in reported:
            yield no_evidence(f"Waiting for the condition {name}, which its CRD declares", Weight.WHOLE)
    for field in hints.fields:
        if signal := _read(body, field, hints):
            yield signal


def undeclared(status: Json, hints: KindHints) -> Json:
    """The rest of the status, which only the word lists can read."""
    for field in hints.fields:
        if isinstance(dig(status, *field.path), str | bool):
            status = _without(status, field.path)
    return status


def _without(holder: Json, path: tuple[str, ...]) -> Json:
    if len(path) == 1:
        return {key: value for key, value in holder.items() if key != path[0]}
    return holder | {path[0]: _without(holder[path[0]], path[1:])}


def _read(body: Json, field: StateField, hints: KindHints) -> Signal | None:
    name, value = ".".join(("status", *field.path)), dig(body, "status", *field.path)
    if isinstance(value, bool):
        value = str(value).lower()
    if not value:
        # Go leaves out false and zero.
        idle = number(body, "spec", "replicas") == 0
        weight = Weight.WHOLE if field.is_summary and not hints.awaited else Weight.PART
        return None if idle else no_evidence(f"Waiting for {name}, which its CRD declares", weight)
    if not isinstance(value, str):
        return None
    runs_once = vocabulary.runs_once(str(body.get("kind")))
    signal = phase_signal(mapping(body, "status", *field.path[:-1]), name, value, Weight.WHOLE, runs_once)
    if value == _only_good_value(field.values) and not hints.awaited:
        return Signal(Tone.GOOD, Weight.WHOLE, f"{name} is {value}")
    goal = next((each for each in field.values if each.lower() in _GOALS), None)
    if goal and value.lower() in _STEPS:
        return no_evidence(f"{name} is {value}, and its CRD also lists {goal}", Weight.PART)
    return replace(signal, weight=Weight.WHOLE) if field.is_summary else signal


def _only_good_value(values: tuple[str, ...]) -> str | None:
    """The one value that is left when an enum's others all name a wait, a failure or a pause."""
    unready = vocabulary.BUSY | vocabulary.CHANGES | vocabulary.PAUSED | vocabulary.GONE | _OFF
    left = [each for each in values if tone_of(each) is not Tone.BAD and unready.isdisjoint(words(each))]
    if len(left) != 1 or len(values) == 1 or vocabulary.is_negated(left[0]):
        return None
    # A word that is known needs no such help, and Running may not be the end.
    return None if tone_of_state(left[0]) is Tone.GOOD else left[0]
