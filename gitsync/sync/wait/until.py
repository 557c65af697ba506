"""Waits in the middle of a sync, where order demands it."""

import asyncio
import time
from collections.abc import Collection, Mapping

from gitsync.cluster.errors import ApiError
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.sync.record.conclusion import note_progress
from gitsync.sync.round import Round, Superseded
from gitsync.sync.view.references import look_at
from gitsync.sync.wait.pod_causes import with_events
from gitsync.sync.wait.verdicts import judge

# A burst of events is looked at once.
SETTLE_SECONDS = 0.02
MAX_SILENCE_SECONDS = 5


async def wait_until_ready(
    round: Round, keys: Collection[ObjectId], consequence: str, *, interruptible: bool = True
) -> None:
    """Raises ManifestError once one has failed for good or the time is up."""
    round.cluster.follow()
    while True:
        rings, started = round.bell.rings, time.monotonic()
        await round.open_live()
        if not (unready := await _unready(round, keys)):
            return
        failed = {key: verdict for key, verdict in unready.items() if verdict.final}
        if failed or not round.seconds_left:
            late = "" if failed else "not ready in time. "
            causes = failed or await with_events(round, unready)
            fix = consequence[0].upper() + consequence[1:]
            raise ManifestError(
                [Problem(late + each.message, fix, object=key) for key, each in causes.items()]
            )
        if interruptible and round.interrupted():
            raise Superseded
        spent = time.monotonic() - started
        await report_progress(round, unready)
        await round.bell.wait(rings, min(round.seconds_left, MAX_SILENCE_SECONDS))
        await asyncio.sleep(max(SETTLE_SECONDS, spent))


async def report_progress(round: Round, unready: Mapping[ObjectId, Verdict]) -> None:
    if note_progress(round, unready):
        await round.ledger.save()


async def _unready(round: Round, keys: Collection[ObjectId]) -> dict[ObjectId, Verdict]:
    inventory = round.ledger.inventory
    unready = await judge(round, (key for key in keys if key in inventory))
    for key in (key for key in keys if key not in inventory):
        await round.cluster.discovery.refresh(max_age=MAX_SILENCE_SECONDS)
        try:
            other = await look_at(round, key)
        except ApiError as error:
            unready[key] = Verdict(Health.UNKNOWN, f"It cannot be read: {error}", final=not error.transient)
            continue
        if other is None or not other.ready:
            unready[key] = Verdict(Health.PROGRESSING, "Not ready" if other else "It does not exist yet")
    return unready
