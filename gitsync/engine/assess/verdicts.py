"""A verdict for each of an app's objects, from the informers. Nothing is judged twice."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from gitsync.cluster.discovery import Resource
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import DEPENDS_ON, is_set
from gitsync.engine.assess.pod_causes import with_pod_cause
from gitsync.engine.assess.pod_secrets import safe_to_quote
from gitsync.engine.context import Context
from gitsync.engine.observe.outsiders import CONFIGURATION
from gitsync.engine.validate.typed_text import protect_live
from gitsync.health.assess import assess, needs_hints
from gitsync.health.pods import waits_for_node
from gitsync.health.rules import Rule
from gitsync.model import marks
from gitsync.model.objects import ObjectId, dig
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict
from gitsync.state.encoding import clip
from gitsync.state.inventory import Entry, Inventory, Run, RunOutcome

_FINE = Verdict(Health.HEALTHY)
_VANISHED = Verdict(
    Health.UNKNOWN,
    "It was gone before its result was seen, and is not run again by itself. Run it again with --rerun",
    final=True,
)


@dataclass(frozen=True)
class Assessment:
    verdicts: Mapping[ObjectId, Verdict] = field(default_factory=dict)  # where there is something to say
    runs: Mapping[ObjectId, Run] = field(default_factory=dict)  # the Jobs and hooks that have just ended
    is_current: bool = True  # False if what was read has turned out to be stale

    @property
    def unready(self) -> dict[ObjectId, Verdict]:
        return {key: each for key, each in self.verdicts.items() if not each.ready}


def wanted_objects(inventory: Inventory) -> list[ObjectId]:
    return [key for key, entry in inventory.items() if not entry.prune and not entry.hook]


async def judge(
    ctx: Context,
    inventory: Inventory,
    keys: Iterable[ObjectId],
    not_awaited: Collection[ObjectId] = (),
    restarts_due: Mapping[ObjectId, ObjectId] | None = None,
) -> Assessment:
    """A key that the inventory lacks is something outside the app that it depends on."""
    verdicts, runs = {}, {}
    for key in keys:
        entry = inventory.get(key)
        verdict = await (_verdict(ctx, key, entry) if entry else _of_outsider(ctx, key))
        if entry and entry.run and entry.run.outcome == "started" and _has_ended(verdict):
            outcome: RunOutcome = "failed" if verdict.final else "succeeded"
            runs[key] = Run(entry.run.key, outcome, clip(verdict.message, 400))
            verdict = _of_run(runs[key])
        if key in not_awaited:
            verdict = _excused(verdict)
        if verdict.ready and restarts_due and (target := restarts_due.get(key)):
            verdict = _restart_due(target)
        if verdict != _FINE:
            verdicts[key] = verdict
    return Assessment(verdicts, runs)


def _has_ended(verdict: Verdict) -> bool:
    return verdict.health is Health.HEALTHY or (verdict.final and verdict.health is not Health.UNKNOWN)


async def hook_at_work(
    ctx: Context, inventory: Inventory, render: str | None
) -> tuple[ObjectId, datetime] | None:
    """One of another revision, with the time it began. One whose pod cannot run does not count."""
    for key, entry in inventory.items():
        if not (entry.hook and entry.run and entry.run.outcome == "started") or entry.run.key.startswith(
            f"{render}/"
        ):
            continue
        await ctx.cluster.discovery.refresh(max_age=30)
        await ctx.observe({key: entry})
        verdict, live = await _verdict(ctx, key, entry), ctx.live_of(key, entry)
        if live and verdict.health is Health.PROGRESSING and not waits_for_node(verdict):
            body = live.body()
            has_no_pod = (
                key.type == kinds.JOB
                and dig(body, "status", "startTime")
                and not body["status"].get("active")
            )
            if not (has_no_pod or is_set(body, marks.WAIT, "false")):
                return key, datetime.fromisoformat(body["metadata"]["creationTimestamp"])
    return None


async def _of_outsider(ctx: Context, key: ObjectId) -> Verdict:
    discovery = ctx.cluster.discovery
    await discovery.refresh(max_age=5)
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
        found = await ctx.look_at(key)
    except ApiError as error:
        return _unreadable(error)
    if found is None:
        return Verdict(Health.PROGRESSING, "It does not exist yet")
    return await assessed(ctx, key, resource, found.live) if found.live else _FINE


def _unreadable(error: ApiError) -> Verdict:
    return Verdict(Health.UNKNOWN, mask(f"It cannot be read: {error}"), final=not error.transient)


def _restart_due(target: ObjectId) -> Verdict:
    if target.type in CONFIGURATION:
        return Verdict(
            Health.PROGRESSING, f"No new pod can start until {target} exists with every key that it reads"
        )
    return Verdict(Health.PROGRESSING, f"Its pods restart once {target} is ready")


async def _verdict(ctx: Context, key: ObjectId, entry: Entry) -> Verdict:
    if entry.run and entry.run.outcome != "started":
        return _of_run(entry.run)
    resource = ctx.resource_of(key, entry)
    refusal = ctx.live.refusal(resource, key) if resource else None
    if not entry.uid and (resource is None or not entry.run):
        return Verdict(Health.PROGRESSING, "Not written yet")
    if resource is None:
        cause = f"It cannot be read: the API {key.group} does not answer. Check its APIService or its CRD"
        return Verdict(Health.UNKNOWN, cause, final=True)
    if refusal:
        return _unreadable(refusal)
    live = ctx.live.get(resource, key)
    if entry.run:
        return await _of_started_run(ctx, key, entry, resource, live)
    if live is None:
        return Verdict(Health.DEGRADED, "It has been deleted, or has lost gitsync's label")
    return await with_pod_cause(ctx, key, live, await assessed(ctx, key, resource, live))


async def _of_started_run(
    ctx: Context, key: ObjectId, entry: Entry, resource: Resource, live: LiveObject | None
) -> Verdict:
    last_seen = live or ctx.cluster.vanished.get(key)
    if last_seen is None or entry.uid not in ("", last_seen.uid):
        return _VANISHED
    if last_seen.terminating:
        body = last_seen.body()
        del body["metadata"]["deletionTimestamp"]
        last_seen = LiveObject(body)
    verdict = await with_pod_cause(ctx, key, last_seen, await _as_it_is(ctx, key, resource, last_seen))
    if entry.hook and verdict.health is Health.SUSPENDED:  # A queue may hold a Job until there is room.
        verdict = Verdict(Health.PROGRESSING, verdict.message)
    return verdict if live or _has_ended(verdict) else _VANISHED


def _excused(verdict: Verdict) -> Verdict:
    return (
        verdict
        if verdict.ready
        else Verdict(Health.HEALTHY, f"Not waited for ({marks.WAIT}). {verdict.message}")
    )


def _of_run(run: Run) -> Verdict:
    failed = run.outcome == "failed"
    return Verdict(Health.DEGRADED if failed else Health.HEALTHY, run.message, final=failed)


async def assessed(ctx: Context, key: ObjectId, resource: Resource, live: LiveObject) -> Verdict:
    verdict = await _as_it_is(ctx, key, resource, live)
    return _excused(verdict) if not verdict.ready and is_set(live.body(), marks.WAIT, "false") else verdict


async def _as_it_is(ctx: Context, key: ObjectId, resource: Resource, live: LiveObject) -> Verdict:
    facts = ctx.cluster.facts
    stated = tuple(each for each in ctx.app.health_checks if each.matches(key))
    hints = await facts.hints(resource, key.namespace) if needs_hints(key.group, key.kind) else None
    if live.judged is None or live.judged[0] != (stated, hints):
        body, lazy = live.body(), None
        protect_live(body, ctx.is_hand)
        if key.type == kinds.POD:
            body = await safe_to_quote(ctx.api, body)
        unbound = key.type == kinds.CLAIM and dig(body, "status", "phase") == "Pending"
        if unbound and (classes := await facts.lazy_classes()) is not None:
            lazy = dig(body, "spec", "storageClassName") in classes
        rules = [Rule(failed_when=each.failed_when) for each in stated]
        rules += (Rule(ready_when=each.ready_when) for each in stated)
        verdict = assess(body, rule=rules, hints=hints, lazy_storage=lazy)
        live.judged = (stated, hints), Verdict(verdict.health, mask(verdict.message), verdict.final)
    return live.judged[1]
