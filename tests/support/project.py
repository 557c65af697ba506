"""A repository, a configuration and a namespace, synced by the real engine inside the test's process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.config.load import load_settings
from gitsync.controller.commands import previews, select_apps, sync_apps
from gitsync.engine.runtime import open_runtime
from gitsync.engine.setup import Setup, SyncOptions
from gitsync.model.yamltext import dump_yaml
from gitsync.state.encoding import decode
from gitsync.state.overview import Overview
from tests.support.cli import gitsync, running

APP = "app"
# Settings for a test that waits for a Lease to lapse. Elsewhere a stall of 3 s would end a sync.
SHORT_LEASE = {"leaseDuration": "6s"}


class Project:
    """State and objects share the namespace. At first there is one app, "app", in the folder app/."""

    def __init__(self, cluster, namespace, repo, folder):
        self.cluster, self.namespace, self.repo = cluster, namespace, repo
        self.kubeconfig = cluster.kubeconfig
        self.config = folder / "configuration" / "gitsync.yaml"
        self.config.parent.mkdir(parents=True)
        self.events = []  # of the last sync or diff
        self.configure()

    def configure(self, *apps, settings=None, **defaults):
        """Each app is a name or a dict; its path defaults to its name. Keywords go under `defaults`."""
        apps = [{"name": each} if isinstance(each, str) else each for each in apps or [APP]]
        body = {
            "version": 1,
            "stateNamespace": self.namespace,
            "listen": "127.0.0.1:0",
            "defaults": {"repo": self.repo.url, "namespace": self.namespace, "timeout": "30s"} | defaults,
            "apps": [{"path": each["name"]} | each for each in apps],
        }
        draft = self.config.with_suffix(".new")
        draft.write_text(dump_yaml(body | (settings or {})))
        draft.replace(self.config)

    def commit(self, *objects, app=APP, message="change"):
        """Makes these objects the whole of the app's folder. Returns the SHA."""
        return self.repo.commit({f"{app}/objects.yaml": list(objects)}, message)

    def setup(self):
        return Setup(load_settings(self.config), self.config, str(self.kubeconfig))

    async def sync_all(self, *names, listener=None, **options):
        """Options are those of SyncOptions."""
        self.events = []

        def hear(event):
            self.events.append(event)
            if listener:
                listener(event)

        async with open_runtime(self.setup(), hear) as runtime:
            return await sync_apps(runtime, await select_apps(runtime, names), SyncOptions(**options))

    def sync(self, name=APP, **options):
        """The app's SyncFinished."""
        return asyncio.run(self.sync_all(name, **options))[0]

    def synced(self, *objects, app=APP, **options):
        """Commits, syncs and insists on health."""
        self.commit(*objects, app=app)
        result = self.sync(app, **options)
        assert result.outcome == "healthy", result.message
        return result

    def diff(self, name=APP, **options):
        async def run():
            self.events = []
            async with (
                open_runtime(replace(self.setup(), is_preview=True), self.events.append) as runtime,
                previews(runtime, **options) as preview,
            ):
                return await preview((await select_apps(runtime, [name]))[0])

        return asyncio.run(run())

    def assert_settled(self, name=APP):
        """A second diff is empty, and a second sync writes none of the app's objects."""
        mark = self.cluster.mark()
        assert self.diff(name).changes == ()
        assert self.sync(name, wait=False).written == {}
        assert self.cluster.writes_since(mark) == []

    def get(self, kind, name):
        return self.cluster.get(kind, name, self.namespace)

    def uid(self, kind, name):
        return (self.get(kind, name) or {}).get("metadata", {}).get("uid")

    def record(self, name=APP):
        """As stored, or None. Cheap enough to poll; for an inventory in chunks use `view`."""
        body = self.get("ConfigMap", f"gitsync-app-{name}")
        return body and decode(body, {})

    def view(self, name=APP):
        """As `status` shows it, with the inherited tip; or None."""

        async def read():
            api = Api(Credentials(str(self.cluster.kubeconfig)))
            try:
                return (await Overview.open(api, self.namespace)).find(name, self.namespace)
            finally:
                await api.close()

        with ThreadPoolExecutor(1) as pool:  # A test in a browser has a running loop.
            return pool.submit(asyncio.run, read()).result()

    def command(self, *args, **options):
        """The real command in a process of its own, given this configuration."""
        return gitsync(*args, "-c", self.config, env={"KUBECONFIG": self.kubeconfig}, **options)

    @contextmanager
    def daemon(self, env=None):
        """A real `gitsync run`. It has `url`, and all that tests.support.cli.Running has."""
        with running("run", "-c", self.config, env={"KUBECONFIG": self.kubeconfig} | (env or {})) as daemon:
            daemon.expect("is running")
            daemon.url = "http://" + daemon.err.partition("listening on ")[2].partition('"')[0]
            yield daemon
