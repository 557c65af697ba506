"""Keeps a sync to production from pruning staging."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from gitsync.model.errors import UsageError
from gitsync.state.record import Record, Target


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
