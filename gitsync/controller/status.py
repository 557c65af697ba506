"""The only source of an app's status. Pure."""

from dataclasses import replace

from gitsync.config.windows import is_open
from gitsync.controller import wording
from gitsync.controller.decide import is_recorded
from gitsync.controller.findings import Findings
from gitsync.controller.history import attempt_of, superseded, with_attempt
from gitsync.engine.decision import Deploy, Fail, Repair, Wait
from gitsync.engine.releases import with_releases
from gitsync.model.changes import Change
from gitsync.model.errors import ManifestError
from gitsync.model.status import Health, Outcome, SyncStatus, overall
from gitsync.state.encoding import fit_change
from gitsync.state.record import Drift, Membership, Record, Status


def next_record(found: Findings) -> Record:
    record, searched = found.situation.record, found.plan.found.searched is not None
    return replace(
        record,
        status=next_status(found),
        inventory=found.inventory,
        verdicts=found.verdicts if found.result else record.verdicts,
        damaged=record.damaged and not searched,
        restored=record.restored and not searched,
    )


def next_status(found: Findings) -> Status:
    """Before the first write, when `found` has no result yet, it is the status to show during the writes."""
    before = found.situation.record.status
    status = _with_releases(_with_revision(before, found), found)
    status = _with_family(_with_progress(status, found), found)
    if found.result is None and not isinstance(found.decision, Deploy):
        member = found.situation.app.member
        return status.but(
            member=status.member or (member and Membership(stage=member.stage, cluster=member.cluster))
        )
    status = _with_failure(status, found)
    has_failed = bool(found.error) or (before.sync is SyncStatus.FAILED and not found.starts_afresh)
    status = status.but(sync=SyncStatus.FAILED if has_failed else _sync(status, found))
    status = _with_waits(status.but(pending=found.pending, drift=_drift(status, found)), found)
    sync, health = status.sync, _health(status, found)
    since = before.since if before.since and (sync, health) == (before.sync, before.health) else found.now
    status = status.but(health=health, since=since)
    if sync is not SyncStatus.FAILED:
        status = status.but(message=wording.summary(found, status) if found.result else "applying")
    if status.is_applied and health is Health.HEALTHY and found.is_settled and not found.is_withheld:
        status = status.but(
            healthy_revision=status.commit and status.commit.revision, healthy_render=status.render
        )
    status = _with_history(status.but(member=_membership(status, found)), found)
    return _with_alerts_owed(_with_deletions(status, found), found) if found.result else status


def left_behind(status: Status, app: str = "") -> Status:
    """For an app that has left the configuration or, with `app`, for what it has left on another cluster."""
    return status.but(
        left_behind=True, retry_at=None, app=app or status.app, lineage=None if app else status.lineage
    )


def moved(status: Status, there: Status) -> Status:
    """For an app on a new target. `there` is what it had left behind there, if anything."""
    keeps = (
        "member",
        "lineage",
        "daemon",
        "configured_in",
        "history",
        "settings",
        "failing",
        "handled_trigger",
    )
    return there.but(left_behind=False, app="", **{name: getattr(status, name) for name in keeps})


def being_uninstalled(status: Status) -> Status:
    return status.but(
        sync=SyncStatus.OUT_OF_SYNC, health=Health.UNKNOWN, applied_render="", message="being uninstalled"
    )


def _with_revision(status: Status, found: Findings) -> Status:
    situation, decision = found.situation, found.decision
    is_daemon = situation.command is None
    if is_daemon:
        status = status.but(pin=situation.goal.automatic_pin)
    if not isinstance(decision, Deploy | Fail):
        return status if situation.record.stored else status.but(target=situation.target, daemon=is_daemon)
    has_daemon = is_daemon or (status.daemon and not status.left_behind)
    rollout = decision.rollout
    # An `--adopt` that fails before any write must leave the old target guarded.
    has_not_moved = rollout.options.adopt and found.error and found.inventory and not found.done.is_touched
    status = status.but(
        target=status.target if has_not_moved else situation.target,
        daemon=has_daemon,
        left_behind=False,
        configured_in=situation.configured_in if is_daemon or not has_daemon else status.configured_in,
        handled_trigger=rollout.trigger or status.handled_trigger,
    )
    revision = rollout.revision
    return status.but(commit=revision.commit, render=revision.render) if revision.commit.revision else status


def _with_releases(status: Status, found: Findings) -> Status:
    """A rollback renders an earlier release again, and makes none."""
    decision = found.decision
    desired = decision.desired if isinstance(decision, Deploy | Repair) else None
    if desired is None or found.situation.goal.is_pinned or found.plan.error:
        return status
    is_news = desired.releases or isinstance(decision, Deploy)
    return status.but(releases=with_releases(status.releases, desired.releases)) if is_news else status


