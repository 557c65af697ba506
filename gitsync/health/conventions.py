"""The health of a custom resource that has no rule, read from the habits that operators share."""

from collections.abc import Iterator
from dataclasses import replace

from gitsync.health import vocabulary
from gitsync.health.condition_signals import condition_signals
from gitsync.health.field_signals import count_signals, field_signals
from gitsync.health.generations import attachments
from gitsync.health.reading import (
    Condition,
    conditions,
    count,
    entries,
    healthy,
    mapping,
    number,
    progressing,
    text,
)
from gitsync.health.schema import KindHints
from gitsync.health.signals import Signal, Weight
from gitsync.health.vocabulary import Tone, words
from gitsync.model.objects import Json
from gitsync.model.status import Health, Verdict

MAX_DEPTH = 3

NO_SIGNAL = healthy("Applied; it gives no health signal")
NOT_SEEN = progressing(
    "Waiting for its operator to report on it. If this lasts, check that the operator runs"
)

_HEALTH = {
    Tone.GOOD: Health.HEALTHY,
    Tone.PAUSED: Health.SUSPENDED,
    Tone.BUSY: Health.PROGRESSING,
    Tone.BAD: Health.DEGRADED,
}
_RECORDS = frozenset({"conditions", "history", "previous", "events", "inventory", "parents"})


def by_convention(body: Json, hints: KindHints | None) -> Verdict:
    signals = list(_signals(body))
    if not signals:
        return _without_signal(body, hints)
    decisive = max(signals, key=lambda signal: (signal.weight, signal.tone, signal.final))
    faint = decisive.tone is Tone.GOOD and decisive.weight is Weight.HINT
    if faint and hints and hints.declares_conditions and not conditions(mapping(body, "status")):
        return NOT_SEEN
    return Verdict(_HEALTH[decisive.tone], decisive.message, decisive.final)


def _signals(body: Json) -> Iterator[Signal]:
    status = mapping(body, "status")
    generation = count(body, "metadata", "generation")
    runs_once = vocabulary.runs_once(text(body, "kind"))
    spec, found = mapping(body, "spec"), _conditions_in_force(status)
    if number(spec, "replicas") == 0 and "Available" in found:
        del found["Available"]
        yield Signal(Tone.GOOD, Weight.PART, "Scaled to zero")
    if "forProvider" in spec and "Ready" not in found and "Synced" in found and found["Synced"].true:
        # Crossplane's providers say Synced as soon as the cloud has taken the request.
        yield Signal(Tone.BUSY, Weight.WHOLE, "Synced, but not yet reported as Ready")
    yield from condition_signals(found, generation, runs_once)
    yield from field_signals(status, "status", Weight.WHOLE, runs_once)
    yield from count_signals(status, "status", spec, Weight.WHOLE)
    for attachment in attachments(body):
        if "conditions" in attachment and not conditions(attachment):
            yield Signal(Tone.BUSY, Weight.WHOLE, NOT_SEEN.message)
        yield from condition_signals(conditions(attachment), generation, runs_once)
    for path, part in _parts(status, "status", MAX_DEPTH):
        # As in status.health.status and status.sync.status.
        weight = Weight.PART if path.count(".") == 1 and "[" not in path else Weight.HINT
        yield from field_signals(part, path, weight, runs_once)
        for signal in count_signals(part, path, {}, weight):
            # A set of pods that is short is as much a part as a side condition is.
            short = signal.tone is Tone.BUSY and "readyReplicas" in part and path.count(".") == 1
            yield replace(signal, weight=Weight.PART) if short else signal
        for signal in condition_signals(conditions(part), 0, runs_once):
            yield Signal(signal.tone, min(signal.weight, weight), f"{path}: {signal.message}")


def _conditions_in_force(status: Json) -> dict[str, Condition]:
    """Some operators add a true condition for each state that they enter, and never take one back."""
    found, listed = conditions(status), [text(each, "type") for each in entries(status, "conditions")]
    state = text(status, "state") or text(status, "phase")
    if not (state and listed and listed[-1].lower() == state.lower()):
        return found
    is_log = len(found) < len(listed) and all(each.true for each in found.values())
    return {listed[-1]: found[listed[-1]]} if is_log else found


def _parts(holder: Json, path: str, depth: int) -> Iterator[tuple[str, Json]]:
    """The maps nested in a status, without its records of the past."""
    for key, value in holder.items():
        if not depth or not _RECORDS.isdisjoint(words(str(key))):
            continue
        children = [(f"{path}.{key}", value)] if isinstance(value, dict) else []
        children += [(f"{path}.{key}[{index}]", item) for index, item in enumerate(entries(value))]
        for child_path, child in children:
            yield child_path, child
            yield from _parts(child, child_path, depth - 1)


def _without_signal(body: Json, hints: KindHints | None) -> Verdict:
    status = mapping(body, "status")
    if conditions(status):
        return NO_SIGNAL
    if hints:
        return NOT_SEEN if hints.declares_conditions else NO_SIGNAL
    blank = not any(value for key, value in status.items() if key != "observedGeneration")
    return NOT_SEEN if blank or "conditions" in status else NO_SIGNAL
