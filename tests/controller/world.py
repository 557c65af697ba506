"""One app in a simulated repository and cluster, reconciled by the real pure core.

Real: deciding, gates, pins, the prune guards, drift triage, status, history, alerts, requeue times and
the stored form of the record. Simulated: whatever reads or writes a cluster.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from gitsync.config.app import App
from gitsync.controller import pins
from gitsync.controller.alerts import alerts_for
from gitsync.controller.decide import decide
from gitsync.controller.findings import Findings
from gitsync.controller.requeue import next_due
from gitsync.controller.situation import Goal, Retry, Situation
from gitsync.controller.status import next_record
from gitsync.engine.assess.verdicts import Assessment, wanted_objects
from gitsync.engine.decision import Deploy, Repair, Wait
from gitsync.engine.desired import Desired, DesiredApp
from gitsync.engine.execute import Result
from gitsync.engine.plan.candidates import Cause
from gitsync.engine.plan.drift import triage
from gitsync.engine.plan.plan import Known, Plan
from gitsync.engine.prune.candidates import Prune
from gitsync.engine.prune.holds import Proposal, hold_for
from gitsync.engine.rollout import Revision
from gitsync.engine.validate.step import Step
from gitsync.model.changes import Action, Change
from gitsync.model.commit import Commit
from gitsync.model.errors import ClusterUnreachable, ManifestError, Problem, SourceError
from gitsync.model.objects import ObjectId
from gitsync.model.status import Health, Outcome, SyncStatus, Verdict
from gitsync.state.encoding import decode, encode, fit
from gitsync.state.inventory import Entry, PruneCandidate
from gitsync.state.record import Record, Target
from gitsync.state.requests import Requests

START = datetime(2026, 1, 1, tzinfo=UTC)
TARGET = Target(repo="https://git.example.com/shop.git", source="git.example.com/shop", namespace="shop")
# Versions of an object with a story: it never gets ready, its dry run fails, or only its write does.
CRASHES, INVALID, REFUSED = "crashes", "invalid", "refused"
STARTUP = timedelta(seconds=20)


class Crash(Exception):
    pass


def key_of(name):
    return ObjectId("apps", "Deployment", "shop", name)


@dataclass(frozen=True)
class GitCommit:
    sha: str
    versions: dict | None  # None if it does not render

    def desired(self):
        objects = {key: Desired(key, None, {}, None, version) for key, version in self.versions.items()}
        return DesiredApp(objects, repr(sorted((key.name, each) for key, each in self.versions.items())))


class World:
    def __init__(self, **settings):
        self.app = App.model_validate({"name": "shop", "repo": TARGET.repo, "timeout": "2m"} | settings)
        self.now, self.commits, self.requests = START, [], Requests()
        self.live = {}  # each object's version, and when it got it
        self.stored, self.alerts, self.writes, self.deletions = None, [], [], []
        self.git_is_down = self.cluster_is_dark = self.is_rendering = False
        self.writes_until_crash = None
        self.restart()

    def restart(self):
        self.rollout, self.retry, self.due = None, Retry(), self.now

    def commit(self, versions):
        named = None if versions is None else {key_of(name): each for name, each in versions.items()}
        self.commits.append(GitCommit(f"{len(self.commits) + 1:x}".ljust(40, "-"), named))
        return self.commits[-1]

    def ask(self, **requests):
        self.requests = replace(self.requests, **requests)

    @property
    def record(self):
        return decode(self.stored, {}) if self.stored else Record("shop")

    @property
    def status(self):
        return self.record.status

    @property
    def is_green(self):
        return (self.status.sync, self.status.health) == (SyncStatus.SYNCED, Health.HEALTHY)

    def is_ready(self, key):
        version, since = self.live.get(key, (CRASHES, self.now))
        return version != CRASHES and self.now >= since + STARTUP

    def next_wake_up(self):
        """The reconcile's own wish, or the watch event of an object that gets ready."""
        ready = (since + STARTUP for _, since in self.live.values() if since + STARTUP > self.now)
        return min([*filter(None, [self.due]), *ready], default=None)

    def pass_time(self, seconds, after_each=lambda: None):
        end = self.now + timedelta(seconds=seconds)
        while (moment := self.next_wake_up()) and moment <= end:
            self.now = max(self.now, moment)
            self.reconcile()
            after_each()
        self.now = max(self.now, end)

    def situation(self, **changes):
        record = self.record
        situation = Situation(
            self.app, TARGET, record, self.requests, self._goal(record.status), self.rollout, retry=self.retry
        )
        return replace(situation, **changes)

    def reconcile(self, lasting=timedelta(0)):
        self.now += timedelta(milliseconds=10)
        situation = self.situation()
        decision = decide(situation, self.now)
        plan = self._plan(situation.record, decision)
        found = Findings(situation, decision, plan, self.now, plan.prune.inventory)
        try:
            result, inventory = self._execute(found)
        except Crash:
            self.restart()
            return
        health = self._assess(inventory)
        self.now += lasting
        done = found.after(self.now, result, health, inventory, ())
        record = next_record(done)
        self._save(record)
        self.alerts += alerts_for(done, record)
        self.rollout, self.retry = done.rollout if done.outcome is Outcome.RUNNING else None, done.retry
        seconds = next_due(done, record.status)
        self.due = None if seconds is None else self.now + timedelta(seconds=seconds)

    def _save(self, record):
        body, _ = encode(replace(record, status=fit(record.status)), "shop", self.record)
        body["metadata"]["uid"] = body["data"]["uid"] = "record"
        self.stored = body

    def _at(self, sha):
        return next(each for each in self.commits if each.sha == sha)

    def _goal(self, status):
        tip = self.commits[-1]
        render = tip.desired().digest if tip.versions is not None and not self.is_rendering else None
        automatic = pins.automatic_pin(self.app, status, self.requests, render, self.now)
        pinned = pins.pinned_attempt(status, self.requests, automatic, self.now)
        commit = self.wanted = self._at(pinned.commit.revision) if pinned else tip
        is_new = not status.commit or status.commit.revision != commit.sha
        goal = Goal(Revision(Commit(commit.sha)), is_new=is_new or bool(pinned))
        goal = replace(goal, is_pinned=bool(pinned), automatic_pin=automatic)
        if self.git_is_down and not pinned:
            return Goal(Revision(Commit("")), error=SourceError("the Git host does not answer"))
        if self.is_rendering:
            return goal
        if commit.versions is None:
            return replace(goal, error=ManifestError([Problem("is not YAML", where="web.yaml:1")]))
        desired = commit.desired()
        revision = Revision(Commit(commit.sha), desired.digest)
        return replace(goal, revision=revision, desired=desired, has_rendered=True)

    def _plan(self, record, decision):
        plan, deploys = Plan.empty(record, Known()), isinstance(decision, Deploy)
        if self.cluster_is_dark:
            return replace(plan, error=ClusterUnreachable("the cluster does not answer"))
        applied = {key: each.digest for key, each in record.inventory.items() if not each.prune}
        wanted = {key: each.digest for key, each in decision.desired.objects.items()} if deploys else applied
        if invalid := [Problem("is invalid", object=key) for key in wanted if wanted[key] == INVALID]:
            return replace(plan, error=ManifestError(invalid))
        if deploys or (isinstance(decision, Repair) and decision.desired):
            plan = replace(plan, prune=self._prune(record, decision))
        steps = [
            self._step(key, version, record.inventory.get(key))
            for key, version in wanted.items()
            if version and (applied.get(key) != version or self.live.get(key, [None])[0] != version)
        ]
        hands_off = isinstance(decision, Wait) and decision.hands_off
        drifted = [each for each in steps if each.cause is Cause.CLUSTER]
        repairs = triage(drifted, True, hands_off, lambda _: True, {}, self.now)
        return replace(plan, steps=tuple(each for each in steps if each.cause is Cause.GIT), repairs=repairs)

    def _step(self, key, version, entry):
        cause = Cause.CLUSTER if entry and entry.digest == version and not entry.prune else Cause.GIT
        action = Action.UPDATE if key in self.live else Action.CREATE
        change = Change(key, action, drift=cause is Cause.CLUSTER)
        return Step(Desired(key, None, {}, None, version), cause, entry, None, change)

    def _prune(self, record, decision):
        desired, standing, held = decision.desired, record.status.hold, record.held()
        inventory = {
            key: each._replace(prune=None) if desired.declares(key) else each
            for key, each in record.inventory.items()
            if desired.declares(key) or key in self.live
        }
        dropped = [key for key in inventory if not desired.declares(key)]
        proposed = [key for key in dropped if not (inventory[key].prune and key not in held)]
        is_approved = standing and decision.consent.hold == standing.id and set(proposed) <= set(held)
        size = sum(not each.prune or key in proposed for key, each in record.inventory.items())
        proposal = Proposal(proposed, size, empties_app=not desired.objects)
        reverted = any(map(desired.declares, held))
        hold = None if is_approved else hold_for(proposal, standing, held, reverted, self.now)
        for key in dropped:
            state = "held" if hold and key in proposed else "cleared"
            inventory[key] = inventory[key]._replace(prune=PruneCandidate("", state, False))
        return Prune(inventory, {}, hold)

    def _execute(self, found):
        plan, inventory, written = found.plan, dict(found.inventory), Counter()
        if plan.error:
            return Result(error=plan.error), inventory
        steps, deploys = (*plan.steps, *plan.repairs.steps), isinstance(found.decision, Deploy)
        may_prune = deploys or (isinstance(found.decision, Repair) and found.decision.desired)
        going = [key for key, each in inventory.items() if each.prune and may_prune and not plan.prune.hold]
        if steps or going:
            intended = {each.desired.id: Entry("v1", "deployments") for each in plan.steps}
            self._save(replace(next_record(found), inventory=inventory | intended))
        for step in steps:
            key, version = step.desired.id, step.desired.digest
            if version == REFUSED:
                error = ManifestError([Problem("is refused by a webhook", object=key)])
                return Result(error=error, is_touched=True, written=written), inventory
            if self.live.get(key, [None])[0] != version:
                self._write(key, version)
                written[step.action] += 1
            inventory[key] = Entry("v1", "deployments", "uid", version)
        for key in going:
            self._write(key, None)
            self.deletions.append(key)
            written[Action.PRUNE] += 1
            del inventory[key]
        reverted = tuple(each.change for each in plan.repairs.steps)
        return Result(deploys, bool(plan.steps), written=written, reverted=reverted), inventory

    def _write(self, key, version):
        if self.writes_until_crash == 0:
            self.writes_until_crash = None
            raise Crash
        self.writes_until_crash = self.writes_until_crash and self.writes_until_crash - 1
        self.writes.append(key)
        self.live.pop(key, None)
        if version:
            self.live[key] = version, self.now

    def _assess(self, inventory):
        keys = wanted_objects(inventory)
        if self.cluster_is_dark:
            return Assessment(dict.fromkeys(keys, Verdict(Health.UNKNOWN, "Its cluster cannot be reached")))
        unready = (key for key in keys if not self.is_ready(key))
        return Assessment(dict.fromkeys(unready, Verdict(Health.PROGRESSING, "0 of 1 pods are ready")))
