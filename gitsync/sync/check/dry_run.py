"""Decides what each candidate needs, and finds everything that is wrong before anything is written."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.namespaces import is_missing
from gitsync.health.assess import assess
from gitsync.model.changes import Action
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import Json, ObjectId
from gitsync.model.status import Health
from gitsync.state.key import differs
from gitsync.sync import kinds
from gitsync.sync.check import immutable, stuck
from gitsync.sync.check.compare import stated_differences
from gitsync.sync.check.curable import Cures
from gitsync.sync.check.displacement import in_the_way
from gitsync.sync.check.explain import explain
from gitsync.sync.check.own_faults import explain_fully, in_another_namespace, own_fault, validate
from gitsync.sync.check.ownership import conflict, verify_ownership
from gitsync.sync.check.send import send_new
from gitsync.sync.check.step import Step, step_for
from gitsync.sync.check.typed_text import protect_live
from gitsync.sync.check.update import Outdated, check_update, overlay_for, update_step
from gitsync.sync.concurrently import for_each
from gitsync.sync.desired import Desired
from gitsync.sync.plan.candidates import Candidate, Cause
from gitsync.sync.policies import Policy, wish_for
from gitsync.sync.prune.peers import Peers
from gitsync.sync.round import Round, Superseded

READS_OF_A_BUSY_OBJECT = 3


class Check:
    def __init__(self, round: Round, peers: Peers, departing: Mapping[ObjectId, LiveObject]) -> None:
        self._round, self._peers, self._departing = round, peers, departing
        self._cures = Cures(())
        self.problems: list[Problem] = []
        self.new_namespace: ObjectId | None = None

    async def run(self, candidates: Sequence[Candidate]) -> list[Step]:
        """The steps, in the candidates' order. A candidate with a problem gets none."""
        if not candidates:
            return []
        round, steps = self._round, {}
        self._cures = Cures(candidates)
        own = ObjectId(*kinds.NAMESPACE, "", round.target.namespace)
        declared = any(each.desired.id == own for each in candidates)
        if round.app.create_namespace and not declared and await is_missing(round.api, own.name):
            self.new_namespace = own
            self._cures.new_namespaces.add(own.name)

        async def check(candidate: Candidate) -> None:
            if round.interrupted():
                raise Superseded
            key = candidate.desired.id
            if step := await self._explained(candidate):
                steps[key] = step
                if key.type == kinds.NAMESPACE and step.action is Action.CREATE:
                    self._cures.new_namespaces.add(key.name)

        await for_each([each for each in candidates if each.desired.id.type == kinds.NAMESPACE], check)
        await for_each([each for each in candidates if each.desired.id.type != kinds.NAMESPACE], check)
        return [steps[each.desired.id] for each in candidates if each.desired.id in steps]

    async def run_hooks(self, hooks: Sequence[Desired]) -> list[Step]:
        steps, inventory = [], self._round.ledger.inventory
        for desired in hooks:
            if step := await self._explained(Candidate(desired, inventory.get(desired.id), None, Cause.GIT)):
                steps.append(step)
        return steps

    async def _explained(self, candidate: Candidate) -> Step | None:
        try:
            return await (self._hook(candidate) if candidate.desired.hook else self._ordinary(candidate))
        except ManifestError as error:
            self.problems += error.problems
        except ApiError as error:
            self.problems += await explain_fully(
                error, candidate.desired, self._round.api, self._round.cluster.schemas
            )
        return None

    async def _ordinary(self, candidate: Candidate) -> Step:
        round, desired, live = self._round, candidate.desired, candidate.live
        if await self._cannot_exist_yet(desired):
            return self._creation(candidate, deferred=True)
        if live is None:
            try:
                if (await send_new(round.api, desired.resource, desired.body, dry_run=True)).code == 201:
                    return self._creation(candidate)
            except ApiError as error:
                if await round.live.fetch(desired.resource, desired.id) is None:
                    await self._raise_unless_curable(error, desired)
                    return self._creation(candidate, deferred=True)
        for tries_left in reversed(range(READS_OF_A_BUSY_OBJECT)):
            if (live := live or await round.live.fetch(desired.resource, desired.id)) is None:
                break
            with suppress(Outdated):
                return await self._existing(candidate, live, last=not tries_left)
            live = None
        return self._creation(candidate)

    async def _existing(self, candidate: Candidate, live: LiveObject, last: bool) -> Step:
        round, desired, current = self._round, candidate.desired, live.body()
        protect_live(current)
        if step := _withheld(candidate, live, current):
            if not round.is_marked(live):
                round.notice(f"{desired.id} exists already, so it is neither written, judged nor pruned")
            return step
        await verify_ownership(round, self._peers, candidate, live, current)
        try:
            if _runs_again(candidate, current):
                return await immutable.replacement(round, candidate, live, desired.body, [])
            return await check_update(round, candidate, live, current, last)
        except ManifestError as error:
            if not stuck.only_drifted(candidate):
                raise
            return stuck.left_as_drift(_unchecked(round, candidate, live, current), error.problems[0])
        except ApiError as error:
            step = _unchecked(round, candidate, live, current)
            try:
                await self._raise_unless_curable(error, desired)
            except ApiError:
                rest = stuck.without_the_size(candidate, current, error)
                if error.transient or error.code == 409 or not (rest or stuck.only_drifted(candidate)):
                    raise
                step = stuck.left_as_drift(step, (await explain(error, desired, round.cluster.schemas))[0])
                if rest is None:
                    return step
                return replace(await self._existing(rest, live, last), unmet=stuck.size_drift(step))
            return replace(step, deferred=True, strips=True)

    async def _hook(self, candidate: Candidate) -> Step:
        round, desired, live = self._round, candidate.desired, None
        if not await self._cannot_exist_yet(desired):
            if live := await round.live.fetch(desired.resource, desired.id):
                await verify_ownership(round, self._peers, candidate, live, live.body())
                if (wish := wish_for(desired.body, live.body())).policy in (Policy.CREATE_ONLY, Policy.NEVER):
                    cause = f"is a hook, and {wish.mark} on the live object forbids running it"
                    raise ManifestError([desired.problem(cause, "Remove that mark")])
                may_replace = live.applied_by_us or round.app.adopt or round.options.adopt
                if desired.id.type in kinds.RUN_ONCE and not may_replace:
                    cause = "exists, and gitsync did not make it"
                    raise ManifestError([desired.problem(cause, "Delete it, or sync with --adopt")])
            try:
                await validate(round.api, desired.resource, desired.body)
            except ApiError as error:
                # An earlier hook may make its ServiceAccount or Role.
                if "not found" not in error.message:
                    await self._raise_unless_curable(error, desired)
        return step_for(candidate, live, Action.HOOK, deferred=True)

    async def _cannot_exist_yet(self, desired: Desired) -> bool:
        """Its kind or its namespace is still to come. Raises ApiError for what is wrong all the same."""
        if not self._round.live.is_served(desired.resource):
            return True
        if desired.id.namespace not in self._cures.new_namespaces:
            if refusal := self._round.live.refusal(desired.resource, desired.id):
                raise refusal.with_traceback(None)
            return False
        if fault := await own_fault(self._round.api, desired.resource, in_another_namespace(desired.body)):
            await self._raise_unless_curable(fault, desired)
        return True

    async def _raise_unless_curable(self, error: ApiError, desired: Desired) -> None:
        if in_the_way(error, desired, self._departing):
            if "already allocated" in error.message:
                await immutable.validate_replacement(self._round, desired, desired.body)
        elif not self._cures.may_cure(error, desired):
            raise error

    def _creation(self, candidate: Candidate, deferred: bool = False) -> Step:
        round, key = self._round, candidate.desired.id
        if (creator := round.cluster.creating.setdefault(key, round.app.name)) != round.app.name:
            raise conflict(round, candidate, creator)
        round.creating.append(key)
        return step_for(candidate, None, Action.CREATE, deferred=deferred)


