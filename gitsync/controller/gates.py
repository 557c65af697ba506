"""The rules that may say "not yet, because". The first that does has its way. Pure."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from gitsync.config.windows import is_open, next_change
from gitsync.controller.situation import Situation
from gitsync.model.commit import short
from gitsync.render.reads import Kind
from gitsync.render.result import RenderFailed


@dataclass(frozen=True)
class Closed:
    because: str
    hands_off: bool = False  # nothing at all is written, and drift is only reported
    until: datetime | None = None
    refusal: str = ""  # what a command says as it gives up; with none, a command waits
    is_of_the_app: bool = False  # it is told even where the commit changes nothing


def suspension(situation: Situation, now: datetime) -> Closed | None:
    if situation.app.suspend:
        because = "its settings suspend the app"
        return Closed(because, hands_off=True, refusal=f"not synced: {because}")
    if not (suspended := situation.requests.suspension(now)):
        return None
    name = situation.app.name
    refusal = f"app {name} is {suspended.describe()}. `gitsync resume {name}` ends that"
    return Closed("the app is suspended", hands_off=True, until=suspended.until, refusal=refusal)


def trial(situation: Situation, now: datetime) -> Closed | None:
    """Two tools must not write the same objects. What does not render is told all the same."""
    tool, name = situation.family.trial, situation.app.name
    if not tool or (situation.goal.error and not situation.record.inventory):
        return None
    because = f"{tool} still manages it, so gitsync writes nothing"
    refusal = f"{because}. `gitsync diff` shows what it would do. Stop that tool, then sync with --adopt"
    because += f". To take over, stop that tool and run `gitsync adopt {name}`"
    return Closed(
        because, hands_off=True, until=now + timedelta(minutes=1), refusal=refusal, is_of_the_app=True
    )


def declaration(situation: Situation, now: datetime) -> Closed | None:
    """A child changes only as the newest commit declares it, and once its parent has applied that."""
    family, goal, command = situation.family, situation.goal, situation.command
    is_broken = goal.error and not goal.has_rendered  # That is told at once.
    if situation.is_rollback or not (family.unknown or (family.not_in_force and not is_broken)):
        return None
    if not family.unknown:
        return Closed(family.not_in_force)
    if family.is_brief:
        return Closed(family.unknown if goal.is_new else "")
    is_late = command and situation.seconds_so_far > (command.timeout or situation.app.timeout)
    refusal = f"not synced: {family.unknown}" if family.is_hopeless or is_late else ""
    return Closed(family.unknown, refusal=refusal, is_of_the_app=True)


def stage(situation: Situation, now: datetime) -> Closed | None:
    """Holds a target whose stage has stopped at a failure, or has moved on without this process knowing."""
    ours, status = situation.app.member, situation.record.status
    recorded = status.member.placement if status.member else 0
    if ours and 0 < ours.placement < recorded and not status.left_behind:
        because = "its stage has moved on"
    elif ours and ours.is_stopped and recorded < ours.placement and situation.goal.is_new:
        because = "this revision has failed on another target"
    else:
        return None
    return Closed(because, refusal=f"not synced: {because}. See `gitsync status`")


def manual_sync(situation: Situation, now: datetime) -> Closed | None:
    app, goal = situation.app, situation.goal
    is_asked = (
        situation.command
        or (situation.trigger and situation.trigger.render in ("", goal.revision.render))
        or goal.is_pinned
        or goal.revision.render == situation.record.status.render
    )
    if app.sync == "automatic" or is_asked or goal.desired is None:
        return None
    return Closed(
        f"the app syncs only when asked, with `gitsync trigger {app.name}`", hands_off=app.drift != "revert"
    )


def window(situation: Situation, now: datetime) -> Closed | None:
    """A command and a rollback are a person's wish, and pass."""
    windows = situation.app.windows
    if situation.command or situation.is_rollback or is_open(windows, now):
        return None
    opens = next_change(windows, now)
    because = "no sync window is open" + (f" until {opens:%Y-%m-%d %H:%M %Z}" if opens else "")
    return Closed(because, hands_off=True, until=opens)


def pin(situation: Situation, now: datetime) -> Closed | None:
    """A daemon runs the pinned revision. A command would undo the rollback."""
    pinned, name = situation.requests.pin or situation.record.status.pin, situation.app.name
    if not (pinned and situation.command):
        return None
    because = f"app {name} is rolled back to {short(pinned.revision)}"
    return Closed(because, refusal=f"{because}. `gitsync resume {name}` lets it follow Git again")


def dependencies(situation: Situation, now: datetime) -> Closed | None:
    """They hold up the start of a change. What does not render is told at once."""
    goal, rollout = situation.goal, situation.rollout
    has_started = rollout is not None and rollout.revision.render == goal.revision.render
    is_change = (
        situation.command
        or not goal.desired
        or goal.revision.render != situation.record.status.applied_render
    )
    if has_started or not is_change or situation.is_rollback or not goal.has_rendered:
        return None
    for name, is_healthy, has_caught_up in situation.dependencies:
        if not (is_healthy and has_caught_up):
            state = (
                f"has not reached {short(goal.revision.commit.revision)}" if is_healthy else "is not healthy"
            )
            because = f"it depends on app {name}, which {state}"
            return Closed(f"{because} yet", refusal=f"not synced: {because}. Sync that first")
    return None


def missing_values(situation: Situation, now: datetime) -> Closed | None:
    """An operator may be about to make them. A command waits as long as it would for health."""
    error, command = situation.goal.error, situation.command
    if not (isinstance(error, RenderFailed) and (missing := error.reads.of_kind(Kind.AWAITED))):
        return None
    if command and situation.seconds_so_far > (command.timeout or situation.app.timeout):
        return None
    return Closed(f"it needs {', '.join(sorted(missing))}, which does not exist yet")


def running_hook(situation: Situation, now: datetime) -> Closed | None:
    """A migration that is at work finishes before a newer revision starts."""
    if situation.hook_at_work is None or situation.goal.desired is None:
        return None
    hook, since = situation.hook_at_work
    until = since + timedelta(seconds=situation.app.timeout)
    return Closed(f"the hook {hook} is still at work", until=until) if now < until else None


GATES: tuple[Callable[[Situation, datetime], Closed | None], ...] = (
    suspension,
    window,
    trial,
    declaration,
    stage,
    pin,
    manual_sync,
    dependencies,
    missing_values,
    running_hook,
)


def first_closed(situation: Situation, now: datetime) -> Closed | None:
    return next(filter(None, (gate(situation, now) for gate in GATES)), None)
