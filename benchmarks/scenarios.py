"""Each function measures a few rows of the table in docs/performance.md, on a sandbox of its own."""

import random
import subprocess
import time
from statistics import median

from benchmarks import workload
from benchmarks.bench import app_count, report, report_ratio, typical
from benchmarks.charts import many_charts
from benchmarks.daemon import daemon
from benchmarks.profiles import CoreClock
from benchmarks.repositories import many_repositories
from benchmarks.stages import fleet_in_stages
from benchmarks.trees import large_tree, tree_command
from tests.support.waiting import eventually

OBJECTS, APPS = 1000, app_count(1000)
RUNS, REACTIONS = 5, 9
REST_SECONDS = 70  # takes in a poll


def commands(bench):
    bench.repo.commit(workload.one_app(OBJECTS) | workload.chart(OBJECTS))
    runs = {}
    for _ in range(RUNS):
        theirs, ours, helms = (bench.cluster.new_namespace() for _ in range(3))
        for name, run in (
            ("kubectl, first", bench.kubectl_apply(theirs)),
            ("first sync", bench.gitsync(ours, "sync", "--no-wait")),
            ("helm, first", bench.helm(helms)),
            ("kubectl, again", bench.kubectl_apply(theirs)),
            ("sync", bench.gitsync(ours, "sync")),
            ("helm, again", bench.helm(helms)),
            ("kubectl diff", bench.kubectl_diff(theirs)),
            ("diff", bench.gitsync(ours, "diff")),
        ):
            runs.setdefault(name, []).append(run)
    runs = {name: typical(each) for name, each in runs.items()}
    for name in (name for name in runs if name.startswith(("kubectl", "helm"))):
        report(name, f"{runs[name].seconds:.3g} s, {runs[name].requests} requests")
    first = runs["first sync"]
    report_ratio(
        "first sync", first.seconds, runs["kubectl, first"].seconds, 0.75, f", {first.requests} requests"
    )
    for name in ("sync", "diff"):
        report_ratio(f"{name}, nothing changed", runs[name].seconds, runs["kubectl, again"].seconds, 0.3)
        report("  requests", runs[name].requests, 30, runs[name].requests <= 30 and not runs[name].writes)


def reactions(bench):
    bench.repo.commit(workload.one_app(OBJECTS))
    theirs, ours = bench.cluster.new_namespace(), bench.cluster.new_namespace()
    peer = median([bench.kubectl_apply(theirs).seconds for _ in range(RUNS + 1)][1:])
    report("kubectl, again", f"{peer:.3g} s")
    app = {"name": "app", "path": "app"}
    with daemon(bench, ours, app) as running:
        running.until_healthy(1)
        _commits(
            bench,
            running,
            peer,
            lambda number, tag: {f"app/{workload.name_of(number)}.yaml": workload.service(number, tag)},
        )
        seconds = []
        for number in range(100, 100 + REACTIONS):
            bench.settle()
            name = workload.name_of(number)
            seconds.append(
                running.seconds_until_image(
                    name, "example.com/app:1", lambda name=name: running.edit_by_hand(name)
                )
            )
        report_ratio("hand edit to revert", median(seconds), peer, 0.05)
        _rest(bench, running)
    _restart(bench, ours, app)


def large_app(bench):
    bench.repo.commit(workload.one_app(OBJECTS))
    small = [bench.cluster.new_namespace() for _ in range(RUNS)]
    first = typical([bench.gitsync(each, "sync", "--no-wait") for each in small])
    again = typical([bench.gitsync(each, "sync") for each in small])
    bench.repo.commit(workload.one_app(10 * OBJECTS))
    large = bench.cluster.new_namespace()
    for name, base, run in (
        ("first sync", first, bench.gitsync(large, "sync", "--no-wait")),
        ("nothing changed", again, bench.gitsync(large, "sync")),
    ):
        ratio = run.seconds / base.seconds
        report(f"10,000 objects, {name}", f"{run.seconds:.3g} s = {ratio:.1f} x 1,000", "12 x", ratio <= 12)
        report("  peak memory", f"{run.mebibytes:.0f} MiB", "300 MiB", run.mebibytes <= 300)


def many_apps(bench, files=workload.plain_app, limit=1.5):
    bench.repo.commit({name: text for number in range(APPS) for name, text in files(number).items()})
    bench.repo.commit(workload.BASE | workload.one_app(APPS * workload.OBJECTS_PER_SERVICE))
    theirs, ours = bench.cluster.new_namespace(), bench.cluster.new_namespace()
    applied = bench.kubectl_apply(theirs)
    waited = _until_observed(bench, theirs)
    again = bench.kubectl_apply(theirs)
    report(
        "kubectl",
        f"{applied.seconds:.3g} s to apply, {waited:.3g} s to wait, {again.seconds:.3g} s again",
    )
    bench.settle()
    app, mark, clock = {"name": "{dir}", "path": "apps/*"}, bench.cluster.mark(), CoreClock()
    with daemon(bench, ours, app) as running:
        running.until_healthy(APPS)
        seconds = time.monotonic() - clock.started
        clock.report(running)
        more = f", {running.cpu_seconds():.3g} s of CPU, {len(bench.requests_since(mark))} requests"
        report_ratio(f"{APPS:,} apps to Healthy", seconds, applied.seconds + waited, limit, more)
        _commits(bench, running, again.seconds, files)
        _rest(bench, running)
        report("  peak memory", f"{running.mebibytes():.0f} MiB", "250 MiB", running.mebibytes() <= 250)
    _restart(bench, ours, app)


