"""The message in an app's status: one line for each thing that is the matter. Pure."""

from gitsync.controller.findings import Findings, Verdicts
from gitsync.engine.decision import Wait
from gitsync.model.changes import Change
from gitsync.model.durations import format_duration
from gitsync.model.status import Health, Outcome
from gitsync.state.record import Status

MAX_LINES = 20


def summary(found: Findings, status: Status) -> str:
    decision = found.decision
    # No commit is named, or each unrelated one would rewrite the record.
    waits = decision.because if isinstance(decision, Wait) else ""
    if waits and isinstance(decision, Wait) and not decision.is_of_the_app:
        waits = f"a commit waits: {waits}"
    stuck = {
        key: each for key, each in found.verdicts.items() if found.inventory[key].prune and not each.ready
    }
    differences = [_difference(each) for each in found.pending]
    differing = _at_most([*differences, *(f"{key}: waits to be pruned" for key in found.unpruned)])
    return "\n".join(filter(None, [waits, _unready(found.unready | stuck), _hold(found, status), differing]))


def verdict_on_rollout(found: Findings, status: Status) -> str:
    if found.outcome is not Outcome.FAILED or found.error or found.rollout is None:
        return status.message
    final = {key: each for key, each in found.awaited.items() if each.final}
    late = "" if final else f"not ready after {format_duration(found.rollout.timeout)}\n"
    return f"{late}{_unready(final or found.awaited)}\n{_hold(found, status)}".strip()


def _unready(unready: Verdicts) -> str:
    worst_first = sorted(unready.items(), key=lambda item: (item[1].health is not Health.DEGRADED, item[0]))
    return _at_most([f"{key}: {verdict.message}" for key, verdict in worst_first])


def _hold(found: Findings, status: Status) -> str:
    if status.hold is None:
        return ""
    held = sorted(key for key, each in found.inventory.items() if each.prune and each.prune.state == "held")
    how = (
        f"`gitsync approve {found.situation.app.name}`" if status.daemon else "`gitsync sync --approve-prune`"
    )
    headline = f"prune held: {status.hold.reason}. Revert the commit, or delete these with {how}:"
    return headline + "\n" + _at_most([f"  {key}" for key in held])


def _difference(change: Change) -> str:
    paths = ", ".join(each.path for each in change.fields[:3])
    what = f"differs from Git in {paths}" if paths else "differs from Git"
    return f"{change.object}: {what}" + (f". {change.note}" if change.note else "")


def _at_most(lines: list[str]) -> str:
    rest = [f"... and {len(lines) - MAX_LINES} more"] if len(lines) > MAX_LINES else []
    return "\n".join(lines[:MAX_LINES] + rest)
