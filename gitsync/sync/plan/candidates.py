"""A pure function of what Git wants, what we applied and what is live. It costs no request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from gitsync.cluster.live import LiveObject
from gitsync.model.objects import ObjectId
from gitsync.state.inventory import Entry, Inventory
from gitsync.state.key import DigestKey, differs
from gitsync.sync.desired import Desired
from gitsync.sync.digests import storable


class Cause(Enum):
    GIT = auto()  # the manifest is new or changed
    CONTEXT = auto()  # an ignore rule, an autoscaler, or configuration that its pods reload
    CLUSTER = auto()  # the object was edited or deleted
    RERUN = auto()  # someone asked for a failed Job to run again


@dataclass(frozen=True, slots=True)
class Candidate:
    """An object that may need a write. Only a dry run can tell."""

    desired: Desired
    entry: Entry | None
    live: LiveObject | None
    cause: Cause

    @property
    def holds_secrets(self) -> bool:
        """Also where only the version applied before held decrypted values."""
        return self.desired.sensitive or bool(
            self.entry and self.entry.uid and _is_secret(self.entry.fingerprint)
        )


def _is_secret(fingerprint: str) -> bool:
    """A secret's is sealed with the key, or left out by a caller who has none."""
    return ":" in fingerprint or not fingerprint


@dataclass
class Plan:
    candidates: list[Candidate] = field(default_factory=list)
    unchanged: list[ObjectId] = field(default_factory=list)


def make_plan(
    objects: Iterable[Desired],
    inventory: Inventory,
    live_of: Callable[[Desired], LiveObject | None],
    edited_by_hand: Callable[[Desired, LiveObject], bool],
    key: DigestKey | None,
    rerun: bool = False,
) -> Plan:
    plan = Plan()
    for desired in objects:
        if desired.hook:
            continue
        entry, live = inventory.get(desired.id), live_of(desired)
        cause = _cause(desired, entry, live, key, rerun)
        if cause is None and live and live.managers and edited_by_hand(desired, live):
            cause = Cause.CLUSTER
        if cause:
            plan.candidates.append(Candidate(desired, entry, live, cause))
        else:
            plan.unchanged.append(desired.id)
    return plan


def _cause(
    desired: Desired, entry: Entry | None, live: LiveObject | None, key: DigestKey | None, rerun: bool
) -> Cause | None:
    if entry is None or entry.hook:
        return Cause.GIT
    if entry.run and not differs(entry.run.key, desired.run_key):
        if rerun and (entry.run.outcome == "failed" or (entry.run.outcome == "started" and live is None)):
            return Cause.RERUN
        if live is None:
            return None  # The Job has run and been cleaned up.
    if not entry.uid or not desired.digest or entry.digest.partition("+")[0] != desired.digest:
        return Cause.GIT
    if entry.digest != desired.applied_digest:
        return Cause.CONTEXT
    if live is None or live.uid != entry.uid:
        return Cause.CLUSTER
    return None if storable(live.fingerprint, desired.sensitive, key) == entry.fingerprint else Cause.CLUSTER
