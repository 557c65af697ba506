"""Plan and check: everything that a commit would do, found without a write."""

from collections import Counter
from dataclasses import dataclass, replace

from gitsync.model.changes import Action, Change
from gitsync.model.errors import ManifestError
from gitsync.model.objects import ObjectId
from gitsync.sync import kinds
from gitsync.sync.annotations import has_argo_option
from gitsync.sync.apply.hooks import hooks_due
from gitsync.sync.check.dry_run import Check
from gitsync.sync.check.report import report
from gitsync.sync.check.step import Step
from gitsync.sync.plan.planning import plan
from gitsync.sync.plan.random_values import with_live_draws
from gitsync.sync.plan.rebuild import complete_inventory
from gitsync.sync.prepare.revision import Revision
from gitsync.sync.prune.departures import Departures
from gitsync.sync.prune.peers import Peers
from gitsync.sync.round import Round


@dataclass
class Findings:
    steps: list[Step]
    hooks: list[Step]
    departures: Departures
    new_namespace: ObjectId | None
    unchanged: int

    def changes(self) -> list[Change]:
        changes = (
            [Change(self.new_namespace, Action.CREATE, note="createNamespace")] if self.new_namespace else []
        )
        changes += (each.change for each in (*self.steps, *self.hooks) if each.change)
        return changes + self.departures.changes()

    def planned(self) -> Counter[Action]:
        return Counter(each.action for each in self.changes() if not each.held)


async def examine(round: Round, revision: Revision, approved_hold: str = "") -> Findings:
    """Raises ManifestError with everything that is wrong. Only the ledger's draft changes."""
    desired, round.key = revision.desired, revision.key
    peers = Peers(round)
    departures = Departures(round, peers, revision.commit.revision)
    with round.step("plan"):
        await round.open_live(desired.objects.values())
        await complete_inventory(round, desired)
        if desired.emptiness and not round.ledger.inventory:  # With one, this is a prune like any other.
            if not round.ledger.status.applied_revision:
                raise ManifestError([desired.emptiness])
            round.notice(desired.emptiness.cause)
        await departures.judge(desired, approved_hold)
        desired = replace(desired, objects=await with_live_draws(round, desired.objects))
        found = await plan(round, desired.objects)
    with round.step("check"):
        check = Check(round, peers, departures.live)
        steps = await check.run(found.candidates)
        hooks = await check.run_hooks(hooks_due(round, desired, steps, departures.is_news))
    if check.problems:
        raise report(check.problems)

    # A new workload may be the replacement of one that departs, which then serves until it is ready.
    replaces = any(each.desired.id.type in kinds.WORKLOADS and each.entry is None for each in steps)
    replaces |= any(has_argo_option(live.body(), "PruneLast=true") for live in departures.live.values())
    if replaces if round.app.prune_after_ready is None else round.app.prune_after_ready:
        departures.make_late()
    unchanged = len(found.unchanged) + sum(each.change is None for each in steps)
    return Findings(steps, hooks, departures, check.new_namespace, unchanged)
