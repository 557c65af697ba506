"""`gitsync uninstall`: the only way that a whole app is deleted."""

import time
from dataclasses import dataclass, field

from gitsync.config.app import App
from gitsync.config.applying import ClusterRef
from gitsync.model.errors import GitsyncError, ManifestError, StateError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, SyncStatus
from gitsync.state import layout, leases
from gitsync.state.record import Record
from gitsync.sync.desired import DesiredApp
from gitsync.sync.engine import Engine
from gitsync.sync.prune.delete import Pruner
from gitsync.sync.prune.departures import Departures
from gitsync.sync.prune.dependents import Collateral
from gitsync.sync.prune.peers import Peers
from gitsync.sync.record.ledger import Ledger, read_unclaimed
from gitsync.sync.round import Round
from gitsync.sync.setup import SyncOptions

RECHECK_SECONDS = 2
_REVISION = "uninstall"


@dataclass(frozen=True)
class Removal:
    record: Record
    delete: list[ObjectId]
    keep: dict[ObjectId, str]
    keep_objects: bool = False
    collateral: Collateral = field(default_factory=Collateral)


async def plan_removal(engine: Engine, app_name: str, keep_objects: bool) -> Removal:
    record = await _released(engine, app_name)
    if keep_objects:
        return Removal(record, [], {}, keep_objects=True)
    if record.damaged:
        raise StateError(
            f"the inventory of {app_name} cannot be read whole. Sync it once, or add --keep-objects"
        )
    round = await _round(engine, record)
    departures = await _judged(round)
    kept = {key: each.message for key, each in round.ledger.verdicts.items() if key not in departures.live}
    return Removal(
        record, sorted(departures.live), departures.released | kept, collateral=departures.collateral
    )


async def uninstall(engine: Engine, removal: Removal, timeout: float) -> dict[ObjectId, str]:
    """Deletes no more than was listed. Returns what is still there, and why; then the record stays."""
    record = await _released(engine, removal.record.name)
    if not removal.keep_objects:
        round = await _round(engine, record)
        try:
            remaining = await _delete(round, set(removal.delete), time.monotonic() + timeout)
        finally:
            if round.ledger.claimed:
                await round.ledger.release()
        if remaining:
            return remaining
        record = round.ledger.stored
    await engine.store.delete(record)
    return {}


async def _delete(round: Round, listed: set[ObjectId], deadline: float) -> dict[ObjectId, str]:
    ledger = round.ledger
    round.cluster.follow()
    ledger.status = ledger.status.but(
        sync=SyncStatus.OUT_OF_SYNC, health=Health.UNKNOWN, applied_render="", message="being uninstalled"
    )
    while True:
        rings = round.bell.rings
        departures = await _judged(round)
        if unlisted := sorted(departures.live.keys() - listed):
            return dict.fromkeys(unlisted, "it was not in the list that you confirmed")
        pruner = Pruner(round, departures.live, uninstalling=True)
        await round.claim()
        try:
            await pruner.run(app_is_ready=True)
        except ManifestError as error:
            return {each.object: each.cause for each in error.problems if each.object}
        if not pruner.cleared or time.monotonic() >= deadline:
            return {key: ledger.verdicts[key].message for key in (*pruner.cleared, *departures.unknown)}
        await round.bell.wait(rings, RECHECK_SECONDS)


async def _released(engine: Engine, name: str) -> Record:
    record = await read_unclaimed(engine, name, patience=0, fresh=True)
    if record.status.daemon and not record.status.left_behind:
        now = engine.api.server_time()
        processes = await engine.leases.of_sort(layout.PROCESS)
        if any(leases.is_daemon(each) and not leases.is_overdue(each, now) for each in processes):
            raise GitsyncError(
                f"a daemon still has {name}, and would bring it back. Take it out of the configuration first"
            )
    return record


async def _round(engine: Engine, record: Record) -> Round:
    target = record.status.target
    app = App(
        name=record.name,
        repo="-",
        namespace=target.namespace or None,
        cluster=ClusterRef(**target.cluster_ref) if target.cluster_ref else None,
        prune_after_ready=False,
    )
    destination = await engine.destination(app)
    if destination.target.cluster != target.cluster:
        raise GitsyncError(f"{record.name} runs on {target.cluster}, which its kubeconfig no longer leads to")
    await destination.cluster.discovery.refresh(max_age=60)
    return Round(engine, app, destination, Ledger(engine, record), SyncOptions())


async def _judged(round: Round) -> Departures:
    await round.open_live()
    round.ledger.verdicts.clear()
    departures = Departures(round, Peers(round), _REVISION, uninstalling=True)
    await departures.judge(DesiredApp({}, ""))
    return departures
