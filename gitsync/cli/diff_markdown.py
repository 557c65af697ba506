"""Previews as one comment for a pull request. Text from Git or the cluster appears only as code."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from gitsync.cli.diff_rows import MARKS, detail_rows, plan_totals, sections, verb, warning
from gitsync.cli.lines import cropped
from gitsync.model.changes import Action, Change, Preview
from gitsync.model.commit import short
from gitsync.model.plural import counted
from gitsync.model.redact import redact

# Bitbucket's limit of 32,768 is the smallest among the hosts.
MAX_BYTES = 32_000
MAX_ROWS_PER_BLOCK = 40
MAX_ROW_LENGTH = 200
# Lets a pipeline find its earlier comment. Unlike an HTML comment, every host hides it.
MARKER = "[//]: # (gitsync-preview)"
_SHORTENED = "_Shortened to fit a comment. `gitsync diff` shows everything._"
_CLOSING_BYTES = 400  # kept free for the lines that say what was left out


class _Comment:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.shortened = False
        self._room = MAX_BYTES - _CLOSING_BYTES

    def add(self, items: Iterable[str], share: float, noun: str) -> None:
        """As many of the items as fit in that share of the room that is left."""
        floor, waiting = self._room * (1 - share), iter(items)
        for item in waiting:
            size = len(item.encode(errors="replace")) + 1
            if self._room - size < floor:
                self.parts.append(f"\n... and {counted(1 + sum(1 for _ in waiting), f'more {noun}')}")
                self.shortened = True
                return
            self.parts.append(item)
            self._room -= size


def as_markdown(previews: Sequence[Preview], errors: Mapping[str, str]) -> str:
    """Errors, totals and dangers get their room first; details take what is left."""
    changed = [preview for preview in previews if preview.changes]
    comment = _Comment()
    comment.add([f"{MARKER}\n\n### gitsync preview\n\n{_headline(previews, errors)}"], 1, "line")
    comment.add(_errors(errors), 0.3, "error")
    if len(previews) + len(errors) > 1:
        comment.add(
            _headed("\n| App | Revision | Plan |\n|---|---|---|", map(_table_row, changed)), 0.2, "app"
        )
    comment.add(_headed("\n#### Look twice\n", _dangers(changed, len(previews) > 1)), 0.5, "warning")
    comment.add(_details(changed), 1, "block")
    return "\n".join(comment.parts) + (f"\n\n{_SHORTENED}" if comment.shortened else "")


def _headline(previews: Sequence[Preview], errors: Mapping[str, str]) -> str:
    failed = f"**{counted(len(errors), 'app')} could not be previewed.** " if errors else ""
    if not previews:
        return failed.strip() or "There are no apps."
    first = previews[0]
    subject = f"{_code(first.app)} at {_code(short(first.revision))}"
    if len(previews) > 1:
        subject = counted(len(previews), "app")
    plan = plan_totals(previews) if any(preview.changes for preview in previews) else "no differences"
    return f"{failed}{subject}: {plan}."


def _headed(heading: str, items: Iterable[str]) -> Iterator[str]:
    return (item if number else f"{heading}\n{item}" for number, item in enumerate(items))


def _errors(errors: Mapping[str, str]) -> Iterator[str]:
    for app, message in errors.items():
        yield f"\n#### Error in {_code(app)}\n{_block('text', iter(redact(message).splitlines()), 400, 15)}"


def _table_row(preview: Preview) -> str:
    return f"| {_code(preview.app)} | {_code(short(preview.revision))} | {plan_totals([preview])} |"


def _dangers(previews: Sequence[Preview], name_apps: bool) -> Iterator[str]:
    found = []
    for preview in previews:
        place = f" in {_code(preview.app)}" if name_apps else ""
        if preview.hold_reason:
            found.append((0, f"- **Approval needed**{place}: {_code(preview.hold_reason)}"))
        for change in preview.changes:
            if danger := _danger(change):
                found.append((danger[0], f"- **{danger[1]}** {_code(str(change.object))}{place}"))
    return (text for _, text in sorted(found, key=lambda item: item[0]))


def _danger(change: Change) -> tuple[int, str] | None:
    """Its rank, the gravest first, and its label."""
    if change.action is Action.PRUNE:
        return (3, "Once approved, will delete") if change.held else (1, "Will delete")
    if change.action is Action.RECREATE:
        return 2, "Will delete and recreate"
    if change.action is Action.HOOK:
        return 5, "Will run hook"
    return (4, "Will restart the pods of") if change.restarts_pods else None


def _details(previews: Sequence[Preview]) -> Iterator[str]:
    for preview in previews:
        for title, changes in sections(preview).items():
            heading = f"\n#### {title}" + (f" ({_code(preview.app)})" if len(previews) > 1 else "")
            blocks = (_block("diff", rows, MAX_ROW_LENGTH, MAX_ROWS_PER_BLOCK) for rows in _grouped(changes))
            yield from _headed(heading, blocks)


def _grouped(changes: Sequence[Change]) -> Iterator[Iterator[str]]:
    """The rows of each block: one for each change with details, then shared ones for the one-liners."""
    yield from (_rows(change) for change in changes if change.fields or change.note)
    bare = [change for change in changes if not (change.fields or change.note)]
    for start in range(0, len(bare), MAX_ROWS_PER_BLOCK):
        yield chain.from_iterable(map(_rows, bare[start : start + MAX_ROWS_PER_BLOCK]))


def _rows(change: Change) -> Iterator[str]:
    caution = f" ({text})" if (text := warning(change)) else ""
    yield redact(f"{MARKS[change.action]} {verb(change)} {change.object}{caution}  {change.where}".rstrip())
    for row in detail_rows(change):
        yield f"{row.mark}{' ' * (5 if row.is_value else 3)}{row.text}"


def _block(language: str, rows: Iterator[str], max_length: int, max_rows: int) -> str:
    shown = [cropped(row.replace("\n", " "), max_length) for row in islice(rows, max_rows)]
    if rest := sum(1 for _ in rows):
        shown.append(f"  ... and {counted(rest, 'more line')}")
    text = "\n".join(shown)
    fence = _fence(text, 3)
    return f"\n{fence}{language}\n{text}\n{fence}"


def _code(text: str) -> str:
    text = cropped(" ".join(redact(text).split()), 400)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _fence(text: str, least: int) -> str:
    """Longer than any run of backticks in the text, so that the text cannot end it."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
