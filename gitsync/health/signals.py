"""One thing that a status says about health."""

from dataclasses import dataclass
from enum import IntEnum

from gitsync.health.vocabulary import Tone
from gitsync.model import marks

HOW_TO_SETTLE = f"To say when it is ready, set the annotation {marks.READY_WHEN} or the app's healthChecks"


class Weight(IntEnum):
    """Only the heaviest signals that an object has are heard."""

    HINT = 1  # a detail deep in the status
    PART = 2  # about one part of the object
    WHOLE = 3  # about all of it


@dataclass(frozen=True, slots=True)
class Signal:
    tone: Tone
    weight: Weight
    message: str
    final: bool = False
    # Nothing is known to be wrong; there is only no sign that all is well.
    unsure: bool = False


def no_evidence(message: str, weight: Weight) -> Signal:
    return Signal(Tone.BUSY, weight, f"{message}. {HOW_TO_SETTLE}", unsure=True)
