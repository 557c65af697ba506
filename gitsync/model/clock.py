"""The time, as stored state and decisions count it."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
