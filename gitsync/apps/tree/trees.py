"""The provider of the apps that are declared in Git. It keeps them up to date, and says where it is not."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gitsync.apps.tips import Tips
from gitsync.apps.tree import order
from gitsync.apps.tree.alerts import Listeners, listeners_of
from gitsync.apps.tree.children import Child
from gitsync.apps.tree.contents import Contents
from gitsync.apps.tree.reading import Reader
from gitsync.apps.tree.resolve import Known, Pass
from gitsync.apps.tree.surroundings import TREE, ClusterReads, Surroundings
from gitsync.config.app import App
from gitsync.model.errors import Problem
from gitsync.model.fields import format_path
from gitsync.render.reads import Kind
from gitsync.render.result import Render, RenderFailed

# Passes take at most a fifth of the time.
REST_PER_PASS = 4
MAX_ROUNDS = 3


class Doubt(NamedTuple):
    """Why an app's settings, or its list of children, may not be those of the newest commit."""

    app: str  # whose render would tell; empty for any
    because: str
    is_pending: bool


class Trees:
    def __init__(self, tips: Tips, surroundings: Surroundings, refresh: Callable[[], None]) -> None:
        """`refresh` has the registry call `grow` again."""
        self._surroundings, self._refresh = surroundings, refresh
        reads = surroundings.read and ClusterReads(surroundings.read, self._schedule)
        self._known = Known(surroundings, reads)
        self._reader = Reader(tips, self._known, self._has_read)
        self.listeners = Listeners()
        self._configured: Mapping[str, App] = {}
        self._apps: Mapping[str, App] = {}
        self._below: Mapping[str, list[str]] = {}
        self._unapplied: set[str] = set()  # read, and waiting for a pass
        self._known_parents: set[str] = set()  # by their records
        self._own_settings: dict[str, tuple[App, object, App]] = {}
        self._registered: set[str] = set()
        self.altered: set[str] = set()  # their status has to change, though their settings are the same
        self._timer: asyncio.TimerHandle | None = None
        self._rests_until, self._quiet = 0.0, asyncio.Event()

    @property
    def children(self) -> Mapping[str, Child]:
        return self._known.children

    @property
    def contents(self) -> Mapping[str, Contents]:
        return self._known.contents

    @property
    def is_busy(self) -> bool:
        return bool(self._reader.tasks or self._timer or (self._known.reads and self._known.reads.is_busy))

    async def settled(self) -> None:
        while self.is_busy:
            self._quiet.clear()
            await self._quiet.wait()

    def grow(self, configured: Mapping[str, App]) -> dict[str, App]:
        """The roots and all that they declare. An app whose settings are the same stays the identical App."""
        started, known, before = time.monotonic(), self._known, self._summary()
        self._configured, records = configured, self._surroundings.records()
        self._known_parents = {name for name, each in records.items() if each.status.declarations}
        for _ in range(MAX_ROUNDS):  # An app that comes or goes may hold what others name.
            known.index.rebuild({**self._apps}, known.children, known.contents)
            (done := Pass(known, configured, records)).run()
            known.translations = done.translations
            self._apps = done.apps
            if not known.index.rebuild(done.apps, done.children, known.contents):
                break
        roots = {name: self._with_own_settings(app, done) for name, app in configured.items() if app.children}
        self._keep_identical(done)
        self._below = _by_parent(done.children)
        readable = {name: each.app for name, each in done.children.items() if _is_readable(each)}
        self._reader.keep(roots | readable, configured)
        is_busy = bool(self._reader.tasks or (known.reads and known.reads.is_busy))
        done.add_undeclared(is_busy)
        self._order(done, is_busy)
        self._keep_identical(done)
        known.children, self.listeners = done.children, listeners_of(known, done)
        self._apps = roots | {name: each.app for name, each in done.children.items()}
        for name in known.contents.keys() - self._apps.keys():
            del known.contents[name]
        self._rests_until = time.monotonic() + REST_PER_PASS * (time.monotonic() - started)
        self._passed(before)
        return {name: app for name, app in self._apps.items() if not self._is_new_and_unknown(name)}

    def doubt(self, name: str) -> Doubt | None:
        child, pending = self.children.get(name), None
        if child and child.waits and not child.is_pending:
            return Doubt("", child.waits, is_pending=False)
        holders = (each.holder for each in (child.uses if child else ()))
        for other in dict.fromkeys((*self.ancestors(name), *holders, name)):
            if other in self._reader.tasks or other in self._unapplied:
                pending = pending or Doubt(other, f"app {other} is being rendered", is_pending=True)
            elif other != name and self._has_failed(other):
                return Doubt(other, f"it is declared in app {other}, which does not render", is_pending=False)
        may_come = (
            child
            and child.is_unsure
            and not self._known_parents.isdisjoint((*self._reader.tasks, *self._unapplied))
        )
        if pending is None and child and (child.is_pending or may_come):
            return Doubt(
                "", "the apps that may declare it, or what it names, are being rendered", is_pending=True
            )
        return pending

    def ancestors(self, name: str) -> list[str]:
        """The parent first."""
        found: list[str] = []
        while (child := self.children.get(name)) and (name := child.lineage.parent) not in found:
            found.append(name)
        return found

    def children_of(self, name: str) -> Sequence[str]:
        return self._below.get(name, ())

    def dependencies(self, name: str) -> list[str]:
        """The apps that it depends on, each with those below it that count towards its readiness."""
        return self._dependencies(name, self.children)

    def unsettled(self) -> list[str]:
        """The apps whose renders may yet bring children."""
        return sorted({*self._reader.tasks, *self._unapplied})

    def sources(self) -> Iterator[App]:
        """Those that only generators and values files name."""
        return (source for each in self.contents.values() for source, _ in each.sources.values())

    def note(self, app: App, render: Render | None) -> None:
        """Takes word of the app's own render, which is another where something in the cluster has changed."""
        contents = self.contents.get(app.name)
        if (
            render
            and contents
            and app.name not in self._reader.tasks
            and (contents.error or render is not contents.render)
        ):
            self.read_again(app.name)

    def read_again(self, name: str) -> None:
        app, child = self._apps.get(name), self.children.get(name)
        if app and app.children and (child is None or _is_readable(child)):
            self._reader.doubted.add(name)
            self._reader.follow(app, self._configured[child.lineage.root if child else name])

    def retry(self, *, only_lacking: bool) -> None:
        """For what no commit and no watch tells of: a Secret, or a host that is back."""
        if self._known.reads:
            self._known.reads.refresh(only_lacking=only_lacking)
        for name, each in () if only_lacking else list(self.contents.items()):
            if each.error or any(declaration.problems for declaration in each.declarations):
                self.read_again(name)
        if not only_lacking:
            self._schedule()

    def records_changed(self) -> None:
        self._schedule()

    async def close(self) -> None:
        await self._reader.close()
        if self._known.reads:
            await self._known.reads.close()
        if self._timer:
            self._timer.cancel()

    def _dependencies(self, name: str, children: Mapping[str, Child]) -> list[str]:
        named = (
            children[name].needs
            if name in children
            else self._configured[name].depends_on
            if name in self._configured
            else ()
        )
        found, above, pending = dict.fromkeys(named), {name}, list(named)
        while (child := children.get(name)) and (name := child.lineage.parent) not in above:
            above.add(name)
        while pending:
            if (other := pending.pop()) not in above:
                awaits = children[other].translated.awaits if other in children else None
                below = (each for each in self.children_of(other) if each not in found and each not in above)
                new = [
                    each
                    for each in below
                    if children[each].lineage.is_automatic
                    and (awaits is None or children[each].declared_by in awaits)
                ]
                found |= dict.fromkeys(new)
                pending += new
        return list(found)

    def _has_failed(self, name: str) -> bool:
        child, contents = self.children.get(name), self.contents.get(name)
        return bool((child and child.problems) or (contents and contents.error))

    def _is_new_and_unknown(self, name: str) -> bool:
        child = self.children.get(name)
        return bool(child and child.is_pending and child.problems and name not in self._registered)

    def _order(self, done: Pass, is_busy: bool) -> None:
        """What names something that nothing declares is wrong only if no app is still to render."""
        contents = self.contents.values()
        unread = next((each.app.name for each in contents if each.snapshot is None and each.unread), None)
        failed = next(
            (each.app.name for each in contents if _awaits_values(each) and each.app.name in done.apps), None
        )
        lacking = {
            name: list(each.translated.missing)
            for name, each in done.children.items()
            if each.translated.missing
        }
        for child, need in list(order.link(done.children, {*self._configured, *done.children})):
            if (child.lineage.root, need.name) in done.of_roots:  # A child waits for its root anyway.
                continue
            assert child.declaration
            cause = (
                f"{child.declared_by}: {format_path(need.path)}: nothing declares {str(need.name).strip()}"
            )
            if child.app.name in lacking or not child.problems:
                lacking.setdefault(child.app.name, []).append(need.name)
            if unread:
                child.waits = f"{cause}, unless app {unread} does"
            elif is_busy:
                child.is_pending = True
            else:
                done.stop(child, Problem(cause, where=child.declaration.where(need.path)))
        for name, missing in lacking.items():
            child, is_secret = done.children[name], missing[0].kind == "Secret"
            child.is_pending |= is_busy
            if child.problems and (is_secret or failed or unread):
                where = "" if is_secret else f". App {failed or unread} may declare it"
                child.waits = f"it needs {str(missing[0]).strip()}, which does not exist yet{where}"
        for cycle in order.cycles(done.children, lambda name: self._dependencies(name, done.children)):
            child = done.children[cycle[0]]
            assert child.declaration
            cause = (
                f"{child.declared_by}: these apps would wait for each other for ever: {' -> '.join(cycle)}"
            )
            done.stop(
                child, Problem(cause, "Remove one link", child.declaration.where(("spec", "dependsOn")))
            )
            child.needs = ()

    def _keep_identical(self, done: Pass) -> None:
        for name, child in done.children.items():
            last = self.children[name].app if name in self.children else None
            if last and last is not child.app and last.model_dump_json() == child.app.model_dump_json():
                if child.app is child.translated.named.get(name):
                    child.translated.named[name] = last
                child.app = last

    def _with_own_settings(self, root: App, done: Pass) -> App:
        """They change once for each commit, so that a root whose patches undo themselves comes to rest."""
        contents, last = self.contents.get(root.name), self._own_settings.get(root.name)
        snapshot, settings = contents and contents.snapshot, done.own_settings.get(root.name)
        app = root.model_copy(update=settings) if settings else root
        if last and last[0] is root and (last[1] is snapshot or last[2] == app):
            return last[2]
        self._own_settings[root.name] = root, snapshot if settings or last else object(), app
        return app

    def _has_read(self, name: str, earlier: Contents | None) -> None:
        contents = self.contents[name]
        had = (
            (list(earlier.declarations), bool(earlier.error), earlier.sources.keys())
            if earlier
            else ([], False, set())
        )
        if (
            contents.declarations
            or had != ([], bool(contents.error), contents.sources.keys())
            or not self._reader.tasks
        ):
            self._unapplied.add(name)
            self._schedule()
        else:
            self._surroundings.announce((TREE, name))

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(
                self._rests_until - time.monotonic(), self._refresh
            )

    def _summary(self) -> dict[str, object]:
        def declared(child: Child | None) -> object:
            return child and (child.lineage, child.declaration and child.declaration.manifest.body)

        return {name: (len(self.children_of(name)), declared(self.children.get(name))) for name in self._apps}

    def _passed(self, before: dict[str, object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, names, self._unapplied = None, self._unapplied, set()
        self._registered = {name for name in self._apps if not self._is_new_and_unknown(name)}
        self.altered.update(name for name, each in self._summary().items() if before.get(name, each) != each)
        if failed := set(filter(self._has_failed, names)):
            self.altered.update(name for name in self.children if not failed.isdisjoint(self.ancestors(name)))
        for name in (*names, ""):
            self._surroundings.announce((TREE, name))
        self._quiet.set()


def _awaits_values(contents: Contents) -> bool:
    return isinstance(contents.error, RenderFailed) and bool(contents.error.reads.of_kind(Kind.AWAITED))


def _is_readable(child: Child) -> bool:
    return (
        child.app.children
        and child.declaration is not None
        and not (child.problems or child.translated.is_unread)
    )


def _by_parent(children: Mapping[str, Child]) -> dict[str, list[str]]:
    below = defaultdict(list)
    for name, child in children.items():
        below[child.lineage.parent].append(name)
    return dict(below)
