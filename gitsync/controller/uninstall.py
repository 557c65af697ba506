"""`gitsync uninstall`: the only way that a whole app is deleted."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.controller.status import being_uninstalled
from gitsync.engine.context import Context
from gitsync.engine.decision import Consent
from gitsync.engine.desired import DesiredApp
from gitsync.engine.journal import Journal
from gitsync.engine.ownership import Ownership
from gitsync.engine.plan.rebuild import Found
from gitsync.engine.prune.candidates import UNINSTALL, Prune, plan_prune
from gitsync.engine.prune.delete import Pruner
from gitsync.engine.prune.holds import doubt_about
from gitsync.engine.runtime import Runtime
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError, ManifestError, StateError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health
from gitsync.state import layout, leases
from gitsync.state.record import Record

RECHECK_SECONDS = 2
CLAIM_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Removal:
    record: Record
    delete: list[ObjectId]
    keep: dict[ObjectId, str]
    keep_objects: bool = False
    risks: dict[ObjectId, str] = field(default_factory=dict)  # what would hold the same deletion in a sync


async def plan_removal(runtime: Runtime, app_name: str, keep_objects: bool) -> Removal:
    record = await _released(runtime, app_name)
    if keep_objects:
        return Removal(record, [], {}, keep_objects=True)
    if record.damaged:
        raise StateError(
            f"the inventory of {app_name} cannot be read whole. Sync it once, or add --keep-objects"
        )
    prune = await _judged(runtime, await _context(runtime, record), record)
    kept = {key: each.message for key, each in prune.verdicts.items() if key not in prune.live}
    risks = {
        key: "; ".join(
            filter(None, [prune.collateral.describe(key), doubt_about(key, prune.inventory[key], live)])
        )
        for key, live in prune.live.items()
    }
    return Removal(record, sorted(prune.live), {**prune.released, **kept}, risks=risks)


async def uninstall(runtime: Runtime, removal: Removal, timeout: float) -> dict[ObjectId, str]:
    """Deletes no more than was listed. Returns what is still there, and why; then the record stays."""
    record, deadline = await _released(runtime, removal.record.name), time.monotonic() + timeout
    changed, is_done = asyncio.Event(), removal.keep_objects
    runtime.subscriptions.wake = lambda _: changed.set()
    while not is_done:
        changed.clear()
        record, remaining, is_done = await _delete(runtime, record, set(removal.delete))
        if remaining and (is_done or time.monotonic() >= deadline):
            return remaining
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if is_done else RECHECK_SECONDS):
                await changed.wait()
    await runtime.store.delete(record)
    return {}


async def _delete(
    runtime: Runtime, record: Record, listed: set[ObjectId]
) -> tuple[Record, dict[ObjectId, str], bool]:
    """The record afterwards, what is still there, and whether waiting is of no more use."""
    ctx = await _context(runtime, record)
    ctx.cluster.follow()
    prune = await _judged(runtime, ctx, record)
    if unlisted := sorted(prune.live.keys() - listed):
        return record, dict.fromkeys(unlisted, "it was not in the list that you confirmed"), True
    opening = replace(record, status=being_uninstalled(record.status))
    async with Journal(runtime, record, prune.inventory, lambda: opening) as journal:
        pruner = Pruner(ctx, journal, prune, uninstalling=True)
        await journal.claim()
        try:
            await pruner.run(True, None, now())
            unknown = (key for key, each in pruner.verdicts.items() if each.health is Health.UNKNOWN)
            remaining, is_done = (
                {key: pruner.verdicts[key].message for key in (*pruner.cleared, *unknown)},
                not pruner.cleared,
            )
        except ManifestError as error:
            remaining, is_done = {each.object: each.cause for each in error.problems if each.object}, True
        await journal.close(replace(opening, inventory=journal.inventory, verdicts=pruner.verdicts))
    return journal.stored, remaining, is_done


async def _released(runtime: Runtime, name: str) -> Record:
    deadline = time.monotonic() + 2 * runtime.lease.seconds
    while await runtime.is_claimed(record := await runtime.store.read(name, fresh=True)):
        if time.monotonic() > deadline:
            lease = record.claim.holder.partition("/")[0]
            raise StateError(
                f"another gitsync is still syncing {name} (Lease {lease}). Try again when it ends"
            )
        await asyncio.sleep(CLAIM_POLL_SECONDS)
    has_left_git = record.status.lineage and record.status.lineage.is_gone
    if record.status.daemon and not (record.status.left_behind or has_left_git):
        moment = runtime.api.server_time()
        processes = await runtime.leases.of_sort(layout.PROCESS)
        if any(leases.is_daemon(each) and not leases.is_overdue(each, moment) for each in processes):
            raise GitsyncError(
                f"a daemon still has {name}, and would bring it back. Take it out of the configuration first"
            )
    return record


async def _context(runtime: Runtime, record: Record) -> Context:
    target = record.status.target
    app = App(
        name=record.status.app or record.name,
        repo="-",
        namespace=target.namespace or None,
        cluster=ClusterRef(**target.cluster_ref) if target.cluster_ref else None,
        prune_after_ready=False,
    )
    destination = await runtime.destination(app)
    if destination.target.cluster != target.cluster:
        raise GitsyncError(f"{record.name} runs on {target.cluster}, which its kubeconfig no longer leads to")
    await destination.cluster.discovery.refresh(max_age=60)
    return runtime.context(app, destination, None, lambda _: None)


async def _judged(runtime: Runtime, ctx: Context, record: Record) -> Prune:
    await ctx.observe(record.inventory)
    found, nothing = Found(record.inventory), DesiredApp({}, "")
    return await plan_prune(ctx, Ownership(runtime), record, found, nothing, UNINSTALL, Consent(), now())
