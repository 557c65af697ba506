"""Three apps, a model of what Git wants, and a referee that sees each of gitsync's requests."""

import asyncio
import signal
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gitsync.model.errors import GitsyncError
from tests.support import manifests
from tests.support.cli import running
from tests.support.faulty_proxy import FaultyProxy
from tests.support.project import Project
from tests.support.repo import Repo

APPS = ("one", "two", "three")
KINDS = {"configmaps": "ConfigMap", "secrets": "Secret", "services": "Service", "deployments": "Deployment"}
OBJECTS = (
    *(("ConfigMap", f"map-{number}") for number in range(5)),
    ("Secret", "secret"),
    ("Service", "service"),
    ("Deployment", "web"),
    ("Deployment", "worker"),
)
VERSION = "example.com/version"
# Nothing that a process sends after it is cut off arrives, which is all that a cluster sees of a crash.
CUT_OFF = 418


def manifest(key, version):
    kind, name = key
    notes = {VERSION: str(version)}
    if kind == "ConfigMap":
        return manifests.config_map(name, annotations=notes)
    if kind == "Secret":
        return manifests.secret(name, {"password": f"password-{version}"}, notes)
    return (manifests.service if kind == "Service" else manifests.deployment)(name, annotations=notes)


@contextmanager
def new_world(cluster, **proxy_options):
    with TemporaryDirectory() as folder, FaultyProxy(cluster.sandbox, **proxy_options) as proxy:
        project = Project(cluster, cluster.new_namespace(), Repo(Path(folder) / "repo"), Path(folder))
        yield World(project, proxy, Path(folder))


