"""One app in depth: its source, rollout, objects, held prune and drift."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from gitsync.cli.diff_view import change_lines, detail_lines
from gitsync.cli.lines import BLANK, Line, Span, at_most, line, paragraph
from gitsync.cli.words import DONE, state, totals
from gitsync.model.changes import Action
from gitsync.model.commit import short
from gitsync.model.durations import format_duration, span_between
from gitsync.model.objects import ObjectId
from gitsync.model.plural import counted
from gitsync.model.status import Health, Verdict
from gitsync.state.daemons import Reason
from gitsync.state.record import Attempt, Drift, Waiting
from gitsync.state.views import AppView
from gitsync.view.account import Account
from gitsync.view.advice import fate_of, with_ages
from gitsync.view.tones import Tone

MAX_HEALTHY_OBJECTS = 40
MAX_DRIFT = 5
MAX_DETAIL_LINES = 30
_WORST_FIRST = (Health.DEGRADED, Health.PROGRESSING, Health.UNKNOWN, Health.SUSPENDED, Health.HEALTHY)


def advice_lines(account: Account, *, tells_staleness: bool) -> Iterator[Line]:
    stale, retry_at = account.stale, account.view.status.retry_at
    yield from (line(Span(text, "cyan"), indent=2) for text in account.conditions)
    if stale and (tells_staleness or stale.reason is Reason.STARTING):
        age = f", for {span_between(stale.since, account.now)}" if stale.since else ""
        yield line(Span(f"Last known: {stale.reason}{age}", "yellow"), indent=2)
    if step := account.next_step:
        is_due = retry_at and retry_at > account.now
        retry = f"; the next retry is in {span_between(account.now, retry_at)}" if retry_at and is_due else ""
        yield line(Span("Next: ", "bold"), step + retry, indent=2)


def app_lines(account: Account) -> Iterator[Line]:
    view, status, now = account.view, account.view.status, account.now
    age = f" for {span_between(status.since, now)}" if status.since else ""
    yield line(Span(view.name, "bold"), ": ", state(status.sync), ", ", state(status.health), age)
    yield from paragraph(
        with_ages(account.headline, now), "red" if account.tone is Tone.FAILING else "", indent=2
    )
    yield from advice_lines(account, tells_staleness=False)
    yield BLANK
    yield from (line(Span(f"{label:11}", "dim"), text) for label, text in _facts(view, now) if text)

    departing, held = view.departing(), set(view.record.held())
    objects = {key: verdict for key, verdict in view.objects().items() if key not in departing}
    ready = sum(verdict.ready for verdict in objects.values())
    leaving = {key: with_ages(reason, now) for key, reason in departing.items() if key not in held}
    drifted = [each.change for each in status.drift[:MAX_DRIFT] if not each.reverted]
    unapplied = (change for change in status.pending if not (change.held or change in drifted))
    pending = [each for change in unapplied for each in change_lines(change)]
    yield from _section("Prune held for approval", [line(str(key), indent=2) for key in sorted(held)])
    yield from _section(f"Objects: {ready} of {len(objects)} ready", _object_lines(objects, now))
    yield from _section(
        "Dropped from Git, still in the cluster",
        [line(str(key), f": {reason}" if reason else "", indent=2) for key, reason in leaving.items()],
    )
    for stage, waiting in view.waiting():
        title = f"What {short(waiting.commit.revision)} would do{f' in {stage}' if stage else ''}"
        yield from _section(title, _waiting_lines(waiting))
    yield from _section("Not yet applied", at_most(MAX_DETAIL_LINES, pending, indent=2))
    yield from _section(
        "Drift", [each for drift in status.drift[:MAX_DRIFT] for each in _drift(drift, view, now)]
    )
    yield from _section("Notes", [line(notice, indent=2) for notice in status.notices])


def _waiting_lines(waiting: Waiting) -> list[Line]:
    more = [line(f"... and {counted(waiting.more, 'more change')}", indent=2)] if waiting.more else []
    changes = [each for change in waiting.changes or () for each in change_lines(change)]
    return [*paragraph(waiting.error, "red", indent=2), *at_most(MAX_DETAIL_LINES, changes, indent=2), *more]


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
    if status.healthy_revision != view.revision and not view.stages:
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


def _drift(drift: Drift, view: AppView, now: datetime) -> list[Line]:
    what = "deleted" if drift.change.action is Action.CREATE else "changed"
    fate = Span(word := fate_of(drift, view), "yellow" if word == "not reverted" else "green")
    heading = line(f"{drift.change.object} was {what} {span_between(drift.seen, now)} ago; ", fate, indent=2)
    return [heading, *at_most(MAX_DETAIL_LINES, list(detail_lines(drift.change, indent=4)), indent=4)]
