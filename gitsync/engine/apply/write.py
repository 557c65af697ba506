"""Writes one object."""

from dataclasses import replace
from typing import NamedTuple

from tenacity import (
    AsyncRetrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
)

from gitsync.cluster import managed_fields, writes
from gitsync.cluster.api import ATTEMPTS, Reply, is_transient
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds
from gitsync.engine.annotations import opt_out
from gitsync.engine.context import Context, Interrupted
from gitsync.engine.desired import Desired
from gitsync.engine.digests import storable
from gitsync.engine.journal import Journal
from gitsync.engine.observe.outsiders import content_of
from gitsync.engine.plan.kept_fields import with_live_values
from gitsync.engine.plan.overlay import Overlay
from gitsync.engine.validate import fallback
from gitsync.engine.validate.immutable import keeps_pods
from gitsync.engine.validate.send import send, send_new
from gitsync.engine.validate.step import Step
from gitsync.engine.validate.update import members_of, overlay_for
from gitsync.health.assess import assess
from gitsync.model.changes import Action
from gitsync.model.errors import GitsyncError
from gitsync.model.fields import with_field
from gitsync.model.objects import Json, dig

TRIES_AT_A_BUSY_OBJECT = 8


class _Written(NamedTuple):
    body: Json
    members: str


class NotYet(GitsyncError):
    """The write must wait for the cluster; the text says for what."""


def cleans_itself_up(desired: Desired) -> bool:
    return desired.id.type == kinds.JOB and dig(desired.body, "spec", "ttlSecondsAfterFinished") is not None


async def write(ctx: Context, journal: Journal, step: Step) -> None:
    """Raises ApiError or NotYet; it is safe to call again."""
    step = replace(step, desired=await _served(ctx, step.desired))
    ctx, desired, old = replace(ctx, api=journal.guarded(ctx.api)), step.desired, step.live
    body = desired.kept_body
    journal.sent.add(desired.id)
    if old and step.marks:
        reply = await writes.set_marks(ctx.api, desired.resource, desired.id, old.uid, step.marks)
        result = _Written(reply.body, "")
    else:
        if old and (step.action is Action.RECREATE or desired.is_replaced or _is_frozen_hook(desired, old)):
            body = body if desired.is_replaced else with_live_values(desired, old.body())[0]
            await _remove(ctx, step, old)
            old = None
        if old is None and cleans_itself_up(desired):
            result = await _start_job(ctx, journal, step, body)
        else:
            if desired.hook:
                await journal.starting(step)
            result = await _update(ctx, step, old) if old else await _create(ctx, step, body)
    ctx.live.note(desired.resource, result.body)
    fingerprint = storable(managed_fields.fingerprint(result.body), desired.sensitive, ctx.key)
    journal.applied(replace(step, members=result.members), result.body["metadata"]["uid"], fingerprint)
    if desired.id.type == kinds.CRD:
        ctx.cluster.facts.forget_hints()
    if step.action:
        journal.wrote(desired.id, step.action)


def _is_frozen_hook(desired: Desired, live: LiveObject) -> bool:
    """An immutable ConfigMap or Secret that must change, and whose policy lets it be made anew."""
    if not (desired.hook and "beforehookcreation" in desired.hook.delete_when and live.applied_by_us):
        return False
    current = live.body()
    if current.get("immutable") is not True or opt_out(current):
        return False
    return content_of(with_live_values(desired, current)[0]) != content_of(current)


async def _served(ctx: Context, desired: Desired) -> Desired:
    discovery, guess = ctx.cluster.discovery, desired.resource
    if not ctx.live.is_served(guess):
        await discovery.refresh(max_age=0.1)
    # A kind that was unknown may have turned out otherwise than was guessed. The next plan knows.
    if not (ctx.live.is_served(guess) and guess.plural):
        raise NotYet(f"the cluster does not serve {guess.kind} in {guess.api_version} yet")
    resource = discovery.versions(guess.group, guess.kind)[guess.version]
    await ctx.live.open([(resource, desired.id.namespace)])
    return desired if resource == guess else replace(desired, resource=resource)


def _yields_to_edits(ctx: Context, desired: Desired) -> bool:
    """If so, a write must fail when someone else has come first."""
    return desired.keeps_live_values or (desired.id.kind, desired.id.name) in ctx.looked_up


async def _create(ctx: Context, step: Step, body: Json, attempts: int = ATTEMPTS) -> _Written:
    desired = step.desired
    try:
        only_if_absent = _yields_to_edits(ctx, desired) and desired.id.type not in kinds.RUN_ONCE
        reply = await send_new(
            ctx.api, desired.resource, body, attempts=attempts, only_if_absent=only_if_absent
        )
    except ApiError as error:
        # Someone has come first, or it was our own try whose reply was lost.
        if error.code == 409 and (live := await ctx.live.fetch(desired.resource, desired.id)):
            return await _update(ctx, step, live)
        raise
    return _received(ctx, step, reply, None)


