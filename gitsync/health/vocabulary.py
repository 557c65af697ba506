"""The words that operators use in condition types, reasons and phases, and what each means."""

import re
from enum import IntEnum
from functools import lru_cache


class Tone(IntEnum):
    """Where signals disagree, the highest wins."""

    GOOD = 1
    PAUSED = 2
    BUSY = 3
    BAD = 4


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


BAD = _set("""
    abort aborted backoff bad blocked broken canceled cancelled conflict conflicted conflicting corrupted
    crash crashed crashing critical dead declined degraded denied disconnected down err error errored errors
    exceeded exception expired fail failed failing fails failure failures fallback fatal faulted forbidden
    inaccessible incompatible inconclusive invalid irreconcilable killed lost misconfigured missing offline
    orphan orphaned panic problem red refused rejected revoked rolledback stalled stuck terminal timedout
    timeout unable unauthorized unavailable unhealthy unreachable unrecoverable unresolved unschedulable
    unsuccessful unsupported violated violation violations warning
""")
BUSY = _set("""
    awaiting inprogress incomplete init new outdated partial partially pending progress queued requested
    restart stale submitted unknown unready unsynced wait yellow
""")
GOOD = _set("""
    accepted active admitted applied approved attached available bound complete completed compliant configured
    connected created current deployed done enabled established exists finished green healthy idle initialized
    installed issued latest live normal ok online operational passed programmed promoted provided provisioned
    published ready reconciled registered resolved running serving stable started succeed succeeded success
    successful successfully sync synced synchronised synchronized true up updated uptodate valid validated
    verified working
""")
# Work that ends. Other words in -ing may name a lasting duty, such as archiving or replicating.
CHANGES = _set("""
    applying bootstrapping building configuring creating deleting deploying initializing installing issuing
    migrating pending processing progress progressing provisioning reconciling resizing restarting restoring
    rolling scaling starting stopping syncing terminating updating upgrading waiting
""")
PAUSED = _set("halted hibernated hibernating paused stopped suspended")
GONE = _set("deleted destroyed removed terminated")
# True long before an object is of use.
EARLY_STEPS = _set("accepted created initialized scheduled started")
# Condition types that speak for the whole object. Each must hold, even beside Ready.
SUMMARIES = _set("Ready Available Healthy Synced Reconciled Programmed")
ENDINGS = _set("Complete Completed Finished Succeeded Successful")
# A part that is switched off is not a part that is broken.
UNUSED = _set("disabled ignored skipped unmanaged unneeded unused")

_NEGATIONS = _set("no non not out without")
_FINISHED = _set("complete completed done finished succeeded success successful")
# Words that leave a good word speaking for the whole object, as in `Cluster in healthy state`.
_NEUTRAL = _set("""
    all and app application at been cluster deployment fully has health in instance is known phase release
    resource resources server service state status the
""")
# Work after which an object is as it should be, as in `ReconcileSucceeded`.
_WHOLE_WORK = _set("""
    apply backup create creation deploy execution install installation job provision provisioning reconcile
    reconciliation reconciling restore rollout run scaling setup update upgrade
""")
_RUNS = _set("backup benchmark build experiment job migration promotion restore run scan test workflow")
_ABSENCE = _set("detected found has occurred present reported")
_NOT_ACTIVITIES = _set(
    "binding existing listening logging mapping monitoring routing running serving working"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ONLY_WORDS = re.compile(r"[A-Za-z _.,:!-]+")
MAX_READ = 120


def words(name: str) -> tuple[str, ...]:
    """`NotReady`, `not-ready` and `NOT_READY` all give ("not", "ready")."""
    return _split(name[:MAX_READ])


@lru_cache(maxsize=4096)
def _split(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def is_negated(name: str) -> bool:
    return not _NEGATIONS.isdisjoint(words(name))


def is_deliberate(pause: str) -> bool:
    """A process may have stopped by itself, but somebody has to suspend it."""
    return pause.lower() in ("paused", "suspended", "hibernated")


def is_activity(word: str) -> bool:
    return word in BUSY or (word.endswith("ing") and word not in _NOT_ACTIVITIES)


def tone_of(phrase: str) -> Tone | None:
    """What a reason or a condition's type hints at, or None where none of its words is known."""
    said = words(phrase)
    if not said:
        return None
    if not BAD.isdisjoint(said) or "".join(said) in BAD:
        return Tone.GOOD if _denies_a_fault(said) else Tone.BAD
    if is_negated(phrase):
        return Tone.BUSY
    if not PAUSED.isdisjoint(said):
        return Tone.PAUSED
    # In `ScalingComplete` the last word decides; in `WaitingForReady` the first.
    if said[-1] in ("complete", "completed", "done", "finished", "succeeded", "successful", "available"):
        return Tone.BUSY if said[0] in ("waiting", "awaiting", "pending", "partially") else Tone.GOOD
    if any(map(is_activity, said)):
        return Tone.BUSY
    return Tone.GOOD if not GOOD.isdisjoint(said) or "".join(said) in GOOD else None


def _denies_a_fault(said: tuple[str, ...]) -> bool:
    """`NoErrors` and `NoConflictsFound` do. `NotFoundError` and `Not ready: refused` do not."""
    fault = len(said) > 1 and said[1].removesuffix("s") in BAD
    return said[0] in ("no", "not") and fault and _ABSENCE.issuperset(said[2:])


def tone_of_state(phrase: str) -> Tone | None:
    """What a phase says. One word can tell of trouble, but only the whole phrase can tell of health."""
    said, tone = words(phrase), tone_of(phrase)
    if "".join(said) in ("inservice", "insync", "inuse", "steady", "uptodate"):
        return Tone.GOOD
    if "".join(said) in GONE:
        return Tone.BUSY
    if tone is not Tone.GOOD:
        return tone
    if len(phrase) > MAX_READ or not _ONLY_WORDS.fullmatch(phrase):
        return None
    harmless = GOOD | _NEUTRAL | (_WHOLE_WORK if said[-1] in _FINISHED else frozenset())
    return Tone.GOOD if harmless.issuperset(said) or "".join(said) in GOOD else None


def runs_once(kind: str) -> bool:
    """For these kinds `Running` is not the goal, and a failure is the end."""
    said = words(kind)
    return bool(said) and said[-1] in _RUNS and {"cron", "scheduled", "scaled", "session"}.isdisjoint(said)
