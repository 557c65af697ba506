"""One thing that a status says about health."""

from dataclasses import dataclass
from enum import IntEnum

from gitsync.health.vocabulary import Tone


class Weight(IntEnum):
    """Only the heaviest signals that an object has are heard."""

    HINT = 1  # a detail deep in the status, or a word we do not know
    PART = 2  # about one part of the object
    WHOLE = 3  # about all of it


@dataclass(frozen=True, slots=True)
class Signal:
    tone: Tone
    weight: Weight
    message: str
    final: bool = False
