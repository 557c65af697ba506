"""A sandbox to measure on, whole-process timing, and the report's lines."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

from gitsync.sandbox.sandbox import Sandbox
from gitsync.tools.install import ensure_program
from tests.support.cluster import USER_AGENT, Cluster
from tests.support.repo import Repo

GITSYNC = Path(sys.executable).with_name("gitsync")
# A Lease renewed now and then is not the controllers at work.
QUIET_WRITES_PER_SECOND = 3


@dataclass(frozen=True)
class Run:
    seconds: float
    requests: int
    writes: int
    mebibytes: float


def app_count(usual):
    """BENCH_APPS gives a quick trial of a scenario. The goals hold for the usual number."""
    return int(os.environ.get("BENCH_APPS") or usual)


def typical(runs):
    return Run(*(median(getattr(run, field) for run in runs) for field in Run.__dataclass_fields__))


def report(what, figure, goal=None, met=None):
    verdict = "" if goal is None else f"  [{'meets' if met else 'MISSES'} {goal}]"
    print(f"{what}: {figure}{verdict}", flush=True)


def report_ratio(what, seconds, peer_seconds, limit, more=""):
    ratio = seconds / peer_seconds
    report(what, f"{seconds:.3g} s = {ratio:.3f} x kubectl{more}", f"{limit} x", ratio <= limit)


@contextmanager
def new_bench():
    with TemporaryDirectory() as folder, Sandbox(audit=True) as sandbox, closing(Cluster(sandbox)) as cluster:
        yield Bench(cluster, Path(folder))


class Bench:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.repo = cluster, folder, Repo(folder / "repo")
        self.env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig), "KUBECTL_APPLYSET": "true"}
        self.env["KUBECACHEDIR"] = str(folder / "kubectl-cache")

    def cache_of(self, namespace):
        """Each namespace starts with an empty cache, so that a first sync includes its clone."""
        return self.folder / f"cache-{namespace}"

    def environment(self, namespace):
        return self.env | {"GITSYNC_CACHE_DIR": str(self.cache_of(namespace))}

    def settle(self):
        """Waits until the controllers have stopped writing."""
        before, now = -QUIET_WRITES_PER_SECOND - 1, self.revision()
        while now - before > QUIET_WRITES_PER_SECOND:
            time.sleep(1)
            before, now = now, self.revision()

    def revision(self):
        listing = self.cluster.request("GET", "/api/v1/namespaces", params={"limit": 1}).json()
        return int(listing["metadata"]["resourceVersion"])

    def requests_since(self, mark):
        return [each for each in self.cluster.requests_since(mark) if each.user_agent != USER_AGENT]

    def run(self, namespace, *command, codes=(0,)):
        self.settle()
        mark = self.cluster.mark()
        with TemporaryFile() as output:
            started = time.monotonic()
            process = subprocess.Popen(command, env=self.environment(namespace), stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
            output.seek(0)
            assert process.returncode in codes, output.read()[-2000:].decode()
        requests = self.requests_since(mark)
        return Run(
            seconds, len(requests), sum(each.is_app_write for each in requests), usage.ru_maxrss / 1024
        )

    def gitsync(self, namespace, *args):
        target = ["--from", self.repo.url, "--path", "app", "-n", namespace, "--state-namespace", namespace]
        return self.run(namespace, GITSYNC, *args, *target)

    def kubectl(self, namespace, *args, **options):
        return self.run(namespace, ensure_program("kubectl"), "-n", namespace, *args, **options)

    def kubectl_apply(self, namespace, folder="app"):
        flags = ["--server-side", "--prune", "--applyset=app", "--recursive"]
        return self.kubectl(namespace, "apply", *flags, "-f", self.repo.path / folder)

    def kubectl_diff(self, namespace):
        """It exits 1, as it misses the label that its own apply added."""
        return self.kubectl(namespace, "diff", "--server-side", "-f", self.repo.path / "app", codes=(0, 1))

    def helm(self, namespace):
        chart = self.repo.path / "chart"
        return self.run(
            namespace, ensure_program("helm"), "upgrade", "--install", "app", chart, "-n", namespace
        )