def _with_progress(status: Status, found: Findings) -> Status:
    plan, result, rollout = found.plan, found.done, found.rollout
    let_go = (plan.found.inventory[key].uid for key in plan.prune.released)
    released = dict.fromkeys(
        filter(None, (*result.released, *let_go, *plan.found.released, *status.released))
    )
    status = status.but(hold=plan.prune.hold, released=tuple(released))
    if not (rollout and isinstance(found.decision, Deploy | Fail)):
        return status
    status = status.but(notices=rollout.notices, installed=plan.installed, hooks_due=plan.hooks_due)
    if result.is_applied:
        revision = rollout.revision
        status = status.but(applied_revision=revision.commit.revision, applied_render=revision.render)
        installed = status.installed or bool(rollout.desired and rollout.desired.objects)
        return status.but(applied_settings=revision.settings, installed=installed, hooks_due=False)
    # From the first write on, the cluster holds a mix of two renders, and so has no applied one.
    is_mixed = result.is_touched if found.result else plan.writes_git
    return status.but(applied_render="") if is_mixed or plan.found.rebuilt else status


def _with_family(status: Status, found: Findings) -> Status:
    family, decision, earlier = found.situation.family, found.decision, status.lineage
    lineage = family.lineage
    if lineage and isinstance(decision, Wait) and (family.unknown or family.not_in_force):
        lineage = lineage.but(digest=earlier.digest if earlier else "")
    children = status.children if family.children is None else family.children
    status = status.but(lineage=lineage, children=children, trial=family.trial)
    # Also while a wave waits, as it may be waiting for what a child installs.
    is_in_force = isinstance(decision, Deploy) and found.result and not (found.error or found.plan.waiting)
    return (
        status.but(declarations=decision.desired.declarations)
        if is_in_force and isinstance(decision, Deploy)
        else status
    )


def _with_waits(status: Status, found: Findings) -> Status:
    decision, result, app = found.decision, found.done, found.situation.app
    if isinstance(decision, Deploy):
        unwritten = (each.desired.id for each in found.plan.steps if each.needs_write)
        status = status.but(queued=() if result.is_applied else tuple(sorted({*unwritten} - result.done)))
    if found.situation.command:
        return status.but(waiting=None)
    # A window, where the suspensions are known from the requests and the settings.
    is_shut = (
        isinstance(decision, Wait)
        and decision.hands_off
        and not (app.suspend or found.situation.requests.suspension(found.now))
    )
    closed = ("a sync window" if not is_open(app.windows, found.now) else "a person") if is_shut else ""
    return status.but(waiting=found.waiting, is_suspended=app.suspend, closed=closed)


def _drift(status: Status, found: Findings) -> tuple[Drift, ...]:
    """Drift that was reported, and has changed or been reverted since, stays one entry."""
    new = new_drift(found)
    objects = {each.change.object for each in new} & {
        each.object for each in found.situation.record.status.pending
    }
    first_seen = {
        each.change.object: each
        for each in status.drift[::-1]
        if not each.reverted and each.change.object in objects
    }
    renewed = (
        each.but(seen=first_seen[key].seen)
        if each.reverted and (key := each.change.object) in first_seen
        else each
        for each in new
    )
    return (*renewed, *(each for each in status.drift if first_seen.get(each.change.object) is not each))


def _with_deletions(status: Status, found: Findings) -> Status:
    situation, pruned = found.situation, found.done.pruned
    hold, approval = situation.record.status.hold, situation.requests.approve
    is_approved = hold and approval and approval.hold == hold.id and status.hold != hold
    if not (status.history and (pruned or is_approved)):
        return status
    last = status.history[0]
    by = (approval.by or "someone") if approval and is_approved else last.approved_by
    return status.but(
        history=(last.but(deleted=(*last.deleted, *pruned), approved_by=by), *status.history[1:])
    )


def _membership(status: Status, found: Findings) -> Membership | None:
    situation, before = found.situation, found.situation.record.status
    if (member := situation.app.member) is None:
        return None
    goal, last = situation.goal, before.member or Membership()
    has_arrived = found.starts_afresh or (
        is_recorded(goal.error, status)
        if goal.error
        else goal.desired and goal.desired.digest == status.render
    )
    is_synced = status.is_applied and status.sync is SyncStatus.SYNCED
    is_healthy = is_synced and status.health is Health.HEALTHY and not status.pin
    is_unbroken = before.applied_render == status.applied_render and not before.left_behind
    return Membership(
        stage=member.stage,
        cluster=member.cluster,
        placement=max(member.placement, last.placement)
        if has_arrived and not goal.is_pinned
        else last.placement,
        healthy_since=((is_unbroken and last.healthy_since) or found.now) if is_healthy else None,
    )


