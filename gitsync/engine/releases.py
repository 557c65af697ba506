"""Counts a chart's releases as Helm would: one more for each change of its inputs. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from gitsync.engine.desired import DesiredApp
from gitsync.model.release import EVERY_LOOKUP, Release
from gitsync.state.encoding import MAX_HISTORY
from gitsync.state.key import differs
from gitsync.state.record import Record, Status


def release_for(wanted: Release, status: Status, *, is_tip: bool, has_changed: bool) -> Release | None:
    """None for the first release of that chart in this app. Only the tip makes a new one of old inputs.

    An app whose releases were never counted was rendered as an install that found nothing. It stays one
    until it `has_changed`.
    """
    if status.releases is None and status.installed:
        return (
            replace(wanted, number=2, missed=None)
            if has_changed
            else replace(wanted, number=1, missed=(EVERY_LOOKUP,))
        )
    known = [each for each in status.releases or () if each.chart == wanted.chart]
    for each in known[:1] if is_tip else known:
        if each.files == wanted.files and not differs(each.values, wanted.values):
            return replace(wanted, number=each.number, missed=each.missed)
    if not known:
        return None
    return replace(wanted, number=known[0].number + status.installed, missed=None)


def with_releases(recorded: Sequence[Release] | None, new: Sequence[Release]) -> tuple[Release, ...]:
    """Earlier ones stay for rollbacks. Those of a chart that has left the app go."""
    numbers = {each.chart: each.number for each in new}
    earlier = [each for each in recorded or () if each.number < numbers.get(each.chart, 0)]
    return (*sorted(new, key=lambda each: each.chart), *earlier[:MAX_HISTORY])


def as_recorded(desired: DesiredApp, record: Record) -> DesiredApp:
    """A revision that was recorded before its recipes were keeps its digest, so that it is no new one."""
    plain, status = desired.digest.partition(".")[0], record.status
    if plain == desired.digest or plain not in (status.render, status.pin and status.pin.failed_render):
        return desired
    entries = ((each, record.inventory.get(key)) for key, each in desired.objects.items())
    is_same = not any(entry and differs(entry.recipes, each.recipes) for each, entry in entries)
    return replace(desired, digest=plain) if is_same else desired
