"""What conditions say, going by the words in their types and reasons."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from gitsync.health import vocabulary
from gitsync.health.reading import Condition
from gitsync.health.signals import Signal, Weight, no_evidence
from gitsync.health.vocabulary import (
    ENDINGS,
    SUMMARIES,
    Tone,
    is_activity,
    is_deliberate,
    is_negated,
    tone_of,
    words,
)

# Types that must hold, but are only a step on the way.
_STEPS = frozenset({"Accepted", "Admitted", "Established", "Installed", "ResolvedRefs", "Valid"})
# When true, these say that the operator has done its part, not that the thing works.
_BOOKKEEPING = frozenset({"Synced", "Reconciled"})
_ADVICE = frozenset({"warning", "warnings", "deprecated", "upgradeable", "upgradable"})
_OFFERS = frozenset({("update", "available"), ("upgrade", "available")})
# Reasons of a condition that stays Unknown for good.
_NOTHING_TO_SAY = frozenset({"nodata", "noreason"})


def condition_signals(
    found: dict[str, Condition], generation: int, runs_once: bool, awaited: Collection[str] = ()
) -> Iterator[Signal]:
    """`awaited` are the types that the CRD declares must be true."""
    ready = all(name in found and found[name].true for name in awaited or ("Ready",))
    for condition in sorted(found.values(), key=lambda each: each.type != "Ready"):
        declared = condition.type in awaited
        signal = _summary(condition, runs_once) if declared else _read(condition, ready, runs_once)
        left_over = condition.generation is not None and condition.generation < generation
        if signal and not left_over:
            yield signal
        elif signal and (declared or (not ready and condition.type in SUMMARIES | _STEPS)):
            yield Signal(
                Tone.BUSY, Weight.WHOLE, f"{condition.type} is not yet reported for the latest change"
            )


def _read(condition: Condition, ready: bool, runs_once: bool) -> Signal | None:
    name = condition.type.rpartition("/")[2]
    said = words(name)
    if not said or not _ADVICE.isdisjoint(said) or said[-2:] in _OFFERS:
        return None
    vital = name in SUMMARIES or said[-1] in ("ready", "healthy")
    if condition.status == "Unknown" and condition.reason.lower() in _NOTHING_TO_SAY and not vital:
        return None
    tone = tone_of(name)
    if tone is Tone.BAD:
        return _fault(condition, runs_once)
    if tone is Tone.PAUSED:
        paused = Signal(tone, Weight.WHOLE, str(condition), unsure=not is_deliberate(said[-1]))
        return paused if condition.true and len(said) <= 2 else None
    if tone is Tone.BUSY and (is_negated(name) or said[0] == "partially"):
        weight = Weight.WHOLE if said[1:] == ("ready",) and not ready else Weight.PART
        # NoMatchingNode is a fault and NoDeprecations is none.
        return replace(_unmet(condition, weight), unsure=said[0] == "no") if condition.true else None
    if said[-1] in vocabulary.CHANGES or (said[0] in vocabulary.CHANGES and tone is Tone.BUSY):
        return _change(condition, said, ready)
    if is_activity(said[-1]):
        # It may be a lasting duty, such as archiving, or work that has yet to end.
        return no_evidence(str(condition), Weight.HINT) if condition.true else None
    if name == "Running" and condition.true:
        # Some operators mean by it that they themselves are at work.
        about_work = tone_of(condition.message) is Tone.BUSY or "reconciliation" in words(condition.message)
        at_work = runs_once or (condition.reason == "Running" and about_work)
        return Signal(Tone.BUSY if at_work else Tone.GOOD, Weight.PART, str(condition))
    return _goal(condition, name, ready, runs_once)


def _fault(condition: Condition, runs_once: bool) -> Signal | None:
    if condition.true or not condition.status:
        final = condition.type == "Stalled" or (runs_once and condition.type == "Failed")
        return Signal(Tone.BAD, Weight.WHOLE, str(condition), final)
    return Signal(Tone.GOOD, Weight.HINT, str(condition)) if condition.false else None


def _change(condition: Condition, said: tuple[str, ...], ready: bool) -> Signal | None:
    """A condition that is true while the operator works."""
    reason = tone_of(condition.reason)
    if not condition.true:
        if condition.type != "Progressing":
            return None
        if reason is Tone.BAD:
            return Signal(Tone.BAD, Weight.WHOLE, str(condition))
        unsure = condition.status == "Unknown" and not ready
        return Signal(Tone.BUSY, Weight.WHOLE, str(condition)) if unsure else None
    # Like a Deployment, many operators leave Progressing true once they have finished.
    if reason is Tone.GOOD and words(condition.reason)[-1] not in ("created", "updated", "started"):
        return Signal(Tone.GOOD, Weight.PART, str(condition))
    if said[-1] in vocabulary.GOOD:
        return Signal(Tone.GOOD, Weight.PART, str(condition))
    aside = ready and len(said) > 1 and not {"pending", "waiting", "backup"}.isdisjoint(said)
    return Signal(Tone.BUSY, Weight.PART if aside else Weight.WHOLE, str(condition))


def _summary(condition: Condition, runs_once: bool) -> Signal:
    """A condition that speaks for the whole object."""
    name, reason = condition.type.rpartition("/")[2], tone_of(condition.reason)
    if not condition.true:
        if runs_once and name == "Succeeded" and condition.false:
            return Signal(Tone.BAD, Weight.WHOLE, str(condition), final=reason is Tone.BAD)
        return _unmet(condition, Weight.WHOLE)
    if name in ENDINGS and reason is Tone.BAD:
        return Signal(Tone.BAD, Weight.WHOLE, str(condition), runs_once)
    return Signal(Tone.GOOD, Weight.WHOLE, str(condition))


def _goal(condition: Condition, name: str, ready: bool, runs_once: bool) -> Signal | None:
    """A condition that should be true."""
    said, reason = words(name), tone_of(condition.reason)
    known = not vocabulary.GOOD.isdisjoint(said) or tone_of(name) is Tone.GOOD
    if not condition.status:
        return Signal(Tone.GOOD, Weight.HINT, str(condition)) if known and reason is not Tone.BAD else None
    if condition.true:
        if name in ENDINGS or (name in SUMMARIES - _BOOKKEEPING and not _reason_is_a_failure(condition)):
            return _summary(condition, runs_once)
        return _reached(condition, said, known, ready)
    if name in SUMMARIES or (name in ENDINGS and not ready):
        return _summary(condition, runs_once)
    if name in _STEPS:
        return _unmet(condition, Weight.WHOLE)
    if not vocabulary.UNUSED.isdisjoint(words(condition.reason)) or "enabled" in said:
        return None
    if (reason is Tone.BAD and known) or said[-1] in ("ready", "healthy"):
        broken = reason is Tone.BAD and said[-1] in ("ready", "healthy") and condition.false
        aside = ready and (not broken or condition.severity in ("Info", "Warning") or "backup" in said)
        return _unmet(condition, Weight.PART if aside else Weight.WHOLE)
    if known or reason is Tone.BAD:
        return _unmet(condition, Weight.PART)
    return no_evidence(str(condition), Weight.PART if reason is Tone.BUSY else Weight.HINT)


def _reached(condition: Condition, said: tuple[str, ...], known: bool, ready: bool) -> Signal:
    """A true condition that is no summary. Some operators keep it true, and tell the state in its reason."""
    if _reason_is_a_failure(condition):
        return Signal(Tone.BAD, Weight.PART, str(condition))
    at_work = not vocabulary.CHANGES.isdisjoint(words(condition.reason)[-1:] + words(condition.message)[:1])
    if at_work and not ready and tone_of(condition.reason) is not Tone.GOOD:
        return no_evidence(str(condition), Weight.PART)
    only_a_step = "for" in said or (len(said) == 1 and said[0] in vocabulary.EARLY_STEPS - {"accepted"})
    if known and not only_a_step:
        return Signal(Tone.GOOD, Weight.PART, str(condition))
    return no_evidence(f"{condition}. That is not known to mean ready", Weight.HINT)


def _reason_is_a_failure(condition: Condition) -> bool:
    """As in `ReconcileFailed`, but not `NoError` or `RecoveredFromFailure`."""
    said = words(condition.reason)
    ends_badly = 0 < len(said) <= 2 and said[-1] in ("failed", "failure", "error")
    return ends_badly and tone_of(condition.reason) is Tone.BAD


def _unmet(condition: Condition, weight: Weight) -> Signal:
    reason = tone_of(condition.reason)
    if reason is Tone.PAUSED and condition.type in _BOOKKEEPING:
        return Signal(Tone.PAUSED, weight, str(condition), unsure=True)
    refused = condition.false and condition.type in _STEPS and reason is not Tone.BUSY
    failed = Tone.BAD in (reason, tone_of(condition.status)) or refused or condition.severity == "Error"
    failed = failed or (reason is None and tone_of(condition.message) is Tone.BAD)
    return Signal(Tone.BAD if failed and condition.status != "Unknown" else Tone.BUSY, weight, str(condition))
