"""The message in an app's status: one line for each thing that is the matter."""

from collections.abc import Mapping

from gitsync.model.changes import Change
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.sync.round import Round

MAX_LINES = 20


def summary(round: Round, unready: Mapping[ObjectId, Verdict]) -> str:
    ledger = round.ledger
    stuck = {
        key: each
        for key, each in ledger.verdicts.items()
        if ledger.inventory[key].departure and not each.ready
    }
    drifted = _at_most([_drift_line(each) for each in round.pending if each.drift or not round.postponed])
    return "\n".join(
        filter(None, [round.postponed, unready_lines({**unready, **stuck}), hold_lines(round), drifted])
    )


def unready_lines(unready: Mapping[ObjectId, Verdict]) -> str:
    worst_first = sorted(unready.items(), key=lambda item: (item[1].health is not Health.DEGRADED, item[0]))
    return _at_most([f"{key}: {verdict.message}" for key, verdict in worst_first])


def hold_lines(round: Round) -> str:
    ledger = round.ledger
    if ledger.status.hold is None:
        return ""
    held = sorted(
        key for key, each in ledger.inventory.items() if each.departure and each.departure.state == "held"
    )
    how = f"`gitsync approve {round.app.name}`" if ledger.status.daemon else "`gitsync sync --approve-prune`"
    headline = f"prune held: {ledger.status.hold.reason}. Revert the commit, or delete these with {how}:"
    return headline + "\n" + _at_most([f"  {key}" for key in held])


def _drift_line(change: Change) -> str:
    paths = ", ".join(each.path for each in change.fields[:3])
    what = f"differs from Git in {paths}" if paths else "differs from Git"
    return f"{change.object}: {what}" + (f". {change.note}" if change.note else "")


def _at_most(lines: list[str]) -> str:
    rest = [f"... and {len(lines) - MAX_LINES} more"] if len(lines) > MAX_LINES else []
    return "\n".join(lines[:MAX_LINES] + rest)
