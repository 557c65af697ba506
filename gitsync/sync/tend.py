"""Between commits: repairs drift, reloads pods, and prunes what had to wait."""

from collections.abc import Mapping, Sequence

from gitsync.cluster.namespaces import create_namespace
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.sync import kinds
from gitsync.sync.apply.stages import Stages
from gitsync.sync.check.dry_run import Check
from gitsync.sync.check.step import Step
from gitsync.sync.desired import Desired
from gitsync.sync.drift import Drifts
from gitsync.sync.plan.candidates import Candidate
from gitsync.sync.plan.planning import plan
from gitsync.sync.plan.random_values import with_live_draws
from gitsync.sync.prepare.revision import Revision
from gitsync.sync.prune.delete import Pruner
from gitsync.sync.prune.departures import Departures
from gitsync.sync.prune.peers import Peers
from gitsync.sync.record.intent import note_intent, withdraw_intent
from gitsync.sync.round import Round
from gitsync.sync.wait.verdicts import judge, wanted_objects


async def repair(round: Round, revisions: Sequence[Revision], drifts: Drifts, hands_off: bool) -> None:
    """Puts objects back to what was last applied, whatever the tip holds."""
    if round.ledger.damaged:
        return  # Entries made now would pass for the whole inventory.
    round.key = next((each.key for each in revisions if each.key), None)
    objects = _last_applied(round, revisions)
    await round.open_live(objects.values())
    objects = await with_live_draws(round, objects)
    candidates = drifts.unsettled(round, (await plan(round, objects)).candidates, hands_off)
    if not candidates:
        return
    check = Check(round, Peers(round), {})
    steps = drifts.to_write(round, await check.run(candidates), hands_off)
    _note_problems(round, drifts, check.problems, candidates)
    note_intent(round, steps)
    try:
        if writing := [each for each in steps if each.needs_write]:
            await round.claim()
            if check.new_namespace:
                await create_namespace(round.api, check.new_namespace.name)
            await Stages(round, Pruner(round, {})).apply(writing)
    except ManifestError as error:
        _note_problems(round, drifts, error.problems, steps)
    finally:
        withdraw_intent(round, steps)
        drifts.record(round, steps)


def _last_applied(round: Round, revisions: Sequence[Revision]) -> Mapping[ObjectId, Desired]:
    """After a sync that failed half way, some objects are at one revision and some at another."""
    status, objects = round.ledger.status, {}
    for desired in (each.desired for each in revisions):
        if desired.digest == status.applied_render:
            return desired.objects
        for key, each in desired.objects.items():
            entry = round.ledger.inventory.get(key)
            if entry and each.digest and entry.digest.partition("+")[0] == each.digest:
                objects[key] = each
    return objects


def _note_problems(
    round: Round, drifts: Drifts, problems: list[Problem], work: Sequence[Candidate | Step]
) -> None:
    by_object = {each.object: each for each in reversed(problems)}
    for each in work:
        if problem := by_object.get(each.desired.id):
            drifts.could_not_write(round, each, problem)


async def prune_the_rest(round: Round, revisions: Sequence[Revision], approved_hold: str) -> None:
    status, inventory = round.ledger.status, round.ledger.inventory
    applied = next((each for each in revisions if each.desired.digest == status.applied_render), None)
    departing = {key: entry.departure for key, entry in inventory.items() if entry.departure}
    if not departing or applied is None or not status.is_applied:
        return
    ready = not await judge(round, wanted_objects(round))
    all_late = all(each.late or key.type in kinds.USED_BY_PODS for key, each in departing.items())
    if not ready and all_late and not (status.hold and status.hold.id == approved_hold):
        return
    departures = Departures(round, Peers(round), applied.commit.revision)
    await departures.judge(applied.desired, approved_hold)
    await Pruner(round, departures.cleared()).run(app_is_ready=ready)
