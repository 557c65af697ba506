"""Which alerts say the same thing about different apps."""

from collections.abc import Hashable, Iterable

from gitsync.model.events import Alert, AlertKind


def cause_of(alert: Alert) -> Hashable:
    if alert.kind in (AlertKind.HEALTHY, AlertKind.RECOVERED):
        return alert.kind, alert.repo
    if alert.kind is AlertKind.DRIFT:
        # Each one is somebody's edit at some time, and never waits for another.
        return alert.app, alert.at, alert.message, alert.changes
    return alert.kind, alert.repo, alert.message, alert.changes, alert.causes


def group(alerts: Iterable[Alert]) -> list[list[Alert]]:
    """By cause, keeping each app's alerts in their order: its last word must be its present state."""
    groups: list[list[Alert]] = []
    place_of_cause: dict[Hashable, int] = {}
    place_of_app: dict[str, int] = {}
    for alert in alerts:
        cause = cause_of(alert)
        place = place_of_cause.get(cause, -1)
        if place <= place_of_app.get(alert.app, -1):
            place = place_of_cause[cause] = len(groups)
            groups.append([])
        groups[place].append(alert)
        place_of_app[alert.app] = place
    return groups
