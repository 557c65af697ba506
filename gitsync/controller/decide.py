"""What a reconcile is to do. Pure."""

from collections import Counter
from datetime import datetime, timedelta

from gitsync.controller.gates import first_closed
from gitsync.controller.history import continued_by
from gitsync.controller.situation import Situation
from gitsync.engine.decision import Consent, Decision, Deploy, Fail, Repair, Stop, Wait
from gitsync.engine.rollout import Rollout
from gitsync.engine.setup import SyncOptions
from gitsync.model.commit import short
from gitsync.model.errors import GitsyncError
from gitsync.model.status import Outcome, SyncStatus
from gitsync.state.encoding import clip_message
from gitsync.state.record import Status

SUPERSEDED = "a newer sync of this app took over. See `gitsync status`"


def decide(situation: Situation, now: datetime) -> Decision | Stop:
    goal, status, command = situation.goal, situation.record.status, situation.command
    if command and command.preview and goal.desired:
        return Deploy(start_rollout(situation, now), goal.desired)
    # Another process may have recorded a revision of its own since ours began.
    own_rollout = (
        situation.rollout
        if situation.rollout and situation.rollout.revision.render == status.render
        else None
    )
    if situation.overtaken or (command and situation.rollout and not own_rollout):
        return Stop(Outcome.SUPERSEDED, situation.overtaken or SUPERSEDED)
    applied_rollout = own_rollout if own_rollout and own_rollout.applied_at else None
    approval = situation.requests.approve
    consent = Consent(
        approval.hold if approval else "", bool(command and command.approve_prune and not applied_rollout)
    )

    if closed := first_closed(situation, now):
        if command and closed.refusal:
            return Stop(Outcome.FAILED, closed.refusal)
        is_waiting = goal.revision.commit.revision and not (
            goal.desired and goal.desired.digest == status.applied_render
        )
        because = closed.because if is_waiting or closed.is_of_the_app else ""
        return Wait(applied_rollout, because, closed.hands_off, closed.until, closed.is_of_the_app)
    return _once_open(situation, own_rollout, consent, now)


def _once_open(
    situation: Situation, own_rollout: Rollout | None, consent: Consent, now: datetime
) -> Decision:
    """With every gate open."""
    goal, status, command = situation.goal, situation.record.status, situation.command
    if goal.error:
        is_news = command or situation.trigger or not is_recorded(goal.error, status)
        return Fail(start_rollout(situation, now), goal.error) if is_news else Wait(None, "")
    if goal.desired is None:
        if own_rollout and own_rollout.desired and not own_rollout.applied_at:
            return Deploy(own_rollout, own_rollout.desired, consent)
        return Wait(
            own_rollout if own_rollout and own_rollout.applied_at else None,
            f"{short(goal.revision.commit.revision)} is being rendered" if goal.is_new else "",
        )
    if own_rollout and not situation.trigger and (rollout := own_rollout.at(goal.revision, goal.desired)):
        return (
            Repair(rollout, goal.desired, consent)
            if rollout.applied_at
            else Deploy(rollout, goal.desired, consent)
        )
    if command or situation.trigger or _is_behind(situation, now):
        return Deploy(start_rollout(situation, now), goal.desired, consent)
    return Repair(None, goal.desired, consent) if status.is_applied else Wait(None, "")


def is_recorded(error: GitsyncError, status: Status) -> bool:
    return (
        status.sync is SyncStatus.FAILED
        and status.message == clip_message(str(error))
        and not status.left_behind
    )


def _is_behind(situation: Situation, now: datetime) -> bool:
    record, retry = situation.record, situation.retry
    status = record.status
    if status.render != situation.goal.revision.render or status.target != situation.target:
        return True
    # A range's tag is recorded even if it changes nothing, as the app must never go below it.
    has_new_tag = (
        situation.app.semver and status.commit and status.commit.tag != situation.goal.revision.commit.tag
    )
    if status.left_behind or not status.daemon or has_new_tag:
        return True
    if status.sync is SyncStatus.FAILED:
        return retry.about != situation.subject or retry.at is None or now >= retry.at
    is_abandoned = bool(status.history) and status.history[0].outcome is Outcome.RUNNING
    return is_abandoned or record.damaged or not status.is_applied


def start_rollout(situation: Situation, now: datetime) -> Rollout:
    app, goal, status, trigger = situation.app, situation.goal, situation.record.status, situation.trigger
    options = situation.command or SyncOptions(
        app.wait,
        rerun=bool(trigger and trigger.rerun),
        regenerate=bool(trigger and trigger.regenerate),
        rollback=situation.is_rollback,
    )
    earlier = continued_by(status.history, goal.revision, options.rollback)
    return Rollout(
        goal.revision,
        goal.desired,
        options,
        options.timeout or app.timeout,
        started=earlier.started if earlier else now - timedelta(seconds=sum(goal.seconds)),
        resumed=now,
        trigger=trigger.id if trigger else "",
        by=asked.by if (asked := (goal.is_pinned and situation.requests.pin) or trigger) else "",
        is_retry=earlier is not None or goal.revision.render == status.render != "",
        reruns={key: each for key, each in situation.record.inventory.items() if each.run}
        if options.rerun
        else {},
        written_earlier=Counter(earlier.written if earlier else ()),
        steps=dict(zip(("fetch", "render"), goal.seconds, strict=True)) if goal.desired else {},
    )
