"""Brings a commit into the cluster: check, record intent, apply, prune."""

from gitsync.cluster.namespaces import create_namespace
from gitsync.model.changes import Action
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.events import SyncStarted
from gitsync.sync.apply.batches import Batches
from gitsync.sync.apply.hooks import note_hooks_done
from gitsync.sync.drift import Drifts
from gitsync.sync.examine import Findings, examine
from gitsync.sync.prepare.revision import Revision
from gitsync.sync.prune.delete import Pruner
from gitsync.sync.record import conclusion
from gitsync.sync.record.intent import note_intent, withdraw_intent
from gitsync.sync.round import Round
from gitsync.sync.wait.verdicts import judge, wanted_objects


async def roll_out(round: Round, revision: Revision, drifts: Drifts, approved_hold: str) -> None:
    ledger, desired = round.ledger, revision.desired
    conclusion.note_start(round)
    for notice in desired.notices:
        round.notice(notice)
    status = ledger.status
    try:
        findings = await examine(round, revision, approved_hold)
    except GitsyncError:
        ledger.discard(status)
        raise

    findings.steps = drifts.to_write(round, findings.steps)
    pruner = Pruner(round, findings.departures.cleared())
    note_intent(round, findings.steps)
    _announce(round, findings)
    try:
        if findings.hooks or any(each.needs_write for each in findings.steps):
            with round.step("apply"):
                await _apply(round, revision, findings, pruner)
    finally:
        withdraw_intent(round, findings.steps)
        drifts.record(round, findings.steps)
    _refuse_unavailable(round, revision)
    note_hooks_done(round, desired)
    conclusion.note_applied(round)

    if pruner.cleared:
        with round.step("prune"):
            await pruner.run(app_is_ready=not await judge(round, wanted_objects(round)))
        left = [key for key, live in pruner.cleared.items() if not live.terminating]
        if left and not round.options.wait and not round.engine.daemon:
            more = f" and {len(left) - 1} more" if left[1:] else ""
            round.notice(f"the prune of {left[0]}{more} is left to a later sync, once the app is ready")


def _announce(round: Round, findings: Findings) -> None:
    rollout = round.rollout
    assert rollout
    rollout.unchanged = findings.unchanged
    if (planned := findings.planned()) and not rollout.announced:
        rollout.announced = True
        round.engine.emit(
            SyncStarted(round.app.name, round.target.repo, rollout.commit, planned, findings.unchanged)
        )


async def _apply(round: Round, revision: Revision, findings: Findings, pruner: Pruner) -> None:
    conclusion.note_writing(round)
    await round.claim()
    if findings.new_namespace:
        await create_namespace(round.api, findings.new_namespace.name)
        round.wrote(findings.new_namespace, Action.CREATE)
    await Batches(round, revision.desired, findings.steps, findings.hooks, pruner).apply()


def _refuse_unavailable(round: Round, revision: Revision) -> None:
    """Those that were applied before are only Unknown. A new one means that the commit is not in whole."""
    unavailable = revision.desired.unavailable
    applied = {(key.type, key.name) for key in round.ledger.inventory} if unavailable else set()
    problems = [
        Problem(f"the API {key.group} does not answer", "Repair its APIService", str(manifest.origin), key)
        for key, manifest in unavailable.items()
        if (key.type, key.name) not in applied
    ]
    if problems:
        raise ManifestError(problems)
