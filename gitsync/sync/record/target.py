"""Keeps a sync to production from pruning staging."""

from gitsync.model.errors import UsageError
from gitsync.state.record import Record, Target


def verify_target(record: Record, target: Target) -> None:
    recorded = record.status.target
    if not (record.inventory or record.damaged) or not recorded.source:
        return
    shown = {"source": "repo", "path": "path", "namespace": "namespace", "cluster": "cluster"}
    differences = [
        f"its {name} is {getattr(recorded, field) or 'this one'}, not {getattr(target, field) or 'this one'}"
        for name, field in shown.items()
        if getattr(recorded, name) != getattr(target, name)
    ]
    if differences:
        raise UsageError(
            f"app {record.name} already exists, and {' and '.join(differences)}. Syncing could prune its "
            "objects. Choose another name with --name, or move the app with --adopt"
        )
