"""Decides what each candidate needs, and finds everything that is wrong before anything is written."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.cluster.namespaces import is_missing
from gitsync.engine import kinds
from gitsync.engine.annotations import is_set
from gitsync.engine.concurrently import for_each
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.ownership import NotRendered, Ownership
from gitsync.engine.plan.candidates import Candidate, Cause
from gitsync.engine.policies import Policy, wish_for
from gitsync.engine.prune.dependents import find_collateral
from gitsync.engine.validate import immutable, stuck
from gitsync.engine.validate.compare import stated_differences
from gitsync.engine.validate.curable import Cures
from gitsync.engine.validate.displacement import in_the_way
from gitsync.engine.validate.explain import explain
from gitsync.engine.validate.own_faults import explain_fully, in_another_namespace, own_fault, validate
from gitsync.engine.validate.ownership import Contested, origin_for, verify_ownership
from gitsync.engine.validate.send import send_new
from gitsync.engine.validate.step import Step, step_for
from gitsync.engine.validate.typed_text import protect_live
from gitsync.engine.validate.update import Outdated, check_update, overlay_for, update_step
from gitsync.engine.validate.withheld import withheld_step
from gitsync.health.assess import assess
from gitsync.model import marks
from gitsync.model.changes import Action
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import Json, ObjectId
from gitsync.model.redact import mask
from gitsync.model.status import Health, Verdict
from gitsync.state.key import differs

READS_OF_A_BUSY_OBJECT = 3
RECHECK = timedelta(seconds=10)


@dataclass(frozen=True)
class Checked:
    """A dry run's result, which holds while its inputs do. So a wait repeats none."""

    inputs: tuple[object, ...]
    step: Step
    until: datetime | None = None


@dataclass(frozen=True)
class Validation:
    steps: tuple[Step, ...]  # in the candidates' order; one with a problem has none
    checked: Mapping[ObjectId, Checked]
    problems: tuple[Problem, ...]
    contested: tuple[ObjectId, ...]
    waiting: Mapping[ObjectId, Verdict]  # those that cannot be checked yet
    new_namespace: ObjectId | None


async def validate_all(
    ctx: Context,
    ownership: Ownership,
    candidates: Sequence[Candidate],
    departing: Mapping[ObjectId, LiveObject],
    earlier: Mapping[ObjectId, Checked],
    now: datetime,
) -> Validation:
    check, checked = _Check(ctx, ownership, departing, Cures(candidates)), {}
    for each in candidates:
        known = earlier.get(each.desired.id)
        if known and known.inputs == _inputs(ctx, each, known.step) and now < (known.until or now + RECHECK):
            step = replace(
                known.step, desired=each.desired, entry=each.entry, live=each.live or known.step.live
            )
            checked[each.desired.id] = replace(known, step=step)
    due = [each for each in candidates if each.desired.id not in checked]
    own, new_namespace = ObjectId(*kinds.NAMESPACE, "", ctx.target.namespace), None
    is_declared = any(each.desired.id == own for each in candidates)
    if due and ctx.app.create_namespace and not is_declared and await is_missing(ctx.api, own.name):
        new_namespace = own
        check.cures.new_namespaces.add(own.name)
    for name in ctx.namespaces_to_come & {each.desired.id.namespace for each in due}:
        check.cures.new_namespaces.update([name] if await is_missing(ctx.api, name) else [])

    async def run(candidate: Candidate) -> None:
        ctx.stop_if_outdated()
        if step := await check.step_for(candidate):
            # No watch tells of a change to an object that lacks our labels, or to what refuses a repair.
            is_unwatched = step.stuck or (step.live and not (candidate.live or step.desired.hook))
            checked[step.desired.id] = Checked(
                _inputs(ctx, candidate, step), step, now + RECHECK if is_unwatched else None
            )

    await for_each([each for each in due if each.desired.id.type == kinds.NAMESPACE], run)
    check.cures.new_namespaces.update(
        key.name
        for key, each in checked.items()
        if key.type == kinds.NAMESPACE and each.step.action is Action.CREATE
    )
    await for_each([each for each in due if each.desired.id.type != kinds.NAMESPACE], run)
    steps = tuple(checked[each.desired.id].step for each in candidates if each.desired.id in checked)
    for step in steps:
        if step.action is Action.CREATE:
            check.reserve(step.desired)
    return Validation(
        steps, checked, tuple(check.problems), tuple(check.contested), check.waiting, new_namespace
    )


