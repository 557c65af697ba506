"""A range never leads below the version that runs, whatever a registry or a Git host lists. Pure."""

from gitsync.config.app import App
from gitsync.model import versions
from gitsync.model.commit import Commit
from gitsync.model.errors import SourceError
from gitsync.model.status import Outcome
from gitsync.state.record import Attempt, Status


def chart_of(app: App) -> str:
    """As history has it."""
    return f"{app.helm.chart} {app.helm.version}" if app.helm.chart else ""


def chart_downgrade(app: App, exact: App, status: Status) -> SourceError | None:
    running, helm = _running(status), app.helm
    name, _, version = running.chart.partition(" ") if running else ("", "", "")
    if exact is app or name != helm.chart:
        return None
    return refusal(
        f"the chart {name}", version, exact.helm.version or "", helm.version or "", helm.tag_filter
    )


def tag_downgrade(app: App, source: str, offered: Commit, status: Status) -> SourceError | None:
    running = _running(status)
    commit = status.commit if status.is_applied else running and running.commit
    if not (app.semver and commit) or status.target.source != source:
        return None
    return refusal(status.target.repo, commit.tag, offered.tag, app.semver, app.tag_filter)


def _running(status: Status) -> Attempt | None:
    """A version that failed before any write may be withdrawn."""
    return next((each for each in status.history if each.written or each.outcome is not Outcome.FAILED), None)


def refusal(what: str, running: str, offered: str, wanted: str, pattern: str | None) -> SourceError | None:
    if not (versions.allows(wanted, running, pattern) and versions.is_older(offered, running)):
        return None
    return SourceError(
        f"{what} no longer lists {running}, which is running, and its newest match {offered} is older. "
        f"Publish {running} again or a newer version; to go back, add `!={running}` to the range."
    )
