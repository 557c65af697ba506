"""The words and colours that commands share, so that one thing is always said one way."""

from collections.abc import Mapping

from gitsync.cli.lines import Span
from gitsync.model.changes import Action
from gitsync.model.plural import counted
from gitsync.model.status import Health, Outcome, SyncStatus

DONE = {
    Action.CREATE: "created",
    Action.UPDATE: "updated",
    Action.RECREATE: "recreated",
    Action.PRUNE: "pruned",
    Action.HOOK: "run",
}
PLANNED = {action: "to run" if action is Action.HOOK else f"to {action}" for action in Action}
ACTION_STYLES = {
    Action.CREATE: "green",
    Action.UPDATE: "yellow",
    Action.RECREATE: "magenta",
    Action.PRUNE: "red",
    Action.HOOK: "cyan",
}
_STATE_STYLES = {
    "green": ("synced", "healthy", "applied"),
    "red": ("failed", "degraded"),
    "dim": ("superseded",),
    "cyan": ("suspended",),
}


def state(value: Health | SyncStatus | Outcome) -> Span:
    styles = (style for style, words in _STATE_STYLES.items() if value.lower() in words)
    return Span(value.value, next(styles, "yellow"))


def totals(counts: Mapping[Action, int], verbs: Mapping[Action, str], unchanged: int = 0) -> str:
    """Such as "1 created, 2 hooks run, 12 unchanged". Zeros are left out."""
    parts = [
        f"{counted(count, 'hook') if action is Action.HOOK else count} {verb}"
        for action, verb in verbs.items()
        if (count := counts.get(action))
    ]
    return ", ".join([*parts, *([f"{unchanged} unchanged"] if unchanged else [])])
