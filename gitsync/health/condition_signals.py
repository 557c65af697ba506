"""What conditions say, going by the words in their types and reasons."""

from collections.abc import Iterator

from gitsync.health import vocabulary
from gitsync.health.reading import Condition
from gitsync.health.signals import Signal, Weight
from gitsync.health.vocabulary import Tone, is_activity, is_negated, tone_of, words

# Types that speak for the whole object. Each must hold, even beside Ready.
_SUMMARIES = frozenset({"Ready", "Available", "Healthy", "Synced", "Reconciled", "Programmed"})
# Types that must hold, but are only a step on the way.
_STEPS = frozenset({"Accepted", "Admitted", "Established", "Installed", "ResolvedRefs", "Valid"})
_ENDINGS = frozenset({"Complete", "Completed", "Finished", "Succeeded", "Successful"})
_ADVICE = frozenset({"warning", "warnings", "deprecated", "upgradeable", "upgradable"})
_OFFERS = frozenset({("update", "available"), ("upgrade", "available")})
# Reasons of a condition that stays Unknown for good.
_NOTHING_TO_SAY = frozenset({"nodata", "noreason"})


def condition_signals(found: dict[str, Condition], generation: int, runs_once: bool) -> Iterator[Signal]:
    ready = "Ready" in found and found["Ready"].true
    for condition in sorted(found.values(), key=lambda each: each.type != "Ready"):
        signal = _read(condition, ready, runs_once)
        left_over = condition.generation is not None and condition.generation < generation
        if signal and not left_over:
            yield signal
        elif signal and not ready and condition.type in _SUMMARIES | _STEPS:
            yield Signal(
                Tone.BUSY, Weight.WHOLE, f"{condition.type} is not yet reported for the latest change"
            )


def _read(condition: Condition, ready: bool, runs_once: bool) -> Signal | None:
    name = condition.type.rpartition("/")[2]
    said = words(name)
    if not said or not _ADVICE.isdisjoint(said) or said[-2:] in _OFFERS:
        return None
    vital = name in _SUMMARIES or said[-1] in ("ready", "healthy")
    if condition.status == "Unknown" and condition.reason.lower() in _NOTHING_TO_SAY and not vital:
        return None
    tone = tone_of(name)
    if tone is Tone.BAD:
        return _fault(condition, runs_once)
    if tone is Tone.PAUSED:
        return Signal(tone, Weight.WHOLE, str(condition)) if condition.true and len(said) <= 2 else None
    if tone is Tone.BUSY and (is_negated(name) or said[0] == "partially"):
        weight = Weight.WHOLE if said[1:] == ("ready",) and not ready else Weight.PART
        return _unmet(condition, weight) if condition.true else None
    if said[-1] in vocabulary.CHANGES or (said[0] in vocabulary.CHANGES and tone is Tone.BUSY):
        return _change(condition, said, ready)
    if is_activity(said[-1]):
        return None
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


def _goal(condition: Condition, name: str, ready: bool, runs_once: bool) -> Signal | None:
    """A condition that should be true."""
    known = not vocabulary.GOOD.isdisjoint(words(name)) or tone_of(name) is Tone.GOOD
    reason = tone_of(condition.reason)
    whole = name in _SUMMARIES or (name in _ENDINGS and not ready)
    if condition.true:
        if name in _ENDINGS and reason is Tone.BAD:
            return Signal(Tone.BAD, Weight.WHOLE, str(condition), runs_once)
        weight = Weight.WHOLE if whole else Weight.PART if known else Weight.HINT
        return Signal(Tone.GOOD, weight, str(condition))
    if not condition.status:
        return Signal(Tone.GOOD, Weight.HINT, str(condition)) if known else None
    if runs_once and name == "Succeeded" and condition.false:
        return Signal(Tone.BAD, Weight.WHOLE, str(condition), final=reason is Tone.BAD)
    if whole or name in _STEPS:
        return _unmet(condition, Weight.WHOLE)
    if not vocabulary.UNUSED.isdisjoint(words(condition.reason)) or "enabled" in words(name):
        return None
    if (reason is Tone.BAD and known) or words(name)[-1] in ("ready", "healthy"):
        return _unmet(condition, Weight.PART if ready else Weight.WHOLE)
    return _unmet(condition, Weight.PART if known or reason is Tone.BAD else Weight.HINT)


def _unmet(condition: Condition, weight: Weight) -> Signal:
    reason = tone_of(condition.reason)
    if reason is Tone.PAUSED:
        return Signal(Tone.PAUSED, weight, str(condition))
    refused = condition.false and condition.type in _STEPS and reason is not Tone.BUSY
    failed = Tone.BAD in (reason, tone_of(condition.status)) or refused or condition.severity == "Error"
    failed = failed or (reason is None and tone_of(condition.message) is Tone.BAD)
    return Signal(Tone.BAD if failed and condition.status != "Unknown" else Tone.BUSY, weight, str(condition))