def _with_failure(status: Status, found: Findings) -> Status:
    error, starts = found.error, found.starts_afresh
    if error is None:
        return status.but(causes=(), contested=(), retry_at=None) if starts else status
    if status.sync is SyncStatus.FAILED and not starts:
        return status
    problems = error.problems if isinstance(error, ManifestError) else ()
    causes = {each.object: each.cause for each in reversed(problems) if each.object}
    # What fails before any write is retried too, but a new commit is its likely cure.
    is_announced = found.situation.command is None and found.done.error and not found.plan.error
    return status.but(
        message=str(error),
        causes=tuple(sorted(causes.items())),
        contested=tuple(sorted(found.plan.contested)),
        retry_at=found.retry.at if is_announced else None,
    )


def _sync(status: Status, found: Findings) -> SyncStatus:
    if not (found.result and status.render and status.render == status.applied_render):
        return SyncStatus.OUT_OF_SYNC
    if status.hold:
        return SyncStatus.HELD
    waits = (isinstance(found.decision, Wait) and found.decision.because) or found.plan.prune.awaits
    differs = found.pending or found.unpruned
    return SyncStatus.SYNCED if found.is_settled and not (differs or waits) else SyncStatus.OUT_OF_SYNC


def _health(status: Status, found: Findings) -> Health:
    if found.result is None:
        return Health.PROGRESSING
    is_damaged = found.situation.record.damaged and found.plan.found.searched is None
    if is_damaged or not (status.applied_revision or found.inventory or found.unready):
        return Health.UNKNOWN
    health = overall(found.unready.values())
    if status.applied_render:
        return health
    if status.sync is SyncStatus.FAILED:
        return Health.DEGRADED
    return Health.PROGRESSING if health is Health.HEALTHY else health


def _with_history(status: Status, found: Findings) -> Status:
    rollout, history, revision = found.rollout, status.history, found.situation.goal.revision
    if rollout:
        outcome = found.outcome
        message = (
            wording.verdict_on_rollout(found, status) if outcome in (Outcome.FAILED, Outcome.HELD) else ""
        )
        attempt = attempt_of(
            rollout, outcome, found.now, message, outcome is Outcome.FAILED and found.is_inconclusive
        )
        history = with_attempt(history, rollout, attempt, found.now)
    elif (given_up := found.situation.rollout) and history and history[0].started == given_up.started:
        history = superseded(history, found.now)
    # An attempt that was recorded without its settings gets them, so that it can be rolled back to.
    is_at_goal = status.is_applied and status.render == revision.render and revision.settings
    lacks_settings = history and not history[0].settings
    if is_at_goal and lacks_settings and history[0].is_of(status.applied_revision or "", status.render):
        history = (history[0].but(render=status.render, settings=revision.settings), *history[1:])
        status = status.but(applied_settings=revision.settings)
    known = {
        each.settings: each.encrypted_settings for each in (revision, rollout and rollout.revision) if each
    }
    used = (*(each.settings for each in history), status.applied_settings)
    settings = {name: text for name in used if (text := status.settings.get(name) or known.get(name))}
    return status.but(history=history, settings=settings)


def _with_alerts_owed(status: Status, found: Findings) -> Status:
    """`alerts.py` sends one for each change of these fields."""
    is_under_way = found.rollout is not None and found.outcome is Outcome.RUNNING
    is_under_way &= not (found.rollout and found.rollout.is_alarming)
    has_failed = status.sync is SyncStatus.FAILED or (found.rollout and found.outcome is Outcome.FAILED)
    has_succeeded = not status.history or status.history[0].outcome not in (Outcome.FAILED, Outcome.RUNNING)
    failing = status.failing
    if has_failed or (status.health is Health.DEGRADED and not is_under_way):
        failing = True
    elif status.is_applied and status.health is Health.HEALTHY and has_succeeded:
        failing = False
    suspension = None if found.situation.command else found.situation.requests.suspension(found.now)
    since = suspension.since if suspension else status.alerted_suspension
    return status.but(
        failing=failing,
        alerted_suspension=since,
        alerted_hold=status.hold.id if status.hold else status.alerted_hold,
    )


def new_drift(found: Findings) -> list[Drift]:
    pending = found.situation.record.status.pending
    known = {(each.object, each.fields) for each in pending}
    # A rival that keeps writing new values is one piece of news.
    yielded = {each.object for each in pending if each.note and each.drift}

    def is_news(change: Change) -> bool:
        return (change.object, fit_change(change).fields) not in known and not (
            change.note and change.object in yielded
        )

    reverted = [Drift(change=each, seen=found.now, reverted=True) for each in found.done.reverted]
    left = (each for each in found.pending if each.drift and found.result and is_news(each))
    return [*reverted, *(Drift(change=each, seen=found.now, reverted=False) for each in left)]