def many_overlays(bench):
    many_apps(bench, workload.overlay, 1.3)


def endurance(bench):
    bench.repo.commit(workload.one_app(OBJECTS))
    services, tags = OBJECTS // workload.OBJECTS_PER_SERVICE, {}
    with daemon(bench, bench.cluster.new_namespace(), {"name": "app", "path": "app"}) as running:
        running.until_healthy(1)
        for commit in range(1, 501):
            number, tags[commit % services] = commit % services, commit + 1
            name, image = workload.name_of(number), f"example.com/app:{commit + 1}"
            change = {f"app/{name}.yaml": workload.service(number, commit + 1)}
            running.seconds_until_image(name, image, running.webhook, change)
            *others, last = ((10 * commit + each) % services for each in range(10))
            for each in others:
                running.edit_by_hand(workload.name_of(each))
            name, image = workload.name_of(last), f"example.com/app:{tags.get(last, 1)}"
            running.seconds_until_image(
                name, image, lambda name=name, running=running: running.edit_by_hand(name)
            )
            if commit % 100 == 0:
                bench.settle()
                report(f"after {commit} commits and {10 * commit} hand edits", running.footprint())


def long_history(bench, commits=20_000, large_files=20, mebibytes=10):
    def entry(path, content):
        head = "commit refs/heads/main\ncommitter gitsync <bench@example.com> 1700000000 +0000\ndata 0\n"
        return f"{head}M 100644 inline {path}\ndata {len(content)}\n".encode() + content + b"\n"

    noise = random.Random(0)
    stream = [entry(f"notes/{number % 500}", str(number).encode()) for number in range(commits)]
    stream += (entry(f"media/{number}", noise.randbytes(mebibytes * 2**20)) for number in range(large_files))
    subprocess.run(["git", "fast-import", "--quiet"], input=b"".join(stream), cwd=bench.repo.path, check=True)
    bench.repo.git("reset", "--hard")
    bench.repo.git("config", "uploadpack.allowFilter", "true")  # as the Git hosts do
    bench.repo.commit(workload.one_app(OBJECTS))
    namespace = bench.cluster.new_namespace()
    first, again = bench.gitsync(namespace, "sync", "--no-wait"), bench.gitsync(namespace, "sync")
    disk = sum(path.stat().st_size for path in bench.cache_of(namespace).rglob("*") if path.is_file()) / 2**20
    figures = f"first sync {first.seconds:.3g} s, again {again.seconds:.3g} s, cache {disk:.1f} MiB"
    report(f"{commits} commits and {large_files * mebibytes} MiB of other files", figures)


def _until_observed(bench, namespace):
    """`kubectl wait` limits itself to five objects a second, so one list for them all is the fairer peer."""
    started, query = time.monotonic(), "jsonpath={range .items[*]}{.status.observedGeneration}{end}"
    eventually(
        lambda: bench.cluster.kubectl("get", "deploy", "-n", namespace, "-o", query) == "1" * APPS, 600
    )
    return time.monotonic() - started


def _commits(bench, running, peer_seconds, files):
    seconds, renders = [], running.metric("gitsync_render_duration_seconds_count")
    bench.settle()
    mark = bench.cluster.mark()
    for number in range(REACTIONS):
        bench.settle()
        name, change = workload.name_of(number), files(number, 2)
        seconds.append(running.seconds_until_image(name, "example.com/app:2", running.webhook, change))
    report_ratio("webhook to one object applied", median(seconds), peer_seconds, 0.05)
    bench.settle()
    writes = sum(each.is_app_write for each in bench.requests_since(mark)) / REACTIONS
    renders = (running.metric("gitsync_render_duration_seconds_count") - renders) / REACTIONS
    report(
        "  for each commit",
        f"{writes:g} objects written, {renders:g} renders",
        "1 and 1",
        writes == renders == 1,
    )


def _rest(bench, running):
    bench.settle()
    fetches = running.metric("gitsync_fetches_total")
    mark, cpu = bench.cluster.mark(), running.cpu_seconds()
    time.sleep(REST_SECONDS)
    share = (running.cpu_seconds() - cpu) / REST_SECONDS
    others = [each for each in bench.requests_since(mark) if each.resource != "leases"]
    figures = f"{share:.2%} of a core, {len(others)} requests besides its Lease"
    figures += f", {running.metric('gitsync_fetches_total') - fetches:g} fetches in {REST_SECONDS} s"
    report("at rest", figures, "1%", share < 0.01 and not any(each.is_app_write for each in others))


def _restart(bench, namespace, app):
    mark = bench.cluster.mark()
    with daemon(bench, namespace, app) as running:
        used = -1
        while (now := running.cpu_seconds()) - used > 0.05:
            used = now
            time.sleep(2)
        eventually(lambda: running.metric("gitsync_render_duration_seconds_count"))
        requests = bench.requests_since(mark)
    writes = sum(each.is_app_write for each in requests)
    report("after a restart", f"{len(requests)} requests, {writes} writes", "no write", not writes)


ALL = (commands, reactions, large_app, many_apps, many_overlays, many_charts, endurance, long_history)
ALL += (tree_command, large_tree, fleet_in_stages, many_repositories)
