"""What a reconcile is to do. Each decision also repairs drift and judges health."""

from dataclasses import dataclass
from datetime import datetime

from gitsync.engine.desired import DesiredApp
from gitsync.engine.rollout import Rollout
from gitsync.model.errors import GitsyncError
from gitsync.model.status import Outcome


@dataclass(frozen=True)
class Consent:
    """To a prune that would be held."""

    hold: str = ""  # the id of the hold that someone approved
    by_flag: bool = False  # `--approve-prune`: the hold that stands or, with none, all that this sync drops


@dataclass(frozen=True)
class Deploy:
    """Take a revision as far through its hooks and waves as it can go now."""

    rollout: Rollout
    desired: DesiredApp
    consent: Consent = Consent()


@dataclass(frozen=True)
class Repair:
    """Keep to what was applied. With `desired`, that is the wanted revision, so its prune goes on."""

    rollout: Rollout | None  # applied, and waiting for health
    desired: DesiredApp | None = None
    consent: Consent = Consent()


@dataclass(frozen=True)
class Wait:
    """Not yet, because. With `hands_off`, drift is only reported."""

    rollout: Rollout | None
    because: str
    hands_off: bool = False
    until: datetime | None = None
    is_of_the_app: bool = False  # it holds whatever the commit


@dataclass(frozen=True)
class Fail:
    """The revision cannot be fetched, rendered or prepared."""

    rollout: Rollout
    error: GitsyncError


@dataclass(frozen=True)
class Stop:
    """In place of a decision: a command gives up, and records nothing."""

    outcome: Outcome
    message: str


Decision = Deploy | Repair | Wait | Fail
