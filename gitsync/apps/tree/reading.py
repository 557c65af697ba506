"""Renders the apps that may declare others, each beside the rest, and knows which of them are up to date."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from gitsync.apps.declared.argocd_sources import source_of, take_git
from gitsync.apps.declared.draft import Draft
from gitsync.apps.declared.resource import Resource
from gitsync.apps.tips import Tips
from gitsync.apps.tree.contents import Contents, Declaration
from gitsync.apps.tree.expansion import Expansion, not_fetched
from gitsync.apps.tree.home import home_of
from gitsync.apps.tree.inherit import child_app
from gitsync.apps.tree.resolve import Known
from gitsync.apps.tree.surroundings import Unread
from gitsync.config.app import App
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import mask_for_any_app, masking
from gitsync.render.imported import is_same_in
from gitsync.render.result import Render
from gitsync.source.sources import source_key

# How long a repository's default branch is taken to stay.
HOME_SECONDS = 900

_log = logging.getLogger(__name__)


class Reader:
    def __init__(self, tips: Tips, known: Known, has_read: Callable[[str, Contents | None], None]) -> None:
        """`has_read` is given the app's name and its contents before."""
        self._tips, self._known, self._has_read = tips, known, has_read
        self.tasks: dict[str, tuple[App, asyncio.Task[None]]] = {}
        self.doubted: set[str] = (
            set()
        )  # to be read again, though neither their files nor their settings have changed
        self._cancelled: set[asyncio.Task[None]] = set()
        self._homes: dict[str, tuple[App, float]] = {}

    def keep(self, apps: Mapping[str, App], roots: Mapping[str, App]) -> None:
        """Starts to read those that are not up to date."""
        for name, (app, task) in list(self.tasks.items()):
            if apps.get(name) is not app:
                del self.tasks[name]
                self._cancelled.add(task)
                task.add_done_callback(self._cancelled.discard)
                task.cancel()
        for name, app in apps.items():
            self.follow(app, roots[app.declared.root if app.declared else name])

    def follow(self, app: App, root: App) -> None:
        if app.name not in self.tasks and (app.name in self.doubted or not self._is_current(app)):
            self.doubted.discard(app.name)
            self.tasks[app.name] = app, asyncio.create_task(self._run(app, root))

    async def close(self) -> None:
        self.keep({}, {})
        await asyncio.gather(*self._cancelled, return_exceptions=True)

    def _is_current(self, app: App) -> bool:
        contents, tips = self._known.contents.get(app.name), self._tips
        if (
            contents is None
            or contents.app is not app
            or tips.versions.resolved(app).app is not contents.exact
        ):
            return False
        if any((tips.of(source).snapshot or read) is not read for source, read in contents.sources.values()):
            return False
        earlier, snapshot, render = contents.snapshot, tips.of(app).snapshot, contents.render
        if snapshot is earlier or snapshot is None:
            return True
        if not (
            earlier
            and render
            and not contents.error
            and is_same_in(app, render.reads, earlier.tree, snapshot.tree)
        ):
            return False
        contents.snapshot = snapshot
        return True

    async def _run(self, app: App, root: App) -> None:
        earlier = self._known.contents.get(app.name)
        contents = Contents(app, self._tips.versions.resolved(app).app, None)
        try:
            await self._read(contents, root, earlier)
        except Exception as error:
            if not isinstance(error, GitsyncError):
                _log.error("an internal error", exc_info=error)
                error = GitsyncError(
                    f"gitsync met an internal error ({mask_for_any_app(repr(error))[:300]}). Please report it"
                )
            contents.error = error
            await self._fall_back(contents, root, earlier)
        del self.tasks[app.name]
        self._known.contents[app.name] = contents
        self.follow(app, root)
        self._has_read(app.name, earlier)

    async def _read(self, contents: Contents, root: App, earlier: Contents | None) -> None:
        app, surroundings = contents.app, self._known.surroundings
        if surroundings.is_offline and source_key(app) != source_key(root):
            contents.unread = [not_fetched(app)]
            return
        contents.snapshot = await self._tips.known(app)
        if app.declared is None:
            await self._find_home(root)
        try:
            render = await surroundings.render(app, contents.snapshot)
        finally:
            contents.exact = (
                self._tips.versions.resolved(app).app if contents.exact is app else contents.exact
            )
        await self._expand(contents, render, root, earlier)

    async def _fall_back(self, contents: Contents, root: App, earlier: Contents | None) -> None:
        """On what it last declared or has applied, so that its children's drift is still repaired."""
        surroundings = self._known.surroundings
        record = surroundings.records().get(contents.app.name)
        if earlier and earlier.render:
            contents.render, contents.declarations = earlier.render, earlier.declarations
        elif record and record.status.declarations and record.status.applied_revision:
            with suppress(GitsyncError):
                render = await surroundings.render(contents.app, record.status.applied_revision)
                await self._expand(contents, render, root, None)

    async def _find_home(self, root: App) -> None:
        known = self._homes.get(root.name)
        if known is None or known[0] is not root or time.monotonic() > known[1]:
            try:
                home = await home_of(root, self._tips)
            except GitsyncError:
                if known is None or known[0] is not root:
                    raise
            else:
                self._known.homes[root.name], self._homes[root.name] = (
                    home,
                    (root, time.monotonic() + HOME_SECONDS),
                )

    async def _expand(self, contents: Contents, render: Render, root: App, earlier: Contents | None) -> None:
        app, known = contents.app, self._known

        async def source_for(declaration: Declaration, url: str | None, revision: str) -> App:
            child = known.children.get(app.name)
            scope = known.scope(known.place(root, app if child else root, child, declaration))
            body = declaration.body | {"spec": {"repoURL": url, "targetRevision": revision}}
            draft = Draft(Resource(body, declaration.name.namespace))
            try:
                if declaration.name.kind == "App":
                    draft.fields = {
                        key: value for key, value in source_of(url or "", revision).items() if value
                    }
                else:
                    take_git(scope, draft, draft.resource.spec)
            except Unread as unread:
                await asyncio.shield(unread.task)
                return await source_for(declaration, url, revision)
            if source := child_app(draft, scope):
                return source
            raise GitsyncError(draft.doubts[0].text)

        expansion = Expansion(app, root, self._tips, known.surroundings, source_for, earlier)
        with masking(render.masks):
            contents.declarations = await expansion.declarations(render)
        contents.render, contents.unread = render, render.unread
        contents.sources, contents.templates = expansion.sources, expansion.templates
