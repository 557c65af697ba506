"""Waits in the middle of a sync, where order demands it."""

import asyncio
import time
from collections.abc import Collection, Mapping

from gitsync.cluster.errors import ApiError
from gitsync.health.pods import waits_for_node
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Verdict
from gitsync.sync import kinds
from gitsync.sync.annotations import DEPENDS_ON
from gitsync.sync.record.conclusion import note_progress
from gitsync.sync.round import Round, Superseded
from gitsync.sync.view.references import look_at
from gitsync.sync.wait.pod_causes import with_events
from gitsync.sync.wait.verdicts import assessed, judge

# A burst of events is looked at once.
SETTLE_SECONDS = 0.02
MAX_SILENCE_SECONDS = 5


async def wait_until_ready(
    round: Round, keys: Collection[ObjectId], consequence: str, *, hooks: bool = False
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
            raise ManifestError(
                [Problem(late + each.message, consequence, object=key) for key, each in causes.items()]
            )
        if round.interrupted() and not (hooks and any(_is_at_work(round, *each) for each in unready.items())):
            raise Superseded
        spent = time.monotonic() - started
        await report_progress(round, unready)
        await round.bell.wait(rings, min(round.seconds_left, MAX_SILENCE_SECONDS))
        await asyncio.sleep(max(SETTLE_SECONDS, spent))


def _is_at_work(round: Round, hook: ObjectId, verdict: Verdict) -> bool:
    """Such a hook finishes before a newer commit starts. One whose pod cannot run holds up no fix."""
    resource = round.resource_of(hook, round.ledger.inventory[hook])
    job = round.live.get(resource, hook) if resource and hook.type == kinds.JOB else None
    status = (job.body().get("status") if job else None) or {}
    has_no_pod = "startTime" in status and not status.get("active")
    return verdict.health is not Health.DEGRADED and not has_no_pod and not waits_for_node(verdict)


async def report_progress(round: Round, unready: Mapping[ObjectId, Verdict]) -> None:
    if note_progress(round, unready):
        await round.ledger.save()


async def _unready(round: Round, keys: Collection[ObjectId]) -> dict[ObjectId, Verdict]:
    inventory = round.ledger.inventory
    unready = await judge(round, (key for key in keys if key in inventory), mid_sync=True)
    for key in keys:
        if key not in inventory and not (verdict := await _of_outsider(round, key)).ready:
            unready[key] = verdict
    return unready


async def _of_outsider(round: Round, key: ObjectId) -> Verdict:
    discovery = round.cluster.discovery
    await discovery.refresh(max_age=MAX_SILENCE_SECONDS)
    if (resource := discovery.find(key.group, key.kind)) is None:
        group = f"the group {key.group}" if key.group else "the core group"
        spelt = key.kind.lower().removesuffix("s")
        near = [each for each in discovery.preferred() if each.kind.lower().removesuffix("s") == spelt]
        hint = f". Did {DEPENDS_ON} mean {near[0].group}/.../{near[0].kind}/{key.name}?" if near else ""
        return Verdict(Health.PROGRESSING, f"This cluster has no kind {key.kind} in {group} yet{hint}")
    if resource.namespaced != bool(key.namespace):
        place = "namespaces/NAMESPACE/" if resource.namespaced else ""
        fix = f"In {DEPENDS_ON}, write it as {key.group}/{place}{key.kind}/{key.name}"
        return Verdict(Health.UNKNOWN, fix, final=True)
    try:
        found = await look_at(round, key)
    except ApiError as error:
        return Verdict(Health.UNKNOWN, f"It cannot be read: {error}", final=not error.transient)
    if found is None:
        return Verdict(Health.PROGRESSING, "It does not exist yet")
    return await assessed(round, key, resource, found.live) if found.live else Verdict(Health.HEALTHY)
