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
    exceeded expired fail failed failing fails failure failures fallback fatal faulted forbidden
    inaccessible incompatible invalid irreconcilable lost misconfigured missing offline orphan orphaned
    problem red refused rejected rolledback stalled stuck terminal timedout timeout unable
    unauthorized unavailable unhealthy unreachable unrecoverable unschedulable unsuccessful unsupported
    warning
""")
BUSY = _set("""
    awaiting inprogress incomplete init new outdated partial partially pending progress queued requested
    restart stale submitted unknown unready unsynced wait yellow
""")
GOOD = _set("""
    accepted active admitted applied approved attached available bound complete completed compliant
    configured connected created current deployed done enabled established exists finished green healthy
    idle initialized installed issued latest live normal ok online operational passed programmed promoted
    provisioned published ready reconciled registered resolved running serving stable started succeed
    succeeded success successful successfully sync synced synchronised synchronized true up updated uptodate
    valid validated verified working
""")
# Work that ends. Other words in -ing may name a lasting duty, such as archiving or replicating.
CHANGES = _set("""
    applying bootstrapping building configuring creating deleting deploying initializing installing issuing
    migrating pending processing progress progressing provisioning reconciling resizing restarting restoring
    rolling scaling starting stopping syncing terminating updating upgrading waiting
""")
PAUSED = _set("hibernated hibernating paused stopped suspended")
# A part that is switched off is not a part that is broken.
UNUSED = _set("disabled ignored skipped unmanaged unneeded unused")

_NEGATIONS = _set("no non not out without")
_NOT_ACTIVITIES = _set(
    "binding existing listening logging mapping monitoring routing running serving working"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
MAX_READ = 120


def words(name: str) -> tuple[str, ...]:
    """`NotReady`, `not-ready` and `NOT_READY` all give ("not", "ready")."""
    return _split(name[:MAX_READ])


@lru_cache(maxsize=4096)
def _split(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def is_negated(name: str) -> bool:
    return not _NEGATIONS.isdisjoint(words(name))


def is_activity(word: str) -> bool:
    return word in BUSY or (word.endswith("ing") and word not in _NOT_ACTIVITIES)


def tone_of(phrase: str) -> Tone | None:
    """What a phase or a reason says, or None where none of its words is known."""
    said = words(phrase)
    if not said:
        return None
    if not BAD.isdisjoint(said) or "".join(said) in BAD:
        return Tone.GOOD if said[0] in ("no", "not") else Tone.BAD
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


def runs_once(kind: str) -> bool:
    """For these kinds `Running` is not the goal, and a failure is the end."""
    said = words(kind)
    endings = ("job", "run", "workflow", "backup", "restore", "experiment", "migration", "build", "promotion")
    return bool(said) and said[-1] in endings and {"cron", "scheduled", "scaled", "session"}.isdisjoint(said)
