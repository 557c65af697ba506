"""A pure function of what Git wants, what we applied and what is live. It costs no request."""

from dataclasses import dataclass
from enum import Enum, auto

from gitsync.cluster.live import LiveObject
from gitsync.engine.desired import Desired
from gitsync.engine.digests import storable
from gitsync.state.inventory import Entry
from gitsync.state.key import DigestKey, differs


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


def cause_for(
    desired: Desired, entry: Entry | None, live: LiveObject | None, key: DigestKey | None
) -> Cause | None:
    """None for an object that is as it should be, as far as digests can tell."""
    if entry is None or entry.hook or differs(entry.recipes, desired.recipes):
        return Cause.GIT
    if entry.run and live is None and not differs(entry.run.key, desired.run_key):
        return None  # The Job has run and been cleaned up.
    if not entry.uid or not desired.digest or entry.manifest_digest != desired.digest:
        return Cause.GIT
    if (entry.digest, entry.recipes) != (desired.applied_digest, desired.recipes):
        return Cause.CONTEXT
    if live is None or live.uid != entry.uid:
        return Cause.CLUSTER
    return None if storable(live.fingerprint, desired.sensitive, key) == entry.fingerprint else Cause.CLUSTER
