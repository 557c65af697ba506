"""Where an app's objects go. Keeps a sync to production from pruning staging."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath

from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.controller import status
from gitsync.controller.alerts import left_behind_alert
from gitsync.engine.digests import digest
from gitsync.engine.journal import Journal
from gitsync.engine.runtime import Destination, Runtime
from gitsync.engine.setup import SyncOptions
from gitsync.model.clock import now
from gitsync.model.errors import GitsyncError, UsageError
from gitsync.model.events import Notice
from gitsync.state import layout
from gitsync.state.client import Conflict
from gitsync.state.record import Record, Target

OBJECTS_SAMPLED = 5


async def resolve_target(
    runtime: Runtime, app: App, record: Record, command: SyncOptions | None
) -> tuple[Record, Destination]:
    """A new cluster is an install: the app's record there is empty, or what it left there earlier."""
    try:
        destination = await runtime.destination(app)
        if destination.cluster.silence:
            raise destination.cluster.silence
        lineage = record.status.lineage
        is_moved_by_git = app.declared and lineage and lineage.root == app.declared.root
        if command and not (command.adopt or command.preview or is_moved_by_git):
            verify_target(record, destination.target, configured=bool(runtime.configured_in))
        has_moved = await _has_moved(record, destination)
    except GitsyncError as error:
        if command or not app.cluster:
            raise
        return record, runtime.unusable_destination(app, record.status.target, error)
    if not has_moved:
        return record, destination
    there = await runtime.store.read(_name_on(app.name, destination.target.cluster))
    moved = replace(there, name=app.name, claim=record.claim, stored=record.stored)
    moved = replace(moved, status=status.moved(record.status, there.status).but(target=destination.target))
    if command and command.preview:
        return moved, destination
    old_cluster = record.status.target.cluster
    here = await runtime.store.read(name := _name_on(app.name, old_cluster))
    await _write(
        runtime, here, replace(record, name=name, status=status.left_behind(record.status, app.name))
    )
    moved = await _write(runtime, record, moved)
    if there.stored:
        await runtime.store.delete(there)
    stay = f"its objects on {old_cluster or 'this one'} stay there, left behind as {name}"
    runtime.emit(Notice(app.name, f"it has moved to another cluster; {stay}"))
    return moved, destination


async def mark_left_behind(runtime: Runtime, is_mine: Callable[[str], bool] = lambda _: True) -> None:
    """For apps that have left the configuration. Their objects stay; only `uninstall` deletes them.

    The record of a child that has left Git goes once it has no objects.
    """
    for record in (records := await runtime.store.read_all()):
        if (
            record.is_spent
            and is_mine(record.name)
            and not (runtime.daemon and record.name in runtime.registry.apps)
        ):
            with suppress(Conflict):
                await runtime.store.delete(record)
            continue
        due = not record.status.left_behind and is_mine(record.name) and runtime.has_left(record)
        # A command's copy of the configuration may be older than the daemon's.
        if due and (runtime.daemon or not record.status.daemon) and not await runtime.is_claimed(record):
            with suppress(Conflict):  # The other write brings a daemon back here.
                await _write(runtime, record, replace(record, status=status.left_behind(record.status)))
                if (
                    record.name not in runtime.registry.fleets.by_name
                ):  # Else its targets are about to take over.
                    runtime.emit(left_behind_alert(record, now()))
    if runtime.daemon or any(each.status.member for each in records):
        with suppress(Conflict):
            await _forget_former_fleets(runtime, await runtime.store.read_all(), is_mine)


async def _forget_former_fleets(
    runtime: Runtime, records: Sequence[Record], is_mine: Callable[[str], bool]
) -> None:
    """A fleet that has left leaves its targets behind. A record goes once targets have all its objects."""
    by_fleet: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_fleet[fleet_of(record.name)].append(record)
    for body in await runtime.store.client.of_sort(layout.STAGES):
        name = layout.sort_of(body["metadata"]["name"])[1]
        targets = [each for each in by_fleet[name] if each.status.member and not each.status.left_behind]
        if not is_mine(name):
            continue
        if not (targets or name in runtime.registry.fleets.by_name) and (runtime.daemon or by_fleet[name]):
            await runtime.store.client.delete(body["metadata"]["name"])
        for record in (each for each in by_fleet[name] if each.status.left_behind and not each.damaged):
            if _is_taken_over(record, targets):
                await runtime.store.delete(record, keep_requests=record.name == name)


def _is_taken_over(record: Record, targets: Sequence[Record]) -> bool:
    beside = (each for each in targets if each.status.target.cluster == record.status.target.cluster)
    taken: Mapping[object, object] = {key: it.uid for each in beside for key, it in each.inventory.items()}
    return all(
        each.hook or (each.uid and taken.get(key) == each.uid) for key, each in record.inventory.items()
    )


async def _has_moved(record: Record, destination: Destination) -> bool:
    """One cluster may have several addresses. No two have an object with the same UID."""
    if not record.inventory or record.status.target.cluster in (destination.target.cluster, "unknown"):
        return False
    discovery = destination.cluster.discovery
    await discovery.refresh(max_age=60)
    lasting = ((key, each) for key, each in record.inventory.items() if each.uid and not each.run)
    for key, entry in islice(lasting, OBJECTS_SAMPLED):
        resource = discovery.find(key.group, key.kind)
        body = resource and await destination.api.find(resource.path_of(key))
        if body and body["metadata"]["uid"] == entry.uid:
            return False
    return True


def _name_on(app: str, cluster: str) -> str:
    """Only a fleet's targets have a dot in their names, and none ends like this."""
    return f"{app[:56].rstrip('-.')}.{digest([app, cluster])[:6]}"


async def _write(runtime: Runtime, stored: Record, record: Record) -> Record:
    journal = Journal(runtime, stored, stored.inventory, lambda: record)
    await journal.close(record)
    return journal.stored


def verify_target(record: Record, target: Target, *, configured: bool) -> None:
    recorded = record.status.target.but(values=()) if configured else record.status.target
    if not (record.inventory or record.damaged) or not recorded.source:
        return
    differences = [f"its {what} is {old}, not {new}" for what, old, new in _differences(recorded, target)]
    if differences:
        raise UsageError(
            f"app {record.name} already exists, and {' and '.join(differences)}. Syncing could prune its "
            "objects. Choose another name with --name, or move the app with --adopt"
        )


def _differences(old: Target, new: Target) -> Iterator[tuple[str, str, str]]:
    # One directory can be split into a source and a path in several ways.
    same_directory = old.source.startswith("/") and _directory(old) == _directory(new)
    if old.source != new.source and not same_directory:
        yield "source", old.repo, new.repo
    if old.path != new.path and not same_directory:
        yield "path", old.path, new.path
    if old.namespace != new.namespace:
        yield "namespace", old.namespace, new.namespace
    if old.cluster != new.cluster:
        yield "cluster", old.cluster or "this one", new.cluster or "this one"
    if not set(old.values) <= set(new.values):
        yield "--values", ", ".join(old.values), ", ".join(new.values) or "none"


def _directory(target: Target) -> PurePosixPath:
    return PurePosixPath(target.source, target.path)