def _inputs(ctx: Context, candidate: Candidate, step: Step) -> tuple[object, ...]:
    """What the commit itself may cure is not asked again: its cure may be on its way through the server."""
    desired, live = candidate.desired, candidate.live
    seen = live and (live.uid if step.deferred else live.version)
    return id(ctx.app), id(desired.manifest), desired.applied_digest, desired.resource, candidate.cause, seen


class _Check:
    def __init__(
        self, ctx: Context, ownership: Ownership, departing: Mapping[ObjectId, LiveObject], cures: Cures
    ) -> None:
        self._ctx, self._ownership, self._departing, self.cures = ctx, ownership, departing, cures
        self.problems: list[Problem] = []
        self.contested: list[ObjectId] = []
        self.waiting: dict[ObjectId, Verdict] = {}

    async def step_for(self, candidate: Candidate) -> Step | None:
        ctx, desired = self._ctx, candidate.desired
        if (refusal := ctx.live.refusal(desired.resource, desired.id)) and refusal.transient:
            self.waiting[desired.id] = Verdict(Health.UNKNOWN, mask(f"It cannot be read: {refusal}"))
            return None
        try:
            return await (self._hook(candidate) if desired.hook else self._ordinary(candidate))
        except NotRendered as error:
            self.waiting[desired.id] = Verdict(Health.PROGRESSING, str(error))
        except ManifestError as error:
            self.problems += error.problems
            self.contested += [desired.id] if isinstance(error, Contested) else []
        except ApiError as error:
            self.problems += await explain_fully(error, desired, ctx.api, ctx.cluster.schemas)
        return None

    def reserve(self, desired: Desired) -> None:
        """Two apps that declare one new object must not both create it."""
        ctx = self._ctx
        if (creator := ctx.cluster.reserve(ctx.app.name, desired.id)) != ctx.app.name:
            self.problems += Contested(ctx, desired, creator).problems
            self.contested.append(desired.id)

    async def _ordinary(self, candidate: Candidate) -> Step:
        ctx, desired, live = self._ctx, candidate.desired, candidate.live
        if await self._cannot_exist_yet(desired):
            return step_for(candidate, None, Action.CREATE, deferred=True)
        if live is None:
            try:
                if (await send_new(ctx.api, desired.resource, desired.body, dry_run=True)).code == 201:
                    return step_for(candidate, None, Action.CREATE)
            except ApiError as error:
                if await ctx.live.fetch(desired.resource, desired.id) is None:
                    await self._raise_unless_curable(error, desired)
                    return step_for(candidate, None, Action.CREATE, deferred=True)
        for tries_left in reversed(range(READS_OF_A_BUSY_OBJECT)):
            if (live := live or await ctx.live.fetch(desired.resource, desired.id)) is None:
                break
            with suppress(Outdated):
                return await self._existing(candidate, live, last=not tries_left)
            live = None
        return step_for(candidate, None, Action.CREATE)

    async def _existing(self, candidate: Candidate, live: LiveObject, last: bool) -> Step:
        ctx, current = self._ctx, live.body()
        protect_live(current)
        step = withheld_step(ctx, candidate, live, current)
        if step is None or step.marks:
            await verify_ownership(ctx, self._ownership, candidate, live, current)
        step = step or await self._update(candidate, live, current, last)
        if step.action is Action.RECREATE:
            return step
        return replace(step, origin=await origin_for(ctx, self._ownership, candidate, live, current))

    async def _update(self, candidate: Candidate, live: LiveObject, current: Json, last: bool) -> Step:
        ctx, desired = self._ctx, candidate.desired
        try:
            if _runs_again(candidate, current):
                return await immutable.replacement(ctx, candidate, live, desired.body, [])
            return await check_update(ctx, candidate, live, current, last)
        except ManifestError as error:
            if not stuck.only_drifted(candidate):
                raise
            return stuck.left_as_drift(_unchecked(ctx, candidate, live, current), error.problems[0])
        except ApiError as error:
            step = _unchecked(ctx, candidate, live, current)
            try:
                await self._raise_unless_curable(error, desired)
            except ApiError:
                rest = stuck.without_the_size(candidate, current, error)
                if error.transient or error.code == 409 or not (rest or stuck.only_drifted(candidate)):
                    raise
                step = stuck.left_as_drift(step, (await explain(error, desired, ctx.cluster.schemas))[0])
                if rest is None:
                    return step
                return replace(await self._update(rest, live, current, last), unmet=stuck.size_drift(step))
            return replace(step, deferred=True, strips=True)

    async def _hook(self, candidate: Candidate) -> Step:
        ctx, desired, live = self._ctx, candidate.desired, None
        if not await self._cannot_exist_yet(desired):
            if live := await ctx.live.fetch(desired.resource, desired.id):
                await verify_ownership(ctx, self._ownership, candidate, live, live.body())
                await self._verify_replaceable(desired, live)
            try:
                await validate(ctx.api, desired.resource, desired.body)
            except ApiError as error:
                # An earlier hook may make its ServiceAccount or Role.
                if "not found" not in error.message:
                    await self._raise_unless_curable(error, desired)
        step = step_for(candidate, live, Action.HOOK, deferred=True)
        return (
            replace(step, origin=await origin_for(ctx, self._ownership, candidate, live, live.body()))
            if live
            else step
        )

    async def _verify_replaceable(self, hook: Desired, live: LiveObject) -> None:
        ctx = self._ctx
        if (wish := wish_for(hook.body, live.body())).policy in (Policy.CREATE_ONLY, Policy.NEVER):
            cause = f"is a hook, and {wish.mark} on the live object forbids running it"
            raise ManifestError([hook.problem(cause, "Remove that mark")])
        if hook.is_replaced and not (live.applied_by_us or ctx.adopts):
            raise ManifestError(
                [hook.problem("exists, and gitsync did not make it", "Delete it, or sync with --adopt")]
            )
        if hook.is_replaced and not is_set(hook.body, marks.RECREATE):
            collateral = await find_collateral(ctx.api, ctx.cluster.discovery, {hook.id: live})
            if hook.id in collateral.data:
                cause = f"is a hook, and making it anew {collateral.describe(hook.id)}"
                raise ManifestError(
                    [hook.problem(cause, f'To allow that, annotate it with {marks.RECREATE}: "true"')]
                )

    async def _cannot_exist_yet(self, desired: Desired) -> bool:
        """Its kind or its namespace is still to come. Raises ApiError for what is wrong all the same."""
        if not self._ctx.live.is_served(desired.resource):
            return True
        if desired.id.namespace not in self.cures.new_namespaces:
            if refusal := self._ctx.live.refusal(desired.resource, desired.id):
                raise refusal.with_traceback(None)
            return False
        if fault := await own_fault(self._ctx.api, desired.resource, in_another_namespace(desired.body)):
            await self._raise_unless_curable(fault, desired)
        return True

    async def _raise_unless_curable(self, error: ApiError, desired: Desired) -> None:
        if in_the_way(error, desired, self._departing):
            if "already allocated" in error.message:
                await immutable.validate_replacement(self._ctx, desired, desired.body)
        elif not self.cures.may_cure(error, desired):
            raise error


def _unchecked(ctx: Context, candidate: Candidate, live: LiveObject, current: Json) -> Step:
    found = stated_differences(current, overlay_for(ctx, candidate, current).body)
    return update_step(candidate, live, current, found)


def _runs_again(candidate: Candidate, current: Json) -> bool:
    run = candidate.entry.run if candidate.entry else None
    if run is None or candidate.cause is Cause.RERUN:
        return run is not None
    verdict = assess(current)
    return differs(run.key, candidate.desired.run_key) and (verdict.final or verdict.health is Health.HEALTHY)
