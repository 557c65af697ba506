"""The demo's commits. After each, gitsync's verdict is checked against the cluster itself."""

import shlex
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from gitsync.cli.demo_setup import APP, OVERLAY, Daemon, Repository, own_namespace, running_daemon
from gitsync.cli.lines import BLANK, Line, Span, line, show, terminal_width
from gitsync.cli.records import Records, Where, open_records
from gitsync.cli.status_view import Report
from gitsync.cli.words import DONE, state, totals
from gitsync.cluster.discovery import CONFIG_MAPS, PODS, Resource
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import Json, dig
from gitsync.state.views import AppView
from gitsync.view.advice import causes

# A real cluster has images to pull.
STEP_SECONDS = 300
KUSTOMIZATION = f"{OVERLAY}/kustomization.yaml"
OLD_TAG, NEW_TAG, BAD_TAG = "1.27-alpine", "1.28-alpine", "missing"
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff")
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", True)
SERVICES = Resource("", "v1", "Service", "services", True)


async def tour(folder: Path, kubeconfig: Path, namespace: str, *, once: bool) -> None:
    repository = Repository(folder)
    async with AsyncExitStack() as stack:
        where = Where(str(kubeconfig), state_namespace=namespace)
        records = await stack.enter_async_context(open_records(where, watch=True))
        await stack.enter_async_context(own_namespace(records.api, namespace))
        revision = repository.push("Open the shop")
        daemon = await stack.enter_async_context(
            running_daemon(folder, repository.url, kubeconfig, namespace)
        )
        show([line(f"The daemon syncs {OVERLAY} of a new Git repository to namespace {namespace}.")])
        show([line("Dashboard: ", Span(daemon.dashboard, "bold cyan"), wrap=False)])

        steps = _Steps(repository, daemon, records, namespace)
        await steps.first_sync(revision)
        await steps.update()
        if once:
            await steps.prune()
            await steps.bad_image()
            await steps.fix()
        show(
            [BLANK, line(Span("$ gitsync status", "bold")), *Report.of(records, None).lines(terminal_width())]
        )
        if not once:
            show(things_to_try(folder, repository, daemon, kubeconfig, namespace))
            await follow(records, daemon)


@dataclass(frozen=True)
class _Steps:
    repository: Repository
    daemon: Daemon
    records: Records
    namespace: str

    async def first_sync(self, revision: str) -> None:
        heading("A first sync", revision, "Open the shop")
        await self._until_healthy(revision)
        await self._check_web(OLD_TAG)

    async def update(self) -> None:
        self.repository.replace("base/index.html", "Opening soon", "Now open")
        self.repository.replace(KUSTOMIZATION, OLD_TAG, NEW_TAG)
        await self._until_healthy(self._push("An update", "Announce the opening and upgrade nginx"))
        web = await self._check_web(NEW_TAG)
        pages = await self._find(
            CONFIG_MAPS, web["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"]
        )
        confirm("Now open" in (dig(pages, "data", "index.html") or ""), "its pods mount the new page")

    async def prune(self) -> None:
        self.repository.replace("base/kustomization.yaml", "  - cache.yaml\n", "")
        (self.repository.path / "base/cache.yaml").unlink()
        await self._until_healthy(self._push("A prune", "Retire the cache"))
        left = [await self._find(kind, "cache") for kind in (DEPLOYMENTS, SERVICES)]
        confirm(not any(left), "Deployment cache and Service cache are gone")

    async def bad_image(self) -> None:
        self.repository.replace(KUSTOMIZATION, NEW_TAG, BAD_TAG)
        revision = self._push("A bad image", "Mistype the image's tag")
        async for view in self._views(revision):
            if cause := next((text for text in causes(view) if any(map(text.count, PULL_FAILURES))), None):
                show([line("gitsync: ", state(view.status.health), f". {cause}", indent=2)])
                break
        pods = await self.records.api.items(PODS.path(self.namespace))
        containers = [each for pod in pods for each in dig(pod, "status", "containerStatuses") or ()]
        stuck = any(dig(each, "state", "waiting", "reason") in PULL_FAILURES for each in containers)
        serving = dig(await self._find(DEPLOYMENTS, "web"), "status", "availableReplicas")
        confirm(
            stuck and bool(serving) and not view.ok, "the new pod cannot pull its image; the old ones serve"
        )

    async def fix(self) -> None:
        self.repository.replace(KUSTOMIZATION, BAD_TAG, NEW_TAG)
        await self._until_healthy(self._push("Its fix", "Mend the image's tag"))
        await self._check_web(NEW_TAG)

    def _push(self, title: str, message: str) -> str:
        revision = self.repository.push(message)
        heading(title, revision, message)
        return revision

    async def _views(self, revision: str) -> AsyncIterator[AppView]:
        """The app, at each change once the daemon has seen that revision."""
        deadline = time.monotonic() + STEP_SECONDS
        async for _ in self.records.changes():
            self.daemon.check_alive()
            view = self.records.find(APP)
            if view and view.revision == revision:
                yield view
            if time.monotonic() > deadline:
                late = f"{short(revision)} got no further in {format_duration(STEP_SECONDS)}"
                raise GitsyncError("\n".join([late, *(causes(view) if view else ())]))

    async def _until_healthy(self, revision: str) -> None:
        started = time.monotonic()
        async for view in self._views(revision):
            if view.ok and view.status.healthy_revision == revision and not view.departing():
                break
        outcome = f" after {format_duration(time.monotonic() - started)}"
        written = totals(view.status.history[0].written, DONE)
        show([line("gitsync: ", state(view.status.health), outcome, written and f": {written}", indent=2)])

    async def _find(self, resource: Resource, name: str) -> Json | None:
        return await self.records.api.find(resource.path(self.namespace, name))

    async def _check_web(self, tag: str) -> Json:
        web = await self._find(DEPLOYMENTS, "web") or {}
        image = web["spec"]["template"]["spec"]["containers"][0]["image"] if web else ""
        counts = {dig(web, "status", count) for count in ("replicas", "updatedReplicas", "availableReplicas")}
        confirm(
            image.endswith(f":{tag}") and counts == {2}, f"Deployment web has 2 ready pods of nginx {tag}"
        )
        return web


