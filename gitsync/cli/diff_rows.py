"""A preview as rows of text, which the terminal and Markdown each dress in their own way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from gitsync.cli.words import PLANNED, totals
from gitsync.model.changes import Action, Change, FieldChange, Preview, shared_start
from gitsync.model.plural import counted
from gitsync.model.redact import redact

FROM_GIT = "Changes from Git"
DRIFT = "Drift: changed in the cluster, not in Git"
CONTEXT_LINES = 2
# Matching is quadratic at worst. A longer changed stretch is shown as replaced whole.
MAX_MATCHED_LINES = 2000

MARKS = {Action.CREATE: "+", Action.UPDATE: "~", Action.RECREATE: "!", Action.PRUNE: "-", Action.HOOK: ">"}


class Row(NamedTuple):
    mark: str  # "+", "-" or " "
    text: str
    is_value: bool = True


def sections(preview: Preview) -> dict[str, list[Change]]:
    """An object that both Git and someone else changed is in both, each time with those fields."""
    found: dict[str, list[Change]] = {FROM_GIT: [], DRIFT: []}
    for change in preview.changes:
        if change.drift:
            found[DRIFT].append(change)
            continue
        drifted = tuple(field for field in change.fields if field.drift)
        found[FROM_GIT].append(replace(change, fields=tuple(f for f in change.fields if not f.drift)))
        if drifted:
            found[DRIFT].append(Change(change.object, Action.UPDATE, drifted, drift=True))
    return {title: changes for title, changes in found.items() if changes}


def verb(change: Change) -> str:
    if change.held:
        return "will hold the prune of"
    if change.drift and change.action in (Action.CREATE, Action.UPDATE):
        return "will restore" if change.action is Action.CREATE else "will revert"
    return "will run hook" if change.action is Action.HOOK else f"will {change.action}"


def warning(change: Change) -> str:
    if change.action is Action.RECREATE:
        return "deletes it first" + (", restarts its pods" if change.restarts_pods else "")
    return "restarts its pods" if change.restarts_pods else ""


def plan_totals(previews: Sequence[Preview]) -> str:
    changes = [change for preview in previews for change in preview.changes]
    held = sum(change.held for change in changes)
    unchanged = sum(preview.unchanged for preview in previews)
    parts = [
        totals(Counter(change.action for change in changes if not change.held), PLANNED),
        f"{counted(held, 'prune')} to hold" if held else "",
        f"{unchanged} unchanged" if unchanged else "",
    ]
    return ", ".join(filter(None, parts))


def detail_rows(change: Change) -> Iterator[Row]:
    for text in redact(change.note).splitlines():
        yield Row(" ", text, is_value=False)
    for field in change.fields:
        author = f" (changed by {field.manager})" if field.manager and (field.drift or change.drift) else ""
        yield Row(" ", redact(field.path + author).replace("\n", " "), is_value=False)
        yield from _value_rows(field)
    if change.more_fields:
        yield Row(" ", f"and {counted(change.more_fields, 'more field')}", is_value=False)


def _value_rows(field: FieldChange) -> Iterator[Row]:
    old, new = ([] if text is None else redact(text).split("\n") for text in (field.old, field.new))
    if all(len(lines) != 1 and not any(lines[-1:]) for lines in (old, new)):
        old, new = old[:-1], new[:-1]  # Each ends in a line break.
    if old == new and len(old) > 1:
        yield Row(" ", "(only masked or unprintable characters differ)")
    elif len(old) > 1 and len(new) > 1:
        yield from _line_diff(old, new)
    else:
        yield from (Row("-", text or '""' if len(old) == 1 else text) for text in old)
        yield from (Row("+", text or '""' if len(new) == 1 else text) for text in new)


def _line_diff(old: list[str], new: list[str]) -> Iterator[Row]:
    skipped = max(shared_start(old, new) - CONTEXT_LINES, 0)
    old, new = old[skipped:], new[skipped:]
    tail = max(shared_start(old[::-1], new[::-1]) - CONTEXT_LINES, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    if max(len(old), len(new)) > MAX_MATCHED_LINES:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    else:
        groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES))
    for group in groups:
        if start := skipped + group[0][1]:
            yield Row(" ", f"... line {start + 1}")
        for tag, old_start, old_end, new_start, new_end in group:
            yield from (Row(" " if tag == "equal" else "-", text) for text in old[old_start:old_end])
            if tag != "equal":
                yield from (Row("+", text) for text in new[new_start:new_end])
