"""100 apps from three public charts, against `helm upgrade` on each."""

import os
import time
from pathlib import Path
from statistics import median

from benchmarks.bench import GITSYNC, report
from benchmarks.daemon import daemon
from gitsync.state import layout
from gitsync.state.requests import Trigger
from gitsync.tools.install import ensure_program
from tests.support.public_charts import VALUES, copy_chart
from tests.support.waiting import eventually

CHARTS, APPS, UPGRADES = ("postgresql", "redis", "grafana"), 100, 5


def many_charts(bench):
    if not (corpus := os.environ.get("GITSYNC_CORPUS")):
        report("skipped", "GITSYNC_CORPUS names no folder of public charts")
        return
    for chart in CHARTS:
        copy_chart(Path(corpus), chart, bench.repo.path / chart)
        bench.repo.commit({f"{chart}/ours.yaml": VALUES.get(chart, {})})
    charts = [CHARTS[number % len(CHARTS)] for number in range(APPS)]
    upgrades = {chart: _upgrade_seconds(bench, chart) for chart in CHARTS}
    helm = sum(upgrades[chart] for chart in charts)
    report("helm upgrade on each", f"{helm:.3g} s")

    def report_repeat(what, seconds):
        report(what, f"{seconds:.3g} s = {seconds / helm:.3f} x helm", "0.2 x", seconds <= 0.2 * helm)

    namespace = bench.cluster.new_namespace()
    apps = [
        {"name": f"a{n}", "path": chart, "helm": {"valuesFiles": ["ours.yaml"]}}
        for n, chart in enumerate(charts)
    ]
    started = time.monotonic()
    with daemon(bench, namespace, *apps) as running, running.peak_with_children() as peak:
        eventually(lambda: running.metric("gitsync_syncs_total", outcome="healthy") >= APPS, 1200)
        report("100 apps to Healthy", f"{time.monotonic() - started:.3g} s")
        bench.settle()
        report_repeat("a repeat sync by the daemon", _trigger_seconds(bench, running, namespace, apps))
    report("the daemon with its children", f"{peak[0]:.0f} MiB", "400 MiB", peak[0] <= 400)
    again = bench.run(namespace, GITSYNC, "sync", "-c", bench.folder / namespace / "gitsync.yaml")
    assert again.writes == 0
    report_repeat("a repeat `gitsync sync`, which renders each", again.seconds)


def _upgrade_seconds(bench, chart):
    namespace, folder = bench.cluster.new_namespace(), bench.repo.path / chart
    command = (ensure_program("helm"), "upgrade", "--install", "app", folder, "-f", folder / "ours.yaml")
    _, *upgrades = (bench.run(namespace, *command, "-n", namespace).seconds for _ in range(UPGRADES + 1))
    return median(upgrades)


def _trigger_seconds(bench, running, namespace, apps):
    synced, started = running.metric("gitsync_syncs_total"), time.monotonic()
    for app in apps:
        request = {"trigger": Trigger().model_dump_json()}
        bench.cluster.apply(layout.config_map(layout.REQUESTS, app["name"], namespace, request))
    eventually(lambda: running.metric("gitsync_syncs_total") >= synced + APPS, 600)
    return time.monotonic() - started