async def follow(records: Records, daemon: Daemon) -> None:
    """Reports each change of the app's state, until cancelled."""
    last = None
    async for _ in records.changes():
        daemon.check_alive()
        if not (view := records.find(APP)):
            continue
        status = view.status
        news = [line(f"{short(view.revision)} ", state(status.sync), ", ", state(status.health))]
        news += [] if view.ok else [line(text, indent=2) for text in causes(view)[:1]]
        drift = status.drift[0] if status.drift else None
        if last and drift and drift != last[1] and drift.reverted:
            show([line(f"Reverted a change to {drift.change.object}")])
        if last and news != last[0]:
            show(news)
        last = news, drift


def heading(title: str, revision: str, message: str) -> None:
    show([BLANK, line(Span(title, "bold"), f': pushed {short(revision)} "{message}"')])


def confirm(holds: bool, fact: str) -> None:
    if not holds:
        raise GitsyncError(f"the cluster disagrees with gitsync: it is not so that {fact}")
    show([line("cluster: ", Span(fact, "green"), indent=2)])


def things_to_try(
    folder: Path, repository: Repository, daemon: Daemon, kubeconfig: Path, namespace: str
) -> list[Line]:
    ideas = {
        "In another terminal, first:": [
            f"export KUBECONFIG={shlex.quote(str(kubeconfig))}",
            f'export PATH={shlex.quote(str(folder / "bin"))}:"$PATH"',
            f"cd {shlex.quote(str(repository.path))}",
        ],
        "Look at the app:": [f"gitsync status {APP}", f"gitsync history {APP}"],
        "Change the cluster by hand, and see it undone:": [
            f"kubectl -n {namespace} scale deployment web --replicas=5"
        ],
        "Push a bad image, and see the dashboard turn red with the cause:": [
            f"sed -i.bak s/{NEW_TAG}/{BAD_TAG}/ {KUSTOMIZATION}",
            "git commit -am 'Try a new image' && git push",
        ],
        "Push the fix:": ["git revert --no-edit HEAD && git push"],
    }
    lines = []
    for idea, commands in ideas.items():
        lines += [BLANK, line(idea), *(line(Span(text, "cyan"), indent=2, wrap=False) for text in commands)]
    return [
        *lines,
        BLANK,
        line("Dashboard: ", Span(daemon.dashboard, "bold cyan"), wrap=False),
        line(f"The daemon's configuration and log: {daemon.config}, {daemon.log.name}"),
        line("Changes are reported here. Ctrl-C ends the demo and removes it all."),
        BLANK,
    ]
