"""A workload only says that its pods are not ready. The pods, or its Events, say why."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from gitsync.cluster.discovery import EVENTS, PODS
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import is_set
from gitsync.engine.assess.pod_secrets import protect_secrets_of, safe_to_quote
from gitsync.engine.context import Context
from gitsync.health.blame import TroubledPod, blame, culprit, may_hide_a_crash_loop, selector_of, trouble_of
from gitsync.health.pods import as_of, node_deadline
from gitsync.health.pods import pod as judge_pod
from gitsync.model import marks
from gitsync.model.objects import Json, ObjectId
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict
from gitsync.state.inventory import Entry, Inventory

MAX_ASKED_FOR_EVENTS = 10
_MAKE_PODS = (kinds.WORKLOADS | {kinds.JOB}) - {kinds.POD}


async def with_pod_cause(ctx: Context, key: ObjectId, live: LiveObject, verdict: Verdict) -> Verdict:
    now = datetime.now(UTC)
    if live.terminating or (verdict.ready and not _is_in_doubt(key, live, verdict, now)):
        return verdict
    if key.type == kinds.POD and verdict.ready:
        restarted = trouble_of(await safe_to_quote(ctx.api, live.body()))
        verdict = restarted.verdict if restarted else verdict
    elif key.type == kinds.POD:
        verdict = as_of(verdict, node_deadline(live.body()), now)
    elif key.type in _MAKE_PODS and (pods := await _troubled_pods(ctx, key, live, verdict)):
        workload = live.body()
        if pod := culprit(workload, verdict, pods, now):
            if not pod.cause and (trouble := trouble_of(await safe_to_quote(ctx.api, pod.body))):
                pod.cause = trouble.verdict.message
            verdict = blame(workload, verdict, pod, pod.cause, now) if pod.cause else verdict
    else:
        return verdict
    return Verdict(verdict.health, mask(verdict.message), verdict.final)


def _is_in_doubt(key: ObjectId, live: LiveObject, verdict: Verdict, now: datetime) -> bool:
    if key.type not in kinds.WORKLOADS:
        return False
    body = live.body()
    return may_hide_a_crash_loop(body, verdict, now) and not is_set(body, marks.WAIT, "false")


async def _troubled_pods(
    ctx: Context, key: ObjectId, live: LiveObject, verdict: Verdict
) -> list[TroubledPod]:
    """Those whose names suggest that they are this workload's."""
    ctx.subscribe((PODS.kind, key.namespace))
    found: dict[str, TroubledPod] = {}
    with suppress(ApiError):
        watched = (await ctx.cluster.troubled_pods.open(PODS, key.namespace, ctx.api)).within(key.namespace)
        found = {pod.name: each for pod, each in watched.items() if pod.name.startswith(key.name[:50])}
        # A Job's failure is recorded once and for all, perhaps before the watch has told of its pods.
        if key.type == kinds.JOB and verdict.final:
            listed = await _pods_of(ctx, key, live)
            found |= {each.name: each for pod in listed if (each := trouble_of(pod))}
    return list(found.values())


async def _pods_of(ctx: Context, key: ObjectId, live: LiveObject) -> list[Json]:
    if not (selector := selector_of(live.body())):
        return []
    query = {"labelSelector": ",".join(f"{label}={value}" for label, value in selector.items())}
    return await ctx.api.items(PODS.path(key.namespace), query)


async def with_events(
    ctx: Context, inventory: Inventory, unready: Mapping[ObjectId, Verdict]
) -> dict[ObjectId, Verdict]:
    """When time is up: a refused pod, a missing volume or a failing probe is told nowhere else."""
    found = dict(unready)
    silent = [key for key, each in unready.items() if key.namespace and each.health is Health.PROGRESSING]
    for key in silent[:MAX_ASKED_FOR_EVENTS]:
        with suppress(ApiError):
            if warning := await _last_warning(ctx, key) or await _warning_of_a_pod(
                ctx, key, inventory.get(key)
            ):
                message = f"{unready[key].message.rstrip('.')}. {warning}"
                found[key] = Verdict(Health.PROGRESSING, mask(message))
    return found


async def _last_warning(ctx: Context, key: ObjectId, lead: str = "Last warning") -> str:
    selector = f"involvedObject.kind={key.kind},involvedObject.name={key.name},type=Warning"
    events = await ctx.api.items(EVENTS.path(key.namespace), {"fieldSelector": selector})
    last = max(events, key=lambda event: event.get("lastTimestamp") or "", default=None)
    return f"{lead}: {mask(last.get('message', ''))[:400]}" if last else ""


async def _warning_of_a_pod(ctx: Context, key: ObjectId, entry: Entry | None) -> str:
    """Of its newest pod that has not come up."""
    live = ctx.live_of(key, entry) if entry and key.type in _MAKE_PODS else None
    pods = await _pods_of(ctx, key, live) if live else []
    waiting = [each for each in pods if not judge_pod(each).ready]
    if not waiting:
        return ""
    pod = max(waiting, key=lambda each: each["metadata"]["creationTimestamp"])
    name, knows_secrets = pod["metadata"]["name"], await protect_secrets_of(ctx.api, pod)
    warning = await _last_warning(ctx, ObjectId(*kinds.POD, key.namespace, name), f"Pod {name}")
    # What a probe or a hook printed comes after this word.
    return warning if knows_secrets else "".join(warning.partition(" failed")[:2])