def _received(ctx: Context, step: Step, reply: Reply, over: Overlay | None) -> _Written:
    desired = step.desired
    for warning in () if desired.sensitive else reply.warnings:
        ctx.notice(f"{desired.id}: {warning.partition(' - ')[2].strip(chr(34))}".replace('\\"', '"'))
    return _Written(reply.body, members_of(ctx, desired, over, reply.body))


async def _update(ctx: Context, step: Step, checked: LiveObject) -> _Written:
    """An object that the chart looks up may hold a new password, so the chart must see it first."""
    desired = step.desired
    is_as_found = ctx.looked_up.get((desired.id.kind, desired.id.name))
    conflicts = retry_if_exception(lambda error: isinstance(error, ApiError) and error.code == 409)
    async for attempt in AsyncRetrying(
        retry=conflicts, stop=stop_after_attempt(TRIES_AT_A_BUSY_OBJECT), reraise=True
    ):
        with attempt:
            first = attempt.retry_state.attempt_number == 1
            live = checked if first else await ctx.live.fetch(desired.resource, desired.id)
            if live is None:
                return await _create(ctx, step, desired.kept_body)
            if is_as_found and not await is_as_found():
                raise Interrupted
            current = live.body()
            over = overlay_for(ctx, step, current)
            result = _received(ctx, step, await _write_over(ctx, step, over, current), over)
    return result


async def _write_over(ctx: Context, step: Step, over: Overlay, current: Json) -> Reply:
    api, resource = ctx.api, step.desired.resource
    if not step.whole:
        try:
            return await _apply_over(ctx, step, over, current["metadata"]["resourceVersion"])
        except ApiError as error:
            if not fallback.may_help(error, over.body):
                raise
    wanted, _ = await fallback.whole_object(api, resource, over.body, current, over.owners, over.kept)
    return await writes.overwrite(api, resource, current, wanted)


async def _apply_over(ctx: Context, step: Step, over: Overlay, version: str) -> Reply:
    """Takes over the fields that must go, so that the apply removes them."""
    api, desired, body = ctx.api, step.desired, over.body
    if step.strips and over.takeover.removed:
        operations: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/metadata/managedFields", "value": over.owners},
        ]
        patched = await writes.json_patch(api, desired.resource, desired.id, operations)
        version = patched["metadata"]["resourceVersion"]
    if over.holds_live_values or _yields_to_edits(ctx, desired):
        body = with_field(body, ("metadata", "resourceVersion"), version)
    return await send(api, desired.resource, body)


async def _remove(ctx: Context, step: Step, old: LiveObject) -> None:
    desired = step.desired
    policy = "Orphan" if keeps_pods(desired, old.body()) else "Background"
    try:
        await writes.delete(ctx.api, desired.resource, desired.id, old.uid, policy=policy)
    except ApiError as error:
        if error.code != 409:  # An earlier try has already made the new one.
            raise
    if (remains := await ctx.live.fetch(desired.resource, desired.id)) and remains.uid == old.uid:
        raise NotYet(f"the old one must go first. {assess(remains.body()).message}")


async def _start_job(ctx: Context, journal: Journal, step: Step, body: Json) -> _Written:
    """It may finish and vanish within a second, so its start is recorded first and never sent twice."""
    desired, vanished = step.desired, ctx.cluster.vanished
    ctx.cluster.follow()
    vanished.pop(desired.id, None)
    await journal.starting(step)

    async def start(is_first: bool) -> _Written:
        found = (
            None
            if is_first
            else await ctx.live.fetch(desired.resource, desired.id) or vanished.get(desired.id)
        )
        if found and (step.live is None or found.uid != step.live.uid):
            return _Written(found.body(), "")
        return await _create(ctx, step, body, attempts=1)

    def may_have_arrived(error: BaseException) -> bool:
        return is_transient(error) and not (isinstance(error, ApiError) and error.webhook_down)

    try:
        async for attempt in AsyncRetrying(
            retry=retry_if_exception(may_have_arrived),
            wait=wait_exponential(multiplier=0.1, max=2),
            stop=stop_after_attempt(ATTEMPTS),
            reraise=True,
        ):
            with attempt:
                result = await start(attempt.retry_state.attempt_number == 1)
    except ApiError as error:
        if not may_have_arrived(error):
            journal.never_started(desired.id)
        raise
    return result