def _unchecked(round: Round, candidate: Candidate, live: LiveObject, current: Json) -> Step:
    found = stated_differences(current, overlay_for(round, candidate, current).body)
    return update_step(candidate, live, current, found)


def _withheld(candidate: Candidate, live: LiveObject, current: Json) -> Step | None:
    """A commit that only a mark in the cluster keeps out is still waiting, so it has a change."""
    wish, by_git = wish_for(candidate.desired.body, current), candidate.cause is not Cause.CLUSTER
    if wish.policy in (Policy.OVERRIDE, Policy.MERGE) or (wish.policy is Policy.NO_REPAIR and by_git):
        return None
    step = Step(candidate.desired, candidate.cause, candidate.entry, live, needs_write=False, withheld=True)
    if by_git and not wish.in_git and (found := stated_differences(current, candidate.desired.body)):
        change = update_step(candidate, live, current, found).change
        step.change = change and replace(change, note=f"It is not written while it has {wish.mark}")
    return step


def _runs_again(candidate: Candidate, current: Json) -> bool:
    run = candidate.entry.run if candidate.entry else None
    if run is None or candidate.cause is Cause.RERUN:
        return run is not None
    verdict = assess(current)
    return differs(run.key, candidate.desired.run_key) and (verdict.final or verdict.health is Health.HEALTHY)
