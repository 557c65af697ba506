"""Whether an app's windows let it sync now."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from gitsync.config.applying import Window

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RANGE = re.compile(r"(?:\*|(\d+)(?:-(\d+))?)(?:/([1-9]\d*))?")
_INSTANT = timedelta(microseconds=1)
# Every date falls on every weekday within these 28 years.
_CALENDAR_CYCLE = datetime(2000, 1, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)
# Windows may overlap for ever. This many edges cover a day of one-minute windows.
MAX_EDGES = 1500


def is_open(windows: Sequence[Window], now: datetime) -> bool:
    """A deny window wins. With any allow window, the time outside them is closed. `now` has a time zone."""
    now = now.astimezone(UTC)
    if any(_covers(window, now) for window in windows if window.kind == "deny"):
        return False
    allowing = [window for window in windows if window.kind == "allow"]
    return not allowing or any(_covers(window, now) for window in allowing)


def next_change(windows: Sequence[Window], now: datetime) -> datetime | None:
    """When `is_open` next gives the other answer, in UTC; None if no change is in sight."""
    if not windows or any(map(_closes_for_good, windows)):
        return None
    moment, was_open = now.astimezone(UTC), is_open(windows, now)
    for _ in range(MAX_EDGES):
        moment = min(_next_edge(window, moment) for window in windows)
        if is_open(windows, moment) != was_open:
            return moment
    return None


def check_schedule(schedule: str) -> None:
    """Raises ValueError unless this is a cron schedule that comes round."""
    _triggers(schedule, UTC)


def _closes_for_good(window: Window) -> bool:
    return window.kind == "deny" and window.schedule == "* * * * *" and window.duration >= 60


def _covers(window: Window, moment: datetime) -> bool:
    return _start_after(window, moment - timedelta(seconds=window.duration)) <= moment


def _next_edge(window: Window, moment: datetime) -> datetime:
    if not _covers(window, moment):
        return _start_after(window, moment)
    # Cron cannot be asked for its last start, so look back in growing steps and then walk forward.
    back = timedelta(minutes=1)
    while (start := _start_after(window, moment - back)) > moment:
        back *= 2
    while (later := _start_after(window, start)) <= moment:
        start = later
    return start + timedelta(seconds=window.duration)


def _start_after(window: Window, moment: datetime) -> datetime:
    zone = ZoneInfo(window.time_zone)
    start = _fire_time(window.schedule, zone, moment + _INSTANT)
    # A start in the hour that summer time skips comes an hour later. APScheduler forgets it during that hour.
    offset = (moment - timedelta(hours=1)).astimezone(zone).utcoffset() or timedelta()
    if offset < (moment.astimezone(zone).utcoffset() or timedelta()):
        on_the_clock = _fire_time(window.schedule, UTC, moment + offset + _INSTANT)
        if on_the_clock.replace(tzinfo=zone).utcoffset() == offset:
            return min(start, on_the_clock - offset)
    return start


def _fire_time(schedule: str, zone: tzinfo, earliest: datetime) -> datetime:
    local = earliest.astimezone(zone)
    times: list[datetime] = [trigger.get_next_fire_time(None, local) for trigger in _triggers(schedule, zone)]
    return min(time.astimezone(UTC) for time in times)


@lru_cache(maxsize=4096)
def _triggers(schedule: str, zone: tzinfo) -> tuple[Any, ...]:
    from apscheduler.triggers.cron import CronTrigger

    fields = schedule.lower().replace("?", "*").split()
    if len(fields) != 5:
        raise ValueError(f"it has {len(fields)} fields, not five")
    day, weekday = fields[2], fields[4]
    shared = {
        "minute": _listed(_numbers(fields[0], "minute", 0, 59)),
        "hour": _listed(_numbers(fields[1], "hour", 0, 23)),
        "month": _listed(_numbers(fields[3], "month", 1, 12, _MONTHS)),
        "timezone": zone,
    }
    by_date = {"day": _listed(_numbers(day, "day", 1, 31))}
    # APScheduler counts weekdays from Monday.
    weekdays = _numbers(re.sub(r"(?<!sun)-sun", "-7", weekday), "weekday", 0, 7, _WEEKDAYS)
    by_weekday = {"day_of_week": _listed({(number - 1) % 7 for number in weekdays})}
    # Where both are restricted cron takes either, and APScheduler only both.
    either = not day.startswith("*") and not weekday.startswith("*")
    first, last = _CALENDAR_CYCLE
    triggers = tuple(
        CronTrigger(**shared, **days)
        for days in ([by_date, by_weekday] if either else [by_date | by_weekday])
        if CronTrigger(**shared, **days, end_date=last).get_next_fire_time(None, first)
    )
    if not triggers:
        raise ValueError("that date never comes")
    return triggers


def _numbers(field: str, what: str, low: int, high: int, names: Sequence[str] = ()) -> set[int]:
    """What a field selects. APScheduler's own reading drops a step after a name and has no weekday 7."""
    numeric = field
    for number, name in enumerate(names, low):
        numeric = re.sub(rf"\b{name}\b", str(number), numeric)
    numbers: set[int] = set()
    for part in numeric.split(","):
        match = _RANGE.fullmatch(part)
        if match:
            first, last, step = match.groups()
            start = int(first or low)
            end = int(last or (first if first and not step else high))
        if not match or not low <= start <= end <= high:
            raise ValueError(f"the {what} {field!r} is not a number, rising range or list in {low}-{high}")
        numbers.update(range(start, end + 1, int(step or 1)))
    return numbers


def _listed(numbers: set[int]) -> str:
    return ",".join(map(str, sorted(numbers)))
