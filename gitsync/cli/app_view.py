"""One app in depth: its source, rollout, objects, held prune and drift."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from gitsync.cli.advice import conditions, is_failing, is_held, next_step, with_ages
from gitsync.cli.diff_view import change_lines, detail_lines
from gitsync.cli.lines import BLANK, Line, Span, at_most, line, paragraph
from gitsync.cli.words import DONE, span_between, state, totals
from gitsync.model.changes import Action
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.objects import ObjectId
from gitsync.model.plural import counted
from gitsync.model.status import Health, Verdict
from gitsync.state.overview import AppView
from gitsync.state.record import Attempt, Drift

MAX_HEALTHY_OBJECTS = 40
MAX_DRIFT = 5
MAX_DETAIL_LINES = 30
_WORST_FIRST = (Health.DEGRADED, Health.PROGRESSING, Health.UNKNOWN, Health.SUSPENDED, Health.HEALTHY)


def app_lines(view: AppView, now: datetime) -> Iterator[Line]:
    status = view.status
    age = f" for {span_between(status.since, now)}" if status.since else ""
    yield line(Span(view.name, "bold"), ": ", state(status.sync), ", ", state(status.health), age)
    # A hold's objects and its next step follow below.
    message = f"prune held: {status.hold.reason}" if status.hold and is_held(view) else status.message
    yield from paragraph(with_ages(message, now), "red" if is_failing(view) else "", indent=2)
    yield from (line(Span(text, "cyan"), indent=2) for text in conditions(view))
    if step := next_step(view, now):
        yield line(Span("Next: ", "bold"), step, indent=2)
    yield BLANK
    yield from (line(Span(f"{label:11}", "dim"), text) for label, text in _facts(view, now) if text)

    departing, held = view.departing(), set(view.record.held())
    objects = {key: verdict for key, verdict in view.objects().items() if key not in departing}
    ready = sum(verdict.ready for verdict in objects.values())
    leaving = {key: with_ages(reason, now) for key, reason in departing.items() if key not in held}
    pending = [each for change in status.pending if not change.held for each in change_lines(change)]
    yield from _section("Prune held for approval", [line(str(key), indent=2) for key in sorted(held)])
    yield from _section(f"Objects: {ready} of {len(objects)} ready", _object_lines(objects, now))
    yield from _section(
        "Dropped from Git, still in the cluster",
        [line(str(key), f": {reason}" if reason else "", indent=2) for key, reason in leaving.items()],
    )
    yield from _section("Not yet applied", at_most(MAX_DETAIL_LINES, pending, indent=2))
    yield from _section("Drift", [each for drift in status.drift[:MAX_DRIFT] for each in _drift(drift, now)])
    yield from _section("Notes", [line(notice, indent=2) for notice in status.notices])


def _section(title: str, lines: Sequence[Line]) -> list[Line]:
    return [BLANK, line(Span(title, "bold")), *lines] if lines else []


def _facts(view: AppView, now: datetime) -> Iterator[tuple[str, str]]:
    status, target = view.status, view.status.target
    source = ["standard input" if target.repo == "-" else target.repo]
    source += [f"ref {target.ref}"] if target.ref else []
    source += [f"path {target.path}"] if target.path not in ("", ".") else []
    yield "Source", ", ".join(source)
    if lineage := status.lineage:
        declared = f"{lineage.kind} {'/'.join(filter(None, (lineage.namespace, lineage.name)))}"
        yield (
            "Parent",
            f"{lineage.parent}, which {'no longer declares' if lineage.is_gone else 'declares'} {declared}",
        )
    if commit := status.commit:
        author = f" ({commit.author})" if commit.author else ""
        yield "Revision", f"{short(commit.revision)} {commit.subject}{author}"
    if status.healthy_revision != view.revision:
        yield "Healthy at", short(status.healthy_revision) or "no revision yet"
    yield "Cluster", target.cluster
    elsewhere = f" (state in {view.state_namespace})" if target.namespace != view.state_namespace else ""
    yield "Namespace", target.namespace and target.namespace + elsewhere
    if status.history:
        yield from _rollout(status.history[0], now)


def _rollout(attempt: Attempt, now: datetime) -> Iterator[tuple[str, str]]:
    if attempt.finished:
        took = format_duration((attempt.finished - attempt.started).total_seconds())
        text = f"{attempt.outcome} after {took}, {span_between(attempt.finished, now)} ago"
    else:
        text = f"running for {span_between(attempt.started, now)}"
    written = totals(attempt.written, DONE)
    yield "Rollback" if attempt.rollback else "Rollout", f"{text}: {written}" if written else text
    steps = (f"{step} {format_duration(took)}" for step, took in attempt.steps.items() if took >= 0.05)
    yield "Steps", ", ".join(steps)


def _object_lines(verdicts: Mapping[ObjectId, Verdict], now: datetime) -> list[Line]:
    objects = sorted(verdicts.items(), key=lambda item: _WORST_FIRST.index(item[1].health))
    width = max((len(verdict.health) for _, verdict in objects), default=0) + 2
    unready = sum(not verdict.ready for _, verdict in objects)
    shown = objects[: unready + MAX_HEALTHY_OBJECTS]
    lines = [
        line(
            state(verdict.health),
            " " * (width - len(verdict.health)) + str(key),
            Span(verdict.message and f": {with_ages(verdict.message, now)}", "dim" if verdict.ready else ""),
            indent=2,
        )
        for key, verdict in shown
    ]
    if rest := len(objects) - len(shown):
        lines.append(
            line(Span(f"... and {counted(rest, 'more ready object')}; see -o json", "dim"), indent=2)
        )
    return lines


def _drift(drift: Drift, now: datetime) -> list[Line]:
    what = "deleted" if drift.change.action is Action.CREATE else "changed"
    fate = Span("reverted", "green") if drift.reverted else Span("not reverted", "yellow")
    heading = line(f"{drift.change.object} was {what} {span_between(drift.seen, now)} ago; ", fate, indent=2)
    return [heading, *at_most(MAX_DETAIL_LINES, list(detail_lines(drift.change, indent=4)), indent=4)]
