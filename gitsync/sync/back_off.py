"""When to try again after a failure."""

import time


class BackOff:
    def __init__(self, first_seconds: float = 2, max_seconds: float = 300) -> None:
        self._first_seconds, self._max_seconds = first_seconds, max_seconds
        self._pause = self._until = 0.0

    def failed(self) -> float:
        """Returns the pause."""
        self._pause = min(2 * self._pause or self._first_seconds, self._max_seconds)
        self._until = time.monotonic() + self._pause
        return self._pause

    def reset(self) -> None:
        self._pause = self._until = 0.0

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0)
