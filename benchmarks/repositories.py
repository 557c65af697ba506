"""Many repositories in which nothing happens."""

import shutil
import time
from contextlib import ExitStack

from benchmarks import workload
from benchmarks.bench import app_count, report
from benchmarks.daemon import daemon
from gitsync.controller.polling import JITTER
from tests.source.git_http import GitServer

TOKEN = "a-token-for-benchmarks"
INTERVAL = 60  # the default


def many_repositories(bench):
    """One daemon follows them as local files, and another over HTTPS with a token."""
    names, root = [workload.name_of(each) for each in range(app_count(200))], bench.folder / "served"
    for number, name in enumerate(names):
        bench.repo.git("update-ref", "-d", "HEAD")
        bench.repo.commit({"service.yaml": workload.service(number)})
        bench.repo.git("clone", "--bare", "--no-local", "--template=", ".", root / name)
    shutil.rmtree(bench.repo.path)
    bench.env["GIT_TOKEN"] = TOKEN
    with GitServer(root, TOKEN) as server, ExitStack() as stack:
        server.keeps_alive = True  # as the Git hosts do
        auth = {"auth": {"token": {"env": "GIT_TOKEN"}, "caFile": str(server.ca_file)}}
        daemons = {}
        for way, base, more in (("local files", root.as_uri(), {}), ("HTTPS", server.url, auth)):
            apps = [{"name": name, "repo": f"{base}/{name}"} | more for name in names]
            daemons[way] = stack.enter_context(daemon(bench, bench.cluster.new_namespace(), *apps))
            daemons[way].until_healthy(len(names))
        bench.settle()
        before = {
            way: (each.metric("gitsync_fetches_total"), each.cpu_seconds()) for way, each in daemons.items()
        }
        time.sleep(seconds := INTERVAL * (1 + JITTER / 2))
        for way, running in daemons.items():
            share = (running.cpu_seconds() - before[way][1]) / seconds
            polls = running.metric("gitsync_fetches_total") - before[way][0]
            assert not running.metric("gitsync_fetches_total", result="failed")
            # Jitter moves some polls past the end. They must not count as free.
            share *= max(1, len(names) / polls)
            figures = f"{share:.2%} of a core, {polls:g} polls in {seconds:g} s"
            report(f"{len(names)} repositories at rest, {way}", figures, "2%", share <= 0.02)
