"""Before the first write the inventory becomes old plus new, so that a crash leaks nothing."""

from collections.abc import Iterable

from gitsync.model.changes import Action
from gitsync.state.inventory import Entry, Run
from gitsync.sync import kinds
from gitsync.sync.check.step import Step
from gitsync.sync.digests import storable
from gitsync.sync.plan.candidates import Cause
from gitsync.sync.round import Round


def note_intent(round: Round, steps: Iterable[Step]) -> None:
    for step in steps:
        desired, live = step.desired, step.live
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
        )


def note_applied(round: Round, step: Step, uid: str, fingerprint: str, *, is_new: bool) -> None:
    desired, run = step.desired, None
    if desired.hook or desired.id.type == kinds.JOB:
        earlier = step.entry.run if step.entry and not is_new and not desired.hook else None
        run = earlier._replace(key=desired.run_key) if earlier else Run(desired.run_key, "started")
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
