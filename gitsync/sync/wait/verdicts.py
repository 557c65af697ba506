"""A verdict for each of an app's objects, from the mirrors. Nothing is judged twice."""

from collections.abc import Iterable

from gitsync.cluster.discovery import Resource
from gitsync.cluster.live import LiveObject
from gitsync.health.assess import assess, needs_hints
from gitsync.health.rules import Rule
from gitsync.model import marks
from gitsync.model.objects import ObjectId, dig
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict
from gitsync.state.encoding import clip
from gitsync.state.inventory import Entry, Run
from gitsync.sync import kinds
from gitsync.sync.annotations import is_set
from gitsync.sync.check.typed_text import protect_live
from gitsync.sync.round import Round
from gitsync.sync.view.outsiders import CONFIGURATION
from gitsync.sync.wait.pod_causes import with_pod_cause
from gitsync.sync.wait.pod_secrets import safe_to_quote

RECHECK_SECONDS = 15
NOT_WAITED_FOR = f"Not waited for ({marks.WAIT})."
_FINE = Verdict(Health.HEALTHY)
_VANISHED = Verdict(
    Health.UNKNOWN,
    "It was gone before its result was seen, and is not run again by itself. Run it again with --rerun",
    final=True,
)


def wanted_objects(round: Round) -> list[ObjectId]:
    return [key for key, entry in round.ledger.inventory.items() if not entry.departure and not entry.hook]


async def judge(round: Round, keys: Iterable[ObjectId], *, mid_sync: bool = False) -> dict[ObjectId, Verdict]:
    """Puts the verdicts in the ledger's draft, and returns those that are not ready."""
    ledger, unready = round.ledger, {}
    for key in keys:
        verdict = await _verdict(round, key, ledger.inventory[key])
        # A restart that is due comes after the last wave, so no wave may wait for it.
        if verdict.ready and not mid_sync and (target := round.restarts_due.get(key)):
            verdict = _restart_due(target)
        if verdict == _FINE:
            ledger.verdicts.pop(key, None)
        else:
            ledger.verdicts[key] = verdict
        if not verdict.ready:
            unready[key] = verdict
    return unready


def _restart_due(target: ObjectId) -> Verdict:
    if target.type in CONFIGURATION:
        return Verdict(
            Health.PROGRESSING, f"No new pod can start until {target} exists with every key that it reads"
        )
    return Verdict(Health.PROGRESSING, f"Its pods restart once {target} is ready")


async def _verdict(round: Round, key: ObjectId, entry: Entry) -> Verdict:
    if entry.run and entry.run.outcome != "started":
        return _of_run(entry.run)
    resource = round.resource_of(key, entry)
    refusal = round.live.refusal(resource, key) if resource else None
    if not entry.uid and (resource is None or not entry.run):
        return Verdict(Health.PROGRESSING, "Not written yet")
    if resource is None or refusal:
        round.look_again(RECHECK_SECONDS)
        cause = refusal or f"the API {key.group} does not answer. Check its APIService or its CRD"
        return Verdict(Health.UNKNOWN, mask(f"It cannot be read: {cause}"), final=True)
    live = round.live.get(resource, key)
    if entry.run:
        verdict = await _follow_run(round, key, entry, resource, live)
        return _excused(verdict) if entry.run.message == NOT_WAITED_FOR else verdict
    if live is None:
        return Verdict(Health.DEGRADED, "It has been deleted, or has lost gitsync's label")
    return await with_pod_cause(round, key, live, await assessed(round, key, resource, live))


async def _follow_run(
    round: Round, key: ObjectId, entry: Entry, resource: Resource, live: LiveObject | None
) -> Verdict:
    assert entry.run
    last_seen = live or round.cluster.vanished.get(key)
    if last_seen is None or entry.uid not in ("", last_seen.uid):
        return _VANISHED
    if last_seen.terminating:
        body = last_seen.body()
        del body["metadata"]["deletionTimestamp"]
        last_seen = LiveObject(body)
    verdict = await with_pod_cause(round, key, last_seen, await _as_it_is(round, key, resource, last_seen))
    is_excused = is_set(last_seen.body(), marks.WAIT, "false")
    if verdict.health is Health.HEALTHY or verdict.final:
        message = (_excused(verdict) if is_excused and verdict.final else verdict).message
        run = Run(entry.run.key, "failed" if verdict.final else "succeeded", clip(message, 400))
        round.ledger.inventory[key] = entry._replace(run=run)
        return _of_run(run)
    if entry.hook and verdict.ready:  # A queue may hold a Job suspended until there is room.
        verdict = Verdict(Health.PROGRESSING, verdict.message)
    return _VANISHED if live is None else _excused(verdict) if is_excused else verdict


def _excused(verdict: Verdict) -> Verdict:
    return verdict if verdict.ready else Verdict(Health.HEALTHY, f"{NOT_WAITED_FOR} {verdict.message}")


def _of_run(run: Run) -> Verdict:
    failed = run.outcome == "failed" and not run.message.startswith(NOT_WAITED_FOR)
    return Verdict(Health.DEGRADED if failed else Health.HEALTHY, run.message, final=failed)


async def assessed(round: Round, key: ObjectId, resource: Resource, live: LiveObject) -> Verdict:
    verdict = await _as_it_is(round, key, resource, live)
    return _excused(verdict) if not verdict.ready and is_set(live.body(), marks.WAIT, "false") else verdict


async def _as_it_is(round: Round, key: ObjectId, resource: Resource, live: LiveObject) -> Verdict:
    facts = round.cluster.facts
    stated = tuple(each for each in round.app.health_checks if each.matches(key))
    hints = await facts.hints(resource, key.namespace) if needs_hints(key.group, key.kind) else None
    if live.judged is None or live.judged[0] != (stated, hints):
        body, lazy = live.body(), None
        protect_live(body, round.is_hand)
        if key.type == kinds.POD:
            body = await safe_to_quote(round.api, body)
        unbound = key.type == kinds.CLAIM and dig(body, "status", "phase") == "Pending"
        if unbound and (classes := await facts.lazy_classes()) is not None:
            lazy = dig(body, "spec", "storageClassName") in classes
        rules = [Rule(failed_when=each.failed_when) for each in stated]
        rules += (Rule(ready_when=each.ready_when) for each in stated)
        verdict = assess(body, rule=rules, hints=hints, lazy_storage=lazy)
        live.judged = (stated, hints), Verdict(verdict.health, mask(verdict.message), verdict.final)
    return live.judged[1]
