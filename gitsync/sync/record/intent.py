"""Before the first write the inventory becomes old plus new, so that a crash leaks nothing."""

from collections.abc import Iterable

from gitsync.cluster.live import LiveObject
from gitsync.model import marks
from gitsync.model.changes import Action
from gitsync.state.inventory import Entry, Origin, Run
from gitsync.sync import kinds
from gitsync.sync.annotations import is_set
from gitsync.sync.check.step import Step
from gitsync.sync.digests import storable
from gitsync.sync.plan.candidates import Cause
from gitsync.sync.prune.claims import origin_of
from gitsync.sync.round import Round
from gitsync.sync.wait.verdicts import NOT_WAITED_FOR


def note_intent(round: Round, steps: Iterable[Step]) -> None:
    for step in steps:
        desired, live = step.desired, step.live
        if live and step.withheld:
            _note_withheld(round, step, live)
            continue
        if live and not step.needs_write:
            note_applied(round, step, live.uid, live.fingerprint, is_new=False)
            continue
        entry = step.entry or Entry(desired.resource.version, desired.resource.plural)
        same_object = live is not None and live.uid == entry.uid and step.action is not Action.RECREATE
        round.ledger.inventory[desired.id] = entry._replace(
            uid=entry.uid if same_object else "",
            # After a crash the object may hold either version, so neither must look like drift.
            digest="" if step.cause is Cause.GIT else entry.digest,
            departure=None,
            origin=_origin(round, step),
        )


def _note_withheld(round: Round, step: Step, live: LiveObject) -> None:
    """Its digests stay, so that it is put right once the policy goes."""
    key, resource = step.desired.id, step.desired.resource
    if round.is_marked(live):
        entry = step.entry or Entry(resource.version, resource.plural)
        round.ledger.inventory[key] = entry._replace(uid=live.uid)
    else:
        round.ledger.inventory.pop(key, None)
        round.ledger.verdicts.pop(key, None)
    step.done = True


def _origin(round: Round, step: Step) -> Origin:
    entry, live = step.entry, step.live
    if live is None or step.action is Action.RECREATE:
        return Origin.MADE
    adopting = round.app.adopt or round.options.adopt
    if entry is None or entry.uid not in ("", live.uid):
        return origin_of(live.body(), adopting)
    return Origin.MADE if adopting else Origin.UNKNOWN if entry.origin is Origin.STRAY else entry.origin


def note_applied(round: Round, step: Step, uid: str, fingerprint: str, *, is_new: bool) -> None:
    desired, run = step.desired, None
    if desired.hook or desired.id.type == kinds.JOB:
        earlier = step.entry.run if step.entry and not is_new and not desired.hook else None
        started = Run(
            desired.run_key, "started", NOT_WAITED_FOR if is_set(desired.body, marks.WAIT, "false") else ""
        )
        run = earlier._replace(key=desired.run_key) if earlier else started
    round.ledger.inventory[desired.id] = Entry(
        desired.resource.version,
        desired.resource.plural,
        uid,
        desired.applied_digest,
        storable(fingerprint, desired.sensitive, round.key),
        hook=desired.hook is not None,
        run=run,
        reload=desired.reload,
        members=step.members,
        origin=_origin(round, step),
    )
    step.done = True


def withdraw_intent(round: Round, steps: Iterable[Step]) -> None:
    """For what a sync that ended early never sent: drift is still repaired to its last version."""
    for step in steps:
        if step.done or step.sent:
            continue
        if step.entry:
            round.ledger.inventory[step.desired.id] = step.entry
        else:
            round.ledger.inventory.pop(step.desired.id, None)
            round.ledger.verdicts.pop(step.desired.id, None)
