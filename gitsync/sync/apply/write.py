"""Writes one object."""

from contextlib import suppress
from dataclasses import replace

from tenacity import (
    AsyncRetrying,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_exponential,
)

from gitsync.cluster import managed_fields, writes
from gitsync.cluster.api import ATTEMPTS, Api, Reply
from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import assess, needs_hints
from gitsync.model.changes import Action
from gitsync.model.errors import GitsyncError
from gitsync.model.fields import with_field
from gitsync.model.objects import Json, dig
from gitsync.state.inventory import Entry, Run
from gitsync.sync import kinds
from gitsync.sync.annotations import opt_out
from gitsync.sync.check import fallback
from gitsync.sync.check.immutable import keeps_pods
from gitsync.sync.check.send import send, send_new
from gitsync.sync.check.step import Step
from gitsync.sync.check.update import members_of, overlay_for
from gitsync.sync.desired import Desired
from gitsync.sync.plan.kept_fields import with_live_values
from gitsync.sync.plan.overlay import Overlay
from gitsync.sync.record.intent import note_applied
from gitsync.sync.round import Round
from gitsync.sync.view.outsiders import content_of

DISCOVERY_LAG_SECONDS = 15
TRIES_AT_A_BUSY_OBJECT = 8


class NotYet(GitsyncError):
    """The write must wait for the cluster; the text says for what."""


class StartOver(Exception):
    """A kind that was unknown has turned out otherwise than the plan guessed."""


def is_replaced(desired: Desired) -> bool:
    """A hook that does work is made anew each time. One that only holds settings is applied."""
    return desired.hook is not None and (desired.id.type in kinds.RUN_ONCE or needs_hints(*desired.id.type))


def cleans_itself_up(desired: Desired) -> bool:
    return desired.id.type == kinds.JOB and dig(desired.body, "spec", "ttlSecondsAfterFinished") is not None


async def write(round: Round, step: Step) -> None:
    """Raises ApiError or NotYet; it is safe to call again."""
    desired = step.desired = await _served(round, step.desired)
    old, body = step.live, desired.body
    if old and (step.action is Action.RECREATE or is_replaced(desired) or _is_frozen_hook(desired, old)):
        body = body if is_replaced(desired) else with_live_values(desired, old.body())[0]
        await _remove(round, step, old)
        old = None
    if old is None and cleans_itself_up(desired):
        result = await _start_job(round, step, body)
    else:
        if desired.hook:
            await _note_start(round, desired)
        step.sent = True
        result = await _update(round, step, old) if old else await _create(round, step, body)
    round.live.note(desired.resource, result)
    note_applied(
        round, step, result["metadata"]["uid"], managed_fields.fingerprint(result), is_new=old is None
    )
    if desired.id.type == kinds.CRD:
        round.cluster.facts.forget_hints()
    if step.action:
        round.wrote(desired.id, step.action)


def _is_frozen_hook(desired: Desired, live: LiveObject) -> bool:
    """An immutable ConfigMap or Secret that must change, and whose policy lets it be made anew."""
    if not (desired.hook and "beforehookcreation" in desired.hook.delete_when and live.applied_by_us):
        return False
    current = live.body()
    if current.get("immutable") is not True or opt_out(current):
        return False
    return content_of(with_live_values(desired, current)[0]) != content_of(current)


async def _served(round: Round, desired: Desired) -> Desired:
    discovery, guess = round.cluster.discovery, desired.resource

    async def find() -> None:
        if not round.live.is_served(guess):
            await discovery.refresh(max_age=0.1)
        if not round.live.is_served(guess):
            raise NotYet(f"the cluster does not serve {guess.kind} in {guess.api_version} yet")

    if not round.live.is_served(guess):
        await AsyncRetrying(
            retry=retry_if_exception_type(NotYet),
            wait=wait_exponential(multiplier=0.1, max=0.5),
            stop=stop_after_delay(min(DISCOVERY_LAG_SECONDS, round.seconds_left) if guess.plural else 0),
            reraise=True,
        )(find)
    resource = discovery.versions(guess.group, guess.kind)[guess.version]
    if not guess.plural:
        raise StartOver
    await round.live.open([(resource, desired.id.namespace)])
    return desired if resource == guess else replace(desired, resource=resource)


