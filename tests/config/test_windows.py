import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gitsync.config.applying import Window
from gitsync.config.windows import is_open, next_change


def window(schedule, duration="1h", kind="allow", zone="UTC"):
    return Window(schedule=schedule, duration=duration, kind=kind, time_zone=zone)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def open_days(schedule):
    """Of March 2026, which starts on a Sunday."""
    return [day for day in range(1, 15) if is_open([window(schedule)], at(f"2026-03-{day:02}T00:30"))]


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 0 * * 0", [1, 8]),
        ("0 0 * * 7", [1, 8]),
        ("0 0 * * 1", [2, 9]),
        ("0 0 * * FRI-SUN", [1, 6, 7, 8, 13, 14]),
        ("0 0 * * */3", [1, 4, 7, 8, 11, 14]),
        ("0 0 3 * mon", [2, 3, 9]),
        ("0 0 */2 * mon", [9]),
        ("0 0 1 feb-jun/2 *", []),
        ("0 0 31 feb,mar mon", [2, 9]),
    ],
)
def test_days_mean_what_they_mean_to_cron(schedule, days):
    assert open_days(schedule) == days


def test_deny_wins_and_edges_are_exact():
    windows = [window("0 9 * * *", "8h"), window("0 12 * * *", kind="deny")]
    moment, changes = at("2026-03-02T00:00"), []
    for _ in range(5):
        moment = next_change(windows, moment)
        changes.append(
            (moment.hour, is_open(windows, moment), is_open(windows, moment - timedelta.resolution))
        )
    assert changes == [
        (9, True, False),
        (12, False, True),
        (13, True, False),
        (17, False, True),
        (9, True, False),
    ]


def test_what_never_changes():
    now = at("2026-03-02T00:00")
    assert is_open([], now)
    assert next_change([], now) is None
    assert next_change([window("* * * * *", "24h", "deny")], now) is None
    assert next_change([window("0 0 * * *", "24h")], now) is None


@pytest.mark.parametrize("start", ["2026-03-28T22:00", "2026-10-24T22:00", "2026-06-01T22:00"])
def test_it_agrees_with_a_clock_watched_minute_by_minute_across_summer_time(start):
    chance, zone = random.Random(start), ZoneInfo("Europe/Berlin")
    minutes = [at(start) + timedelta(minutes=step) for step in range(-1440, 1800, 10)]
    for hour in (0, 1, 2, 3, 4, 23):
        minute, length = chance.randrange(0, 60, 10), chance.randrange(10, 200, 10)
        windows = [window(f"{minute} {hour} * * *", f"{length}m", zone=zone.key)]
        starts = [time for time in minutes if time.astimezone(zone).timetuple()[3:5] == (hour, minute)]
        if (
            hour == 2 and "-03-" in start
        ):  # That hour is skipped, so the window opens an hour later by the clock.
            starts.append(at(f"2026-03-29T01:{minute:02}"))
        expected = {
            time: any(0 <= (time - s).total_seconds() < length * 60 for s in starts) for time in minutes
        }
        for time in minutes[144:190]:
            assert is_open(windows, time) == expected[time], (windows, time)
            change = next(later for later in minutes if later > time and expected[later] != expected[time])
            assert next_change(windows, time) == change, (windows, time)
