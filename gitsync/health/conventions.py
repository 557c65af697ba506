"""The health of a custom resource that has no rule, read from the habits that operators share."""

from collections.abc import Iterator
from dataclasses import replace

from gitsync.health import vocabulary
from gitsync.health.condition_signals import condition_signals
from gitsync.health.count_signals import count_signals
from gitsync.health.declared_signals import declared_signals, undeclared
from gitsync.health.field_signals import field_signals
from gitsync.health.generations import attachments
from gitsync.health.reading import (
    Condition,
    conditions,
    count,
    entries,
    healthy,
    listed,
    mapping,
    number,
    progressing,
    text,
)
from gitsync.health.schema import KindHints
from gitsync.health.signals import HOW_TO_SETTLE, Signal, Weight, no_evidence
from gitsync.health.vocabulary import Tone, words
from gitsync.model.objects import Json
from gitsync.model.status import Health, Verdict

MAX_DEPTH = 3

NO_SIGNAL = healthy("Applied; it gives no health signal")
NOT_SEEN = progressing(
    f"Waiting for its operator to report on it. If this lasts, check that the operator runs. {HOW_TO_SETTLE}"
)

_HEALTH = {
    Tone.GOOD: Health.HEALTHY,
    Tone.PAUSED: Health.SUSPENDED,
    Tone.BUSY: Health.PROGRESSING,
    Tone.BAD: Health.DEGRADED,
}
_STOP = vocabulary.PAUSED | {"halt", "hibernate", "off", "pause", "shutdown", "stop", "suspend"}
_RECORDS = frozenset({"conditions", "history", "previous", "events", "inventory", "parents"})


def by_convention(body: Json, hints: KindHints | None) -> Verdict:
    status = mapping(body, "status")
    signals = [_if_asked_for(signal, body) for signal in _signals(body, hints or KindHints())]
    if not signals:
        return _without_signal(body, hints)
    if _is_blank(status) and all(signal.unsure for signal in signals):
        return NOT_SEEN
    if not _is_vouched_for(status, hints):
        # Only an object's own word that it is ready outweighs a part that is known not to be.
        signals = [_louder(signal) for signal in signals]
    decisive = max(signals, key=lambda signal: (signal.weight, signal.tone, signal.final, not signal.unsure))
    faint = decisive.tone is Tone.GOOD and decisive.weight is Weight.HINT
    if faint and hints and hints.declares_conditions and not conditions(status):
        return NOT_SEEN
    return Verdict(_HEALTH[decisive.tone], decisive.message, decisive.final)


def _is_vouched_for(status: Json, hints: KindHints | None) -> bool:
    true = {name for name, condition in conditions(status).items() if condition.true}
    summaries = {"Ready", "Available", "Healthy", "Programmed", *vocabulary.ENDINGS}
    return status.get("ready") is True or not true.isdisjoint((*summaries, *(hints.awaited if hints else ())))


def _louder(signal: Signal) -> Signal:
    is_trouble = signal.tone >= Tone.BUSY and not signal.unsure
    return replace(signal, weight=Weight(min(signal.weight + 1, Weight.WHOLE))) if is_trouble else signal


def _if_asked_for(signal: Signal, body: Json) -> Signal:
    """Something that has stopped is only Suspended if it was told to stop."""
    if signal.tone is not Tone.PAUSED or not signal.unsure or _asks_to_stop(body):
        return signal
    return no_evidence(f"{signal.message}, though nothing seems to ask for that", signal.weight)


def _asks_to_stop(body: Json) -> bool:
    spec, marks = mapping(body, "spec"), mapping(body, "metadata", "annotations")
    return (
        number(spec, "replicas") == 0
        or spec.get("running") is False
        or any(value == "true" and str(key).rpartition("/")[2] in _STOP for key, value in marks.items())
        or any(str(key if value is True else value).lower() in _STOP for key, value in spec.items())
        or any(text(part, "state").lower() in _STOP for part in spec.values())
    )


def _signals(body: Json, hints: KindHints) -> Iterator[Signal]:
    status = mapping(body, "status")
    generation = count(body, "metadata", "generation")
    runs_once = vocabulary.runs_once(text(body, "kind"))
    spec, found = mapping(body, "spec"), _conditions_in_force(status)
    yield from declared_signals(body, hints, found)
    status = undeclared(status, hints)
    if number(spec, "replicas") == 0 and "Available" in found:
        del found["Available"]
        yield Signal(Tone.GOOD, Weight.PART, "Scaled to zero")
    if "forProvider" in spec and "Ready" not in found and "Synced" in found and found["Synced"].true:
        # Crossplane's providers say Synced as soon as the cloud has taken the request.
        yield Signal(Tone.BUSY, Weight.WHOLE, "Synced, but not yet reported as Ready")
    yield from condition_signals(found, generation, runs_once, hints.awaited)
    yield from field_signals(status, "status", Weight.WHOLE, runs_once)
    yield from count_signals(status, "status", spec, Weight.WHOLE)
    for attachment in attachments(body):
        if "conditions" in attachment and not conditions(attachment):
            yield Signal(Tone.BUSY, Weight.WHOLE, NOT_SEEN.message)
        yield from condition_signals(conditions(attachment), generation, runs_once)
    for path, part in _parts(status, "status", MAX_DEPTH):
        # As in status.health.status and status.sync.status.
        # A backup that failed says little about what it is a backup of.
        aside = not runs_once and not {"backup", "backups"}.isdisjoint(words(path))
        weight = Weight.PART if path.count(".") == 1 and "[" not in path and not aside else Weight.HINT
        # As in status.components.db and status.members[0]. A run may succeed in spite of a failed step.
        is_member = path.count(".") + path.count("[") == 2 and not (runs_once or aside)
        for signal in field_signals(part, path, weight, runs_once):
            failed = is_member and signal.tone is Tone.BAD and not signal.unsure
            yield replace(signal, weight=Weight.PART) if failed else signal
        for signal in count_signals(part, path, {}, weight):
            # A set of pods that is short is as much a part as a side condition is.
            short = signal.tone is Tone.BUSY and "readyReplicas" in part and path.count(".") == 1
            yield replace(signal, weight=Weight.PART) if short else signal
        for signal in condition_signals(conditions(part), 0, runs_once):
            yield replace(
                signal, weight=min(signal.weight, weight), message=f"{path}: {signal.message}", final=False
            )


def _conditions_in_force(status: Json) -> dict[str, Condition]:
    """Some operators add a true condition for each state that they enter, and never take one back."""
    found, types = conditions(status), [text(each, "type") for each in entries(status, "conditions")]
    state = text(status, "state") or text(status, "phase")
    if not (state and types and types[-1].lower() == state.lower()):
        return found
    is_log = len(found) < len(types) and all(each.true for each in found.values())
    return {types[-1]: found[types[-1]]} if is_log else found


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
    if found := conditions(status):
        return progressing(f"None of its conditions ({listed(list(found))}) says ready. {HOW_TO_SETTLE}")
    if hints:
        return NOT_SEEN if hints.declares_conditions else NO_SIGNAL
    return NOT_SEEN if _is_blank(status) or "conditions" in status else NO_SIGNAL


def _is_blank(status: Json) -> bool:
    return not any(value for key, value in status.items() if key != "observedGeneration")