async def _create(round: Round, step: Step, body: Json, attempts: int = ATTEMPTS) -> Json:
    desired = step.desired
    try:
        reply = await send_new(round.api, desired.resource, body, attempts=attempts)
    except ApiError as error:
        # A create, unlike an apply, cannot be repeated after its reply is lost.
        if error.reason == "AlreadyExists" and (live := await round.live.fetch(desired.resource, desired.id)):
            return await _update(round, step, live)
        raise
    return _received(round, step, reply, None)


def _received(round: Round, step: Step, reply: Reply, over: Overlay | None) -> Json:
    desired = step.desired
    for warning in () if desired.sensitive else reply.warnings:
        round.notice(f"{desired.id}: {warning.partition(' - ')[2].strip(chr(34))}".replace('\\"', '"'))
    step.members = members_of(round, desired, over, reply.body)
    return reply.body


async def _update(round: Round, step: Step, checked: LiveObject) -> Json:
    desired = step.desired
    conflicts = retry_if_exception(lambda error: isinstance(error, ApiError) and error.code == 409)
    async for attempt in AsyncRetrying(
        retry=conflicts, stop=stop_after_attempt(TRIES_AT_A_BUSY_OBJECT), reraise=True
    ):
        with attempt:
            first = attempt.retry_state.attempt_number == 1
            live = checked if first else await round.live.fetch(desired.resource, desired.id)
            if live is None:
                return await _create(round, step, desired.body)
            current = live.body()
            over = overlay_for(round, step, current)
            result = _received(round, step, await _write_over(round.api, step, over, current), over)
    return result


async def _write_over(api: Api, step: Step, over: Overlay, current: Json) -> Reply:
    resource = step.desired.resource
    if not step.whole:
        try:
            return await _apply_over(api, step, over, current["metadata"]["resourceVersion"])
        except ApiError as error:
            if not fallback.may_help(error, over.body):
                raise
            step.whole = True
    wanted, _ = await fallback.whole_object(api, resource, over.body, current, over.owners, over.kept)
    return await writes.overwrite(api, resource, current, wanted)


async def _apply_over(api: Api, step: Step, over: Overlay, version: str) -> Reply:
    """Takes over the fields that must go, so that the apply removes them."""
    desired, body = step.desired, over.body
    if step.strips and over.takeover.removed:
        operations: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/metadata/managedFields", "value": over.owners},
        ]
        patched = await writes.json_patch(api, desired.resource, desired.id, operations)
        version = patched["metadata"]["resourceVersion"]
    if over.holds_live_values:
        body = with_field(body, ("metadata", "resourceVersion"), version)
    return await send(api, desired.resource, body)


async def _remove(round: Round, step: Step, old: LiveObject) -> None:
    desired = step.desired
    policy = "Orphan" if keeps_pods(desired, old.body()) else "Background"
    step.sent = True
    try:
        await writes.delete(round.api, desired.resource, desired.id, old.uid, policy=policy)
    except ApiError as error:
        if error.code != 409:  # An earlier try has already made the new one.
            raise
    if (remains := await round.live.fetch(desired.resource, desired.id)) and remains.uid == old.uid:
        raise NotYet(f"the old one must go first. {assess(remains.body()).message}")


async def _start_job(round: Round, step: Step, body: Json) -> Json:
    """It may finish and vanish within a second, so its start is recorded first and never sent twice."""
    desired, vanished = step.desired, round.cluster.vanished
    round.cluster.follow()
    if step.started:
        found = await round.live.fetch(desired.resource, desired.id) or vanished.get(desired.id)
        if found and (step.live is None or found.uid != step.live.uid):
            return found.body()
    vanished.pop(desired.id, None)
    await _note_start(round, desired)
    step.sent = step.started = True
    try:
        return await _create(round, step, body, attempts=1)
    except ApiError as error:
        if not error.transient or error.webhook_down:
            with suppress(KeyError):
                round.ledger.inventory[desired.id] = round.ledger.inventory[desired.id]._replace(run=None)
        raise


async def _note_start(round: Round, desired: Desired) -> None:
    resource, run = desired.resource, Run(desired.run_key, "started")
    round.ledger.inventory[desired.id] = Entry(
        resource.version, resource.plural, hook=bool(desired.hook), run=run
    )
    await round.ledger.save()
