"""When to try again after a failure."""

import time

FIRST_SECONDS, MAX_SECONDS = 2, 300


class BackOff:
    def __init__(self, max_seconds: float = MAX_SECONDS) -> None:
        self._max_seconds = max_seconds
        self._pause = self._until = 0.0

    def failed(self) -> float:
        """Returns the pause."""
        self._pause = min(2 * self._pause or FIRST_SECONDS, self._max_seconds)
        self._until = time.monotonic() + self._pause
        return self._pause

    def reset(self) -> None:
        self._pause = self._until = 0.0

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0)