class World:
    def __init__(self, project, proxy, folder):
        self.project, self.proxy, self.cluster, self.cache = project, proxy, project.cluster, folder / "cache"
        project.configure(*APPS, settings={"leaseDuration": "60s"})
        project.kubeconfig, proxy.before, proxy.after = proxy.kubeconfig, self._before, self._after
        self.wanted, self.broken = {}, set()  # object: (app, version)
        self.wrong_deletions, self.deletions, self.kills = [], 0, 0
        self._version = 0
        self._opted_out, self._dropped = set(), set()
        self._doomed, self._lock = {}, threading.Lock()
        self._writes_left, self._crash = None, None
        self._commit()

    # Commits.

    def put(self, key, app, breaks_app=False):
        """Adds the object, changes it, or moves it from another app."""
        self._version += 1
        self.wanted[key] = app, self._version
        self.broken |= {app} if breaks_app else set()
        self._commit()

    def drop(self, *keys):
        self._dropped.update(keys)
        self.wanted = {key: value for key, value in self.wanted.items() if key not in keys}
        self._commit()

    def empty(self, app):
        self.drop(*(key for key, (owner, _) in self.wanted.items() if owner == app))

    def mend(self):
        self.broken.clear()
        self._commit()

    def _commit(self):
        files = {}
        for app in APPS:
            own = [manifest(key, version) for key, (owner, version) in self.wanted.items() if owner == app]
            files[f"{app}/objects.yaml"] = own or "[]"
            files[f"{app}/slip.yaml"] = "kind: [unclosed" if app in self.broken else ""
        self.project.repo.commit(files)

    # Hands.

    def edit(self, key):
        self._patch(key, {VERSION: "by hand"})

    def opt_out(self, key):
        if uid := self._patch(key, {"gitsync.dev/prune": "never"}):
            self._opted_out.add(uid)

    def delete(self, key):
        self.cluster.delete(*key, self.project.namespace)

    def impersonate(self, key, app):
        """Makes an object of that name with gitsync's marks, as a controller that copies labels does."""
        self.delete(key)
        body, namespace = manifest(key, "foreign"), self.project.namespace
        marks = {"gitsync.dev/app": app, "gitsync.dev/state-namespace": namespace}
        body["metadata"] |= {"namespace": namespace, "labels": marks}
        self.cluster.create(body)

    def _patch(self, key, notes):
        if uid := self.project.uid(*key):
            self.cluster.patch(*key, self.project.namespace, {"metadata": {"annotations": notes}})
        return uid

    # Syncs.

    def sync(self, *apps, approve=False, crash_after=None):
        """`crash_after` counts writes, those of state included."""
        self._writes_left, self._crash = crash_after, None
        try:
            with suppress(GitsyncError):
                return asyncio.run(self.project.sync_all(*apps, approve_prune=approve and not self.broken))
        finally:
            self._clear_up()

    def sync_in_a_process(self, *apps, approve=False, kill_after=None):
        """Returns whether it was killed. The write that sets off the kill is made, and never answered."""
        flags = ["--approve-prune"] if approve and not self.broken else []
        env = {
            "KUBECONFIG": self.proxy.kubeconfig,
            "GITSYNC_CACHE_DIR": self.cache,
            "GITSYNC_REQUEST_TIMEOUT": 3,
        }
        with running("sync", *apps, "-c", self.project.config, *flags, env=env) as command:
            self._writes_left, self._crash = kill_after, command.process.kill
            result = command.finish(timeout=200)
        self._clear_up()
        assert "Traceback" not in result.err, result.err
        self.kills += result.code == -signal.SIGKILL
        return result.code == -signal.SIGKILL

    def _clear_up(self):
        """Deleting a dead process's Lease stands for the seconds until it lapses."""
        self._writes_left = None
        for lease in self.cluster.list("Lease", self.project.namespace):
            self.cluster.delete("Lease", lease["metadata"]["name"], self.project.namespace)

    def converge(self):
        """Mends Git, syncs without faults, and returns the objects that leaked."""
        self.mend()
        rate, self.proxy.rate = self.proxy.rate, 0
        results = self.sync(approve=True)
        self.proxy.rate = rate
        assert results and all(each.outcome == "healthy" for each in results), [
            each.message for each in results or ()
        ]
        self.sync(approve=True)  # An app forgets an object only once the next has taken it over.
        for key, (app, version) in self.wanted.items():
            metadata = self.project.get(*key)["metadata"]
            assert (metadata["labels"]["gitsync.dev/app"], metadata["annotations"][VERSION]) == (
                app,
                str(version),
            )
        for app in APPS:
            listed = {(key.kind, key.name) for key in self.project.record(app).inventory}
            assert listed == {key for key, (owner, _) in self.wanted.items() if owner == app}
        return [
            key for key in OBJECTS if key not in self.wanted and self._is_prunable(self.project.get(*key))
        ]

    # The referee.

    def _before(self, request):
        with self._lock:
            if self._writes_left is not None and self._writes_left <= 0:
                return CUT_OFF
        if request.method == "DELETE" and (key := _object_of(request)):
            self._doomed[request.number] = self.project.get(*key)
        return None

    def _after(self, request, status):
        key = _object_of(request)
        if key and request.is_write and status < 300:
            if request.method == "DELETE":
                self._judge(key, self._doomed.pop(request.number))
            else:
                self._dropped.discard(key)
        with self._lock:
            if request.is_write and self._writes_left is not None:
                self._writes_left -= 1
                if self._writes_left == 0 and self._crash:
                    self._crash()

    def _judge(self, key, body):
        self.deletions += 1
        app = self.wanted.get(key, [None])[0]
        # An app that does not render cannot rescue what an earlier commit had already dropped.
        if app and not (app in self.broken and key in self._dropped):
            self.wrong_deletions.append((key, f"app {app} wants it"))
        if not self._is_prunable(body):
            self.wrong_deletions.append((key, "it is not gitsync's to delete"))

    def _is_prunable(self, body):
        """By the server's own account of who wrote it."""
        if body is None or body["metadata"]["uid"] in self._opted_out:
            return False
        return any(entry["manager"] == "gitsync" for entry in body["metadata"]["managedFields"])


def _object_of(request):
    plural, name = request.path.split("/")[-2:]
    return (KINDS[plural], name) if (KINDS.get(plural), name) in OBJECTS else None
