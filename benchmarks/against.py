"""The same apps under Argo CD and then under gitsync, each on a sandbox of its own."""

import os
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import orjson

from benchmarks import workload
from benchmarks.bench import Bench, app_count, new_bench, report
from benchmarks.daemon import daemon
from benchmarks.profiles import CoreClock, Reaction, report_steps
from benchmarks.tool import Tool
from gitsync.model.objects import dig
from gitsync.model.yamltext import dump_yaml
from gitsync.tools.install import ensure_program
from tests.support.argocd import HOME, application, running_argocd
from tests.support.public_charts import copy_chart

REACTIONS = 9
WATCHES = 10  # The server may end one at any time.
# In the order of `Figures`: what, its unit, the ratio to reach, and the aim.
ROWS = (
    ("time until all are healthy", "s", 0.15, 0.1),
    ("CPU until then", "s", 0.07, 0.05),
    ("API requests until then", "requests", 0.3, 0.25),
    ("push to applied", "s", 0.25, 0.1),
    ("hand edit to revert", "s", 0.2, 0.1),
    ("peak memory", "MiB", 0.25, 0.15),
)

_GREEN = ("Synced", "Healthy")
_QUIET = ("--loglevel=warn", "--redis-compress=none")
_CONTROLLER = (
    *_QUIET,
    "--status-processors=50",
    "--operation-processors=25",
    "--kubectl-parallelism-limit=50",
    "--self-heal-backoff-timeout-seconds=0",
    "--app-resync=3600",
    "--enable-k8s-event=none",
)
_VARIABLES = {"ARGOCD_K8S_CLIENT_QPS": 1000, "ARGOCD_K8S_CLIENT_BURST": 2000, "ARGOCD_SYNC_WAVE_DELAY": 0}
_UNWATCHED = {"": "Endpoints", "discovery.k8s.io": "EndpointSlice", "coordination.k8s.io": "Lease"}
_SETTINGS = {
    # No Ingress gets an address here, and gitsync does not wait for one.
    "resource.customizations.health.networking.k8s.io_Ingress": 'return {status = "Healthy"}',
    "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
    "resource.exclusions": dump_yaml(
        [{"apiGroups": [group], "kinds": [kind]} for group, kind in _UNWATCHED.items()]
    ),
}
_POLICY = {
    "automated": {"prune": True, "selfHeal": True},
    "syncOptions": ["ApplyOutOfSyncOnly=true", "ServerSideApply=true"],
}


@dataclass(frozen=True)
class Apps:
    count: int
    files: Callable  # of an app's number and its image tag
    chart: str = ""  # If so, an app's one file holds its values for this public chart.

    def commit(self, corpus, repo):
        if self.chart:
            copy_chart(corpus, self.chart, repo.path / "chart")
        repo.commit({name: text for n in range(self.count) for name, text in self.files(n).items()})

    def sources(self, values_key):
        for name in map(workload.name_of, range(self.count)):
            of_chart = {"path": "chart", "helm": {values_key: [f"../apps/{name}/values.yaml"]}}
            yield name, of_chart if self.chart else {"path": f"apps/{name}"}


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    requests: int
    push_seconds: float
    revert_seconds: float
    mebibytes: float


def against_argocd():
    _compare(Apps(app_count(200), workload.plain_app))


def against_argocd_charts():
    _compare(Apps(app_count(50), workload.podinfo_values, "podinfo"))


def _compare(apps):
    if not (corpus := os.environ.get("GITSYNC_CORPUS")) or os.geteuid():
        report("skipped", "Argo CD needs its CRDs in GITSYNC_CORPUS, and root for a network of its own")
        return
    theirs, ours = (astuple(under(apps, Path(corpus))) for under in (_under_argocd, _under_gitsync))
    for (what, unit, limit, aim), their, our in zip(ROWS, theirs, ours, strict=True):
        figure = f"{round(our, 3):g} against {round(their, 3):g} {unit} = {our / their:.3f} x Argo CD"
        report(what, figure, f"{limit} x; the aim is {aim} x", our / their <= limit)


