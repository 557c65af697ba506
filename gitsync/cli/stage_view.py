"""A fleet's stages, as `status` and `history` show them."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from gitsync.cli.lines import Line, Span, table
from gitsync.cli.words import state
from gitsync.model.commit import short
from gitsync.model.durations import span_between
from gitsync.state.stages import Step
from gitsync.state.views import StageView


def stage_lines(stages: Sequence[StageView], width: int | None) -> Iterator[Line]:
    rows: list[list[str | Span]] = [
        [
            Span(each.name, "bold"),
            short(each.commit.revision) if each.commit else "",
            state(each.health) if each.targets else "",
            f"{sum(target.ok for target in each.targets)} of {len(each.progress.targets)}",
            each.progress.waiting_for.partition(": ")[0],  # The lines above it give the cause.
        ]
        for each in stages
    ]
    yield from table(("STAGE", "REVISION", "HEALTH", "TARGETS", "WAITS FOR"), rows, width)


def step_lines(steps: Sequence[tuple[str, Step]], now: datetime, width: int | None) -> Iterator[Line]:
    rows: list[list[str | Span]] = [
        [
            short(step.commit.revision),
            name,
            Span(step.how, "" if step.how in ("promoted", "approved") else "yellow"),
            step.by,
            span_between(step.at, now),
            f"{step.commit.subject} ({step.commit.author})" if step.commit.author else step.commit.subject,
        ]
        for name, step in steps
    ]
    yield from table(("REVISION", "STAGE", "HOW", "BY", "AGE", "COMMIT"), rows, width)
