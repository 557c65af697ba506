"""Where the time goes, seen from outside: by the audit log, and by the machine's CPU counters."""

import os
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.bench import report
from benchmarks.tool import TICKS_PER_SECOND


class Reaction(NamedTuple):
    started: float  # by the wall clock
    seconds: float
    requests: list


def report_steps(what, reactions):
    rows = [_steps(*each) for each in reactions]
    medians = (f"{step} {1000 * median(row[step] for row in rows):.0f}" for step in rows[0])
    report(f"  {what}, in ms", ", ".join(medians))


def _steps(started, seconds, requests):
    ours = [each for each in requests if each.verb != "watch" and 0 < each.received - started < seconds]
    on_server = {
        "dry run": [each for each in ours if each.dry_run],
        "record": [each for each in ours if each.resource == "configmaps"],
        "write": [each for each in ours if each.is_app_write],
    }
    steps = {"until the first request": min(each.received for each in ours) - started}
    for step, entries in on_server.items():
        steps[step] = sum(min(each.answered, started + seconds) - each.received for each in entries)
    return steps | {"the rest": seconds - sum(steps.values())}


class CoreClock:
    """Made before a tool starts, it tells who has had the machine's cores since."""

    def __init__(self):
        self.started, self._idle = time.monotonic(), _idle_seconds()

    def report(self, tool):
        cores, idle = os.cpu_count() * (time.monotonic() - self.started), _idle_seconds() - self._idle
        total, children = tool.cpu_seconds(), tool.cpu_seconds_of_ended_children()
        shares = {"itself": total - children, "its programs": children, "all else": cores - idle - total}
        figures = (f"{who} {each:.1f}" for who, each in (shares | {"idle": idle}).items())
        report("  core seconds until healthy", ", ".join(figures))


def _idle_seconds():
    idle, waiting_for_disk = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(waiting_for_disk)) / TICKS_PER_SECOND
