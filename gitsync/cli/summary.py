"""How a sync ended, in words."""

from collections import Counter
from collections.abc import Sequence

from gitsync.cli.lines import Line, Span, line
from gitsync.cli.words import DONE, totals
from gitsync.model.changes import Action
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.events import SyncFinished
from gitsync.model.status import Outcome

MAX_NAMES = 5


def succeeded(result: SyncFinished) -> bool:
    return result.outcome in (Outcome.HEALTHY, Outcome.APPLIED)


def problems(results: Sequence[SyncFinished]) -> str:
    return "\n".join(
        f"{result.app}: {text}" if len(results) > 1 and text[:1].strip() else text
        for result in results
        if not succeeded(result)
        for text in result.message.splitlines()
    )


def closing_line(results: Sequence[SyncFinished], seconds: float) -> Line:
    outcomes = {result.outcome for result in results}
    unfinished = [result.app for result in results if not succeeded(result)]
    took = format_duration(seconds)
    if len(results) == 1:
        subject = short(results[0].commit.revision) or results[0].app
    elif unfinished:
        names = ", ".join(unfinished[:MAX_NAMES]) + (", ..." if unfinished[MAX_NAMES:] else "")
        subject = f"{len(unfinished)} of {len(results)} apps ({names})"
    else:
        subject = f"{len(results)} apps"

    if outcomes & {Outcome.FAILED, Outcome.SUPERSEDED, Outcome.RUNNING}:
        verb, rest = Span("Failed", "bold red"), f" to sync {subject} after {took}"
    elif Outcome.HELD in outcomes:
        verb, rest = Span("Held", "bold yellow"), f" the prune of {subject} after {took}"
    elif Outcome.APPLIED in outcomes:
        verb, rest = Span("Applied", "bold green"), f" {subject} in {took} without waiting"
    else:
        verb, rest = Span("Synced", "bold green"), f" {subject} in {took}"
    return line(verb, rest, ": ", _counts(results) or "nothing was written")


def _counts(results: Sequence[SyncFinished]) -> str:
    written: Counter[Action] = Counter()
    for result in results:
        written.update(result.written)
    text = totals(written, DONE, sum(result.unchanged for result in results))
    unready = sum(len(result.unready) for result in results)
    return "; ".join(filter(None, [text, f"{unready} not ready" if unready else ""]))
