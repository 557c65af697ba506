"""Previews for a terminal, and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from gitsync.cli.diff_rows import MARKS, detail_rows, plan_totals, sections, verb, warning
from gitsync.cli.lines import BLANK, Line, Span, line, paragraph
from gitsync.cli.words import ACTION_STYLES
from gitsync.model.changes import Change, Preview
from gitsync.model.commit import short
from gitsync.model.objects import Json

_VALUE_STYLES = {"+": "green", "-": "red", " ": "dim"}


def as_lines(previews: Sequence[Preview]) -> Iterator[Line]:
    for preview in previews:
        for title, changes in sections(preview).items():
            yield line(Span(title, "bold"), Span(f" ({preview.app} at {short(preview.revision)})", "dim"))
            for change in changes:
                yield from change_lines(change)
            yield BLANK
        if preview.hold_reason:
            yield from paragraph(f"The prune will wait for approval: {preview.hold_reason}", "yellow")
            yield BLANK
    yield line(Span("Plan: ", "bold"), plan_totals(previews))


def change_lines(change: Change) -> Iterator[Line]:
    caution = warning(change)
    yield line(
        Span(f"{MARKS[change.action]} {verb(change)} ", ACTION_STYLES[change.action]),
        Span(str(change.object), "bold"),
        Span(f" ({caution})" if caution else "", "yellow"),
        Span(f"  {change.where}" if change.where else "", "dim"),
        indent=2,
    )
    yield from detail_lines(change, indent=6)


def detail_lines(change: Change, indent: int) -> Iterator[Line]:
    for row in detail_rows(change):
        if row.is_value:
            yield line(Span(f"{row.mark} {row.text}", _VALUE_STYLES[row.mark]), indent=indent + 2)
        else:
            yield line(row.text, indent=indent)


def as_json(previews: Sequence[Preview], errors: Mapping[str, str]) -> Json:
    return {
        "apps": [
            {
                "name": preview.app,
                "revision": preview.revision,
                "changes": [_change_json(change) for change in preview.changes],
                "unchanged": preview.unchanged,
                "holdReason": preview.hold_reason,
            }
            for preview in previews
        ],
        "errors": [{"name": name, "message": message} for name, message in errors.items()],
    }


def _change_json(change: Change) -> Json:
    return change.object._asdict() | {
        "action": change.action.value,
        "fields": [asdict(field) for field in change.fields],
        "where": change.where,
        "drift": change.drift,
        "restartsPods": change.restarts_pods,
        "held": change.held,
        "note": change.note,
    }