def _under_gitsync(apps, corpus):
    with new_bench() as bench:
        apps.commit(corpus, bench.repo)
        namespace = bench.cluster.new_namespace()
        settings = [{"name": name} | source for name, source in apps.sources("valuesFiles")]
        bench.settle()
        mark, clock = bench.cluster.mark(), CoreClock()
        with daemon(bench, namespace, *settings) as running:
            return _measure(running, apps, mark, clock, lambda _: running.webhook())


def _under_argocd(apps, corpus):
    with_its_helm = {"PATH": f"{ensure_program('helm3').parent}{os.pathsep}{os.environ['PATH']}"}
    with (
        TemporaryDirectory() as folder,
        running_argocd(corpus, Path(folder), _QUIET, _VARIABLES | with_its_helm) as argocd,
    ):
        bench, cluster = Bench(argocd.cluster, Path(folder)), argocd.cluster
        apps.commit(corpus, bench.repo)
        namespace = cluster.new_namespace()
        cluster.patch("ConfigMap", "argocd-cm", HOME, {"data": _SETTINGS})
        for name, source in apps.sources("valueFiles"):
            source |= {"repoURL": bench.repo.url, "targetRevision": "main"}
            body = application(name, namespace, source=source, syncPolicy=_POLICY)
            paths = {"argocd.argoproj.io/manifest-generate-paths": f".;/apps/{name}"}
            cluster.create(body | {"metadata": body["metadata"] | {"annotations": paths}})
        bench.settle()
        mark, clock = cluster.mark(), CoreClock()
        argocd.start_controller(*_CONTROLLER)
        running = _ArgoCd(bench, namespace, argocd.pids)
        return _measure(running, apps, mark, clock, running.refresh)


class _ArgoCd(Tool):
    def until_healthy(self, apps):
        healthy, path = set(), self._cluster.path("Application", None, HOME)
        for _ in range(WATCHES):
            with self._cluster.stream(path, {"watch": "true"}) as events:
                for line in events.iter_lines():
                    body = orjson.loads(line)["object"]
                    if (
                        dig(body, "status", "sync", "status"),
                        dig(body, "status", "health", "status"),
                    ) == _GREEN:
                        healthy.add(body["metadata"]["name"])
                    if len(healthy) == apps:
                        return
        raise AssertionError(f"only {len(healthy)} Applications became healthy")

    def refresh(self, name):
        """What its webhook ends in. This spares it the API server that would receive one."""
        notes = {"argocd.argoproj.io/refresh": "normal"}
        self._cluster.patch("Application", name, HOME, {"metadata": {"annotations": notes}})


def _measure(tool, apps, mark, clock, tell_of_push):
    bench, each, is_ours = tool.bench, min(REACTIONS, apps.count // 2), not isinstance(tool, _ArgoCd)
    with tool.peak_with_children() as peak:
        tool.until_healthy(apps.count)
        seconds, cpu_seconds = time.monotonic() - clock.started, tool.cpu_seconds()
        if is_ours:
            clock.report(tool)
        requests = len(bench.requests_since(mark))
        assert len(bench.cluster.list("Deployment", tool.namespace)) == apps.count
        bench.settle()
        pushes = [
            _reaction(
                tool, workload.name_of(number), "example.com/app:2", tell_of_push, apps.files(number, 2)
            )
            for number in range(each)
        ]
        reverts = [
            _reaction(tool, workload.name_of(number), "example.com/app:1", tool.edit_by_hand)
            for number in range(each, 2 * each)
        ]
    if is_ours:
        report_steps("a push", pushes)
        report_steps("a revert", reverts)
    reactions = (median(each.seconds for each in sort) for sort in (pushes, reverts))
    return Figures(seconds, cpu_seconds, requests, *reactions, peak[0])


def _reaction(tool, name, image, action, commit=None):
    def act():
        started.append(time.time())
        action(name)

    started, mark = [], tool.bench.cluster.mark()
    tool.until_quiet()
    seconds = tool.seconds_until_image(name, image, act, commit)
    return Reaction(started[0], seconds, tool.bench.requests_since(mark))
