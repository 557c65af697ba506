"""Helm's and Argo CD's hooks: when they are due, running each once, and clearing them away."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from gitsync.cluster import writes
from gitsync.cluster.errors import ApiError
from gitsync.model.hooks import Phase
from gitsync.model.objects import ObjectId
from gitsync.state.inventory import Entry, Run
from gitsync.state.key import differs
from gitsync.sync import kinds
from gitsync.sync.annotations import opt_out
from gitsync.sync.apply.write import cleans_itself_up, is_replaced
from gitsync.sync.check.step import Step
from gitsync.sync.desired import Desired, DesiredApp
from gitsync.sync.plan.candidates import Cause
from gitsync.sync.round import Round


def hooks_due(round: Round, desired: DesiredApp, steps: Sequence[Step], drops_objects: bool) -> list[Desired]:
    """Only a real change from Git makes them due, and they stay due until they have all run."""
    ledger, status = round.ledger, round.ledger.status
    hooks = [each for each in desired.objects.values() if each.hook]
    adopted = (step for step in steps if step.live and not _may_predate_an_install(step.desired.id))
    installed = status.installed or (not ledger.stored.inventory and any(adopted))
    due = (
        bool(hooks)
        and not round.options.rollback
        and (
            status.hooks_due
            or any(step.change and step.needs_write and step.cause is Cause.GIT for step in steps)
            or (not round.rebuilt and (drops_objects or any(_has_changed(round, each) for each in hooks)))
        )
    )
    ledger.status = status.but(installed=installed, hooks_due=due)
    for each in hooks if round.options.rollback else ():
        if not is_replaced(each) and each.id in ledger.inventory and _has_changed(round, each):
            round.notice(f"{each.id} is a hook, so it is not rolled back. Revert it in Git")
    return [each for each in hooks if due and phases_of(round, each)]


def _may_predate_an_install(key: ObjectId) -> bool:
    comes_with_namespace = key.type == kinds.SERVICE_ACCOUNT and key.name == "default"
    return comes_with_namespace or key.type in (kinds.NAMESPACE, kinds.CRD)


def _has_changed(round: Round, hook: Desired) -> bool:
    entry = round.ledger.inventory.get(hook.id)
    return entry is None or differs(entry.digest, hook.applied_digest)


def phases_of(round: Round, hook: Desired) -> frozenset[Phase]:
    assert hook.hook
    return hook.hook.phases(installing=not round.ledger.status.installed)


def note_hooks_done(round: Round, desired: DesiredApp) -> None:
    """Those that had no turn are listed too, so that a later change to them is noticed."""
    ledger = round.ledger
    for key, each in desired.objects.items():
        if each.hook:
            entry = ledger.inventory.get(key) or Entry(each.resource.version, each.resource.plural)
            ledger.inventory[key] = entry._replace(digest=each.applied_digest, hook=True, run=None)
            ledger.verdicts.pop(key, None)
    installed = ledger.status.installed or bool(desired.objects)
    ledger.status = ledger.status.but(installed=installed, hooks_due=False)


async def start_of(round: Round, checked: Step, render: str, phase: Phase) -> Step | None:
    """The step that runs the hook; None if it has run, or is running, for this render and phase."""
    desired = replace(checked.desired, run_key=f"{render}/{phase.value}")
    entry, live = round.ledger.inventory.get(desired.id), None
    if round.live.is_served(desired.resource):
        live = await round.live.fetch(desired.resource, desired.id)
    if entry and (run := _run_in(entry, render, phase)):
        unfinished = run.outcome == "started"
        never_arrived = unfinished and not entry.uid and not (live and is_replaced(desired))
        again = round.options.rerun and (run.outcome == "failed" or (unfinished and live is None))
        if not again and (not never_arrived or cleans_itself_up(desired)):
            return None
    return Step(desired, Cause.GIT, entry, live, checked.change, deferred=True)


def _run_in(entry: Entry, render: str, phase: Phase) -> Run | None:
    """A hook of two phases that has reached the later one has passed the earlier."""
    ran_for, _, ran_in = (entry.run.key if entry.run else "").partition("/")
    if entry.run is None or ran_for != render or int(ran_in) < phase:
        return None
    return entry.run if int(ran_in) == phase else entry.run._replace(outcome="succeeded")


def is_past(round: Round, hook: Desired, render: str, phase: Phase) -> bool:
    entry = round.ledger.inventory.get(hook.id)
    run = _run_in(entry, render, phase) if entry else None
    return run is not None and run.outcome == "succeeded"


async def clear_away(round: Round, hooks: Iterable[Desired], phase: Phase, outcome: str) -> None:
    """Deletes the hooks that ended so in this phase, if their policy asks. One that stays does no harm."""
    for desired in hooks:
        assert desired.hook
        entry, live = round.ledger.inventory.get(desired.id), round.live.get(desired.resource, desired.id)
        if not (entry and entry.run and live and round.owns(entry, live)):
            continue
        asked = f"hook{outcome}" in desired.hook.delete_when and desired.id.type not in kinds.PRECIOUS
        ended_so = entry.run.outcome == outcome and entry.run.key.endswith(f"/{phase.value}")
        if asked and ended_so and not opt_out(live.body()):
            with suppress(ApiError):
                await writes.delete(round.api, desired.resource, desired.id, live.uid)
