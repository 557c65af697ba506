"""One commit of one app, rendered and prepared."""

from dataclasses import dataclass
from functools import partial

from gitsync.config.app import App
from gitsync.model.commit import Commit
from gitsync.model.errors import Problem
from gitsync.render.renderer import Render
from gitsync.source.tree import Snapshot
from gitsync.state.key import DigestKey
from gitsync.sync.check.own_faults import faults_of_the_rest
from gitsync.sync.check.report import report
from gitsync.sync.desired import DesiredApp
from gitsync.sync.engine import Engine
from gitsync.sync.prepare.preparation import Preparation, Refused, needs_key

DISCOVERY_SECONDS = 30
# The tip, and the revision that drift is repaired from.
PREPARED_KEPT = 2


@dataclass(frozen=True)
class Revision:
    snapshot: Snapshot
    desired: DesiredApp
    key: DigestKey | None

    @property
    def commit(self) -> Commit:
        return self.snapshot.commit


@dataclass(frozen=True)
class _Prepared:
    render: Render
    app: App
    generation: int
    desired: DesiredApp
    key: DigestKey | None


async def render_app(engine: Engine, app: App, snapshot: Snapshot) -> Render:
    return await engine.loader.renderer.render(app, snapshot.tree, partial(engine.capabilities, app))


class Revisions:
    """Gives the identical DesiredApp while the render, the settings and the served kinds stay the same."""

    def __init__(self, engine: Engine, *, read_only: bool = False) -> None:
        self._engine, self._read_only = engine, read_only
        self._prepared: list[_Prepared] = []
        self._other_faults: tuple[Render, App, list[Problem]] | None = None

    async def at(self, app: App, snapshot: Snapshot) -> Revision:
        """Raises ManifestError with everything that is wrong."""
        render = await render_app(self._engine, app, snapshot)
        discovery = self._engine.cluster(app.cluster).discovery
        await discovery.refresh(max_age=DISCOVERY_SECONDS)
        for known in self._prepared:
            if known.render is render and known.app is app and known.generation == discovery.generation:
                break
        else:
            try:
                known = await self._prepare(app, render, snapshot.commit.revision)
            except Refused as refused:
                raise report(refused.problems + await self._faults_beside(refused, app, render)) from None
        self._prepared = [known, *(each for each in self._prepared if each is not known)][:PREPARED_KEPT]
        return Revision(snapshot, known.desired, known.key)

    async def _prepare(self, app: App, render: Render, revision: str) -> _Prepared:
        engine, key = self._engine, None
        if needs_key(app, render):
            if not self._read_only:
                await engine.make_state_namespace()
            key = await engine.key.get(create=not self._read_only)
        destination = await engine.destination(app)
        discovery = destination.cluster.discovery
        preparation = partial(Preparation, app, destination.bounds, engine.store.namespace, discovery, key)
        try:
            desired = preparation().of(render, revision)
        except Refused as refused:
            if not refused.unknown_kinds:
                raise
            await discovery.refresh()
            desired = preparation().of(render, revision)
        return _Prepared(render, app, discovery.generation, desired, key)

    async def _faults_beside(self, refused: Refused, app: App, render: Render) -> list[Problem]:
        """Remembered, as a daemon comes back to a broken commit again and again."""
        known = self._other_faults
        if known is None or known[0] is not render or known[1] is not app:
            inventory = (await self._engine.store.read(app.name)).inventory
            faults = await faults_of_the_rest(await self._engine.destination(app), refused.rest, inventory)
            known = self._other_faults = render, app, faults
        return known[2]
