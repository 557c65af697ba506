"""Files to objects, cached by everything that a render read."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from gitsync.config.app import App
from gitsync.config.names import fleet_of
from gitsync.model.errors import GitsyncError, ManifestError, Problem
from gitsync.model.events import Listener, Rendered
from gitsync.model.masks import Masks
from gitsync.model.redact import mask, masking
from gitsync.render.artifact import copies_in, in_repository, traced_to_repository
from gitsync.render.checkout import Checkout
from gitsync.render.cluster import ClusterReader
from gitsync.render.imported import Prepared, is_prepared, prepare
from gitsync.render.job import CapabilitySource, Downloads, Job
from gitsync.render.pipeline import Build, Pipeline
from gitsync.render.plain import ParsedFiles
from gitsync.render.reads import Capabilities, Reads
from gitsync.render.result import Part, Render, RenderFailed
from gitsync.render.siblings import Siblings
from gitsync.source.charts import Charts
from gitsync.source.threads import HostNeeded, in_thread, offline
from gitsync.source.tree import Entry, Tree
from gitsync.tools.run import MAX_RUNNING

__all__ = ["Capabilities", "Reads", "Render", "Renderer"]

# The tip, and the revision that drift is repaired from.
RENDERS_KEPT = 2

_SETTINGS = {"path", "namespace", "include", "exclude", "helm", "kustomize", "patches"}
_SETTINGS |= {
    "renderer",
    "substitute",
    "substitute_from",
    "decryption",
    "flux",
    "argocd",
    "children",
    "secrets",
}
_NOTHING = Render((), (), Reads())


@dataclass(frozen=True, eq=False)
class _Outcome:
    settings: str
    reads: Reads
    result: Render | list[Problem]
    builds: dict[str, Build]
    parts: dict[str, Part]  # keeps them in the shared cache of parsed files

    def deliver(self) -> Render:
        if isinstance(self.result, Render):
            return self.result
        raise RenderFailed(self.result, self.reads)


@dataclass
class _Flight:
    job: Job
    task: asyncio.Task[_Outcome]
    callers: int = 0


@dataclass
class _Memory:
    masks: Masks
    app: App | None = None
    settings: str = ""
    outcomes: list[_Outcome] = field(default_factory=list)  # the last used comes first
    flights: dict[tuple[str, Entry | None, bool], _Flight] = field(default_factory=dict)
    prepared: tuple[tuple[App, Entry | None], Prepared] | None = None
    siblings: list[Siblings] = field(default_factory=list)  # under its last settings, and the ones before

    def prepare(self, app: App, tree: Tree) -> tuple[App, Tree]:
        """Blocks, but only for an imported app at a new revision."""
        if not is_prepared(app):
            return app, tree
        last, root = self.prepared, tree.entry("")
        if not last or last[0][0] is not app or last[0][1] != root:
            last = self.prepared = (app, root), prepare(app, tree)
        return last[1].app, last[1].over(tree)

    def settings_of(self, app: App) -> str:
        # As JSON, because in Python `true` equals `1`.
        if app is not self.app:
            self.app, self.settings = app, app.model_dump_json(include=_settings_in(app))
        return self.settings

    def keep(self, outcome: _Outcome) -> None:
        """A run of broken commits does not push out the renders that worked."""
        recent = [outcome, *(other for other in self.outcomes if other is not outcome)]
        renders = [other for other in recent if isinstance(other.result, Render)][:RENDERS_KEPT]
        failures = [other for other in recent if not isinstance(other.result, Render)][:1]
        self.outcomes = [other for other in recent if other in renders or other in failures]


def _tell(ended: Callable[[Render | None], None], task: asyncio.Task[_Outcome]) -> None:
    result = None if task.cancelled() or task.exception() else task.result().result
    ended(result if isinstance(result, Render) else None)


def _settings_in(app: App) -> set[str]:
    return _SETTINGS | ({"ignore"} if any(rule.jq for rule in app.ignore) else set())


class Renderer:
    def __init__(
        self,
        listener: Listener | None = None,
        charts: Charts | None = None,
        downloads: Downloads = Downloads.ALL,
    ) -> None:
        self._downloads = downloads
        self._listener, self._charts = listener, charts or Charts()
        self._apps: dict[str, _Memory] = {}
        self._parsed_files: ParsedFiles = WeakValueDictionary()
        self._masks: WeakValueDictionary[str, Masks] = WeakValueDictionary()
        self._siblings: WeakValueDictionary[tuple[str, str, bool], Siblings] = WeakValueDictionary()
        self._turns = asyncio.Semaphore(MAX_RUNNING)

    def masks(self, app_name: str) -> Masks:
        """Each render of the app adds to them, be it a failed one. A fleet's targets share theirs."""
        return self._masks.setdefault(fleet_of(app_name), Masks())

    async def render(
        self,
        app: App,
        tree: Tree,
        capabilities: CapabilitySource | None = None,
        cluster: ClusterReader | None = None,
    ) -> Render:
        """The same Render object for as long as the app's settings and inputs are the same.

        Raises ManifestError with all problems together, or another GitsyncError.
        """
        if app.declared and app.declared.problems:
            raise ManifestError(app.declared.problems)
        if app.declared and app.declared.is_gone:
            return _NOTHING
        memory = self._apps.get(app.name) or self._apps.setdefault(app.name, _Memory(self.masks(app.name)))
        copies: Mapping[str, str] = {}
        if is_prepared(app):
            app, tree = await in_thread(partial(memory.prepare, app, tree))
            copies = copies_in(tree)
        settings = memory.settings_of(app)
        for outcome in memory.outcomes:
            reads = outcome.reads
            if outcome.settings != settings or not reads.hold_in(tree):
                continue
            if reads.depend_on_cluster and reads.capabilities != (capabilities and await capabilities()):
                continue
            if cluster and not await cluster.still_hold(reads, has_failed=isinstance(outcome.result, list)):
                continue
            if outcome is not memory.outcomes[0]:
                memory.keep(outcome)
            return outcome.deliver()
        key = settings, tree.entry(""), capabilities is None
        siblings = (
            self._siblings_of(app, memory, cluster is None)
            if app.member and key not in memory.flights
            else None
        )
        if siblings and (render := await siblings.render_for(app, tree, capabilities, cluster)):
            memory.keep(_Outcome(settings, render.reads, render, {}, {}))
            return render
        if key not in memory.flights:
            job = Job(
                app,
                Checkout(tree),
                capabilities,
                self._turns,
                cluster,
                charts=self._charts,
                downloads=self._downloads,
            )
            with masking(memory.masks):
                memory.flights[key] = _Flight(
                    job, asyncio.create_task(self._render(job, memory, settings, copies))
                )
            if siblings:
                memory.flights[key].task.add_done_callback(partial(_tell, siblings.follow(tree)))
        flight = memory.flights[key]
        flight.callers += 1
        try:
            return (await asyncio.shield(flight.task)).deliver()
        finally:
            flight.callers -= 1
            if not flight.callers:
                del memory.flights[key]
                # Nobody wants it any more: end its programs, and see its folder removed.
                if flight.task.cancel():
                    await asyncio.gather(flight.task, return_exceptions=True)

    def _siblings_of(self, app: App, memory: _Memory, is_offline: bool) -> Siblings:
        """Other renders note it among their reads if they use the namespace."""
        names = _settings_in(app) - (set() if app.argocd or app.flux else {"namespace"})
        siblings = self._siblings.setdefault(
            (fleet_of(app.name), app.model_dump_json(include=names), is_offline), Siblings()
        )
        memory.siblings = [siblings, *(each for each in memory.siblings if each is not siblings)][
            :RENDERS_KEPT
        ]
        return siblings

    def is_unchanged_in(self, app: App, tree: Tree) -> bool:
        """Whether all that the app's last render read, be it a failed one, is the same in this tree."""
        memory = self._apps.get(app.name)
        if app.declared and (app.declared.problems or app.declared.is_gone):
            return False
        if not (memory and memory.outcomes):
            return False
        try:
            with offline():
                prepared, tree = memory.prepare(app, tree)
        except (GitsyncError, HostNeeded):
            return False
        last = memory.outcomes[0]
        overridden = prepared is not app and memory.settings_of(prepared) != last.settings
        return not overridden and last.reads.hold_in(tree)

    def paths_read(self, app_name: str) -> set[str]:
        """By its last renders, and so far by those under way."""
        if (memory := self._apps.get(app_name)) is None:
            return set()
        ended = (each.reads.files for each in memory.outcomes)
        return set[str]().union(*ended, *(list(each.job.reads.files) for each in memory.flights.values()))

    def forget(self, app_name: str) -> None:
        self._apps.pop(app_name, None)

    async def _render(self, job: Job, memory: _Memory, settings: str, copies: Mapping[str, str]) -> _Outcome:
        started = time.monotonic()
        earlier = [outcome for outcome in reversed(memory.outcomes) if outcome.settings == settings]
        builds = {folder: build for outcome in earlier for folder, build in outcome.builds.items()}
        pipeline = Pipeline(job, self._parsed_files, builds)
        result: Render | list[Problem]
        try:
            result = traced_to_repository(await pipeline.run(), copies)
        except ManifestError as error:
            result = [
                replace(each, cause=mask(each.cause), where=in_repository(each.where, copies))
                for each in error.problems
            ]
        reads = result.reads if isinstance(result, Render) else job.reads.freeze()
        outcome = _Outcome(settings, reads, result, pipeline.builds, pipeline.parts)
        if isinstance(result, Render):
            if self._listener:
                self._listener(Rendered(job.app.name, len(result.manifests), time.monotonic() - started))
        elif not reads.are_repeatable:
            return outcome
        # A render of another commit, with the same reads, may have finished meanwhile.
        for other in memory.outcomes:
            if (other.settings, other.reads) == (settings, reads):
                outcome = other
        memory.keep(outcome)
        return outcome
