"""gitsync history."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from gitsync.cli import options
from gitsync.cli.lines import Line, Span, at_most, line, paragraph, show, table, terminal_width
from gitsync.cli.output import result_json, say
from gitsync.cli.signals import run_async
from gitsync.cli.words import DONE, state, totals
from gitsync.model.changes import Action
from gitsync.model.commit import short
from gitsync.model.durations import format_duration, span_between
from gitsync.model.objects import Json
from gitsync.model.status import Outcome

if TYPE_CHECKING:
    from gitsync.state.record import Attempt
    from gitsync.state.stages import Step
    from gitsync.state.views import AppView

_HEADERS = ("REVISION", "OUTCOME", "AGE", "TOOK", "CHANGES", "COMMIT")


def history(
    app: options.AppName,
    stage: options.Stage = "",
    output: options.TextOrJson = "text",
    config: options.StateConfig = None,
    namespace: options.LookIn = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """List an app's recent syncs, or the revisions that its stages have taken. The newest come first."""
    from gitsync.cli.records import Where, open_records
    from gitsync.cli.stage_view import step_lines

    async def read() -> "AppView":
        async with open_records(Where(kubeconfig, context, state_namespace, namespace, config)) as records:
            return records.app(app)

    view, now = run_async(read()), datetime.now(UTC)
    stages = [view.stage(stage)] if stage else view.stages
    steps = [(name, step) for name, step in view.steps() if stage in ("", name)]
    if stages and output == "json":
        result_json([{"stage": name, **_as_json(step)} for name, step in steps])
    elif stages:
        show(step_lines(steps, now, terminal_width()))
    elif output == "json":
        where = [
            ({"target": each.name} if view.progress else {}, each.status.history) for each in view.members
        ]
        result_json([target | _as_json(attempt) for target, attempts in where for attempt in attempts])
    elif not any(each.status.history for each in view.members):
        say(f"{app} has not been synced yet. `gitsync status {app}` says why")
    else:
        for each in view.members:
            heading = [line(Span(each.name, "bold"))] if view.progress else []
            show([*heading, *history_lines(each.status.history, now, terminal_width())])


def history_lines(attempts: "Sequence[Attempt]", now: datetime, width: int | None) -> Iterator[Line]:
    header, *rows = table(_HEADERS, [_row(attempt, now) for attempt in attempts], width)
    yield header
    for attempt, row in zip(attempts, rows, strict=True):
        yield row
        if attempt.by:
            yield line(Span(f"asked for by {attempt.by}", "dim"), indent=2)
        if attempt.deleted:
            approved = f", as {attempt.approved_by} approved" if attempt.approved_by else ""
            more = attempt.written.get(Action.PRUNE, 0) - len(attempt.deleted)
            names = ", ".join(map(str, attempt.deleted)) + (f" and {more} more" if more > 0 else "")
            yield line(Span(f"deleted {names}{approved}", "dim"), indent=2)
        if attempt.outcome in (Outcome.FAILED, Outcome.HELD):
            yield from at_most(
                2, paragraph(attempt.message, state(attempt.outcome).style, indent=2), indent=2
            )


def _row(attempt: "Attempt", now: datetime) -> list[str | Span]:
    commit, outcome = attempt.commit, state(attempt.outcome)
    versions = ", ".join(each for each in (commit.tag, attempt.chart) if each not in commit.subject)
    subject = f"[{versions}] {commit.subject}".strip() if versions else commit.subject
    return [
        short(commit.revision),
        Span(f"{outcome.text} (rollback)", outcome.style) if attempt.rollback else outcome,
        span_between(attempt.started, now),
        format_duration((attempt.finished - attempt.started).total_seconds()) if attempt.finished else "",
        totals(
            {Action.PRUNE: len(attempt.deleted), **attempt.written} if attempt.deleted else attempt.written,
            DONE,
        ),
        f"{subject} ({commit.author})" if commit.author else subject,
    ]


def _as_json(attempt: "Attempt | Step") -> Json:
    fields = attempt.model_dump(mode="json", by_alias=True)
    return {**fields.pop("commit"), **fields}
