"""Apps that are declared in Git: `tree` against `flux build`, and a daemon with a tree of 1,000."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from benchmarks import workload
from benchmarks.bench import GITSYNC, report
from benchmarks.daemon import daemon
from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.tools.install import ensure_program
from tests.support.waiting import eventually
from tests.tree.helpers import kustomization

TEAMS, APPS, RUNS = 10, 1000, 3
_LEFT_OUT = ("refresh-series.sh", "tag-resolution.sh")


def tree_command(bench):
    if not (corpus := os.environ.get("GITSYNC_CORPUS")):
        report("skipped", "GITSYNC_CORPUS names no folder of public repositories")
        return
    root = bench.repo.path
    shutil.copytree(Path(corpus, "flux-home-ops"), root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    bench.repo.commit({f"kubernetes/apps/default/sonarr/app/resources/{name}": "" for name in _LEFT_OUT})
    # As their parents have patched them, since only then does Flux give the same objects.
    bodies = [
        each.value for each in load_documents((root / "kubernetes/flux/cluster/ks.yaml").read_bytes(), "")
    ]
    builds = [_flux_build(bench, bodies[0], 0)]
    built = (each.value for each in load_documents(subprocess.check_output(builds[0]), ""))
    children = (each for each in built if each["kind"] == "Kustomization")
    builds += (_flux_build(bench, body, number) for number, body in enumerate(children, 1))
    tree = [GITSYNC, "tree", root / "kubernetes/flux/cluster", "--offline"]
    pairs = [(sum(map(_seconds, builds)), _seconds(tree)) for _ in range(RUNS)]
    theirs, ours = (median(each) for each in zip(*pairs, strict=True))
    report(f"flux build on each of {len(builds)}", f"{theirs:.3g} s")
    report("gitsync tree", f"{ours:.3g} s = {ours / theirs:.3f} x flux", "0.5 x", ours <= 0.5 * theirs)


def _flux_build(bench, body, number):
    (file := bench.folder / f"{number}.yaml").write_text(dump_yaml(body))
    options = ["--dry-run", "--path", bench.repo.path / body["spec"]["path"], "--kustomization-file", file]
    named = [body["metadata"]["name"], "-n", body["metadata"]["namespace"]]
    return [ensure_program("flux"), "build", "kustomization", *named, *options]


def _seconds(command):
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


def large_tree(bench):
    """Flux Kustomizations: a root, ten teams, and a hundred leaves in each."""
    names = [workload.name_of(number) for number in range(APPS)]
    files = {path: text for number in range(APPS) for path, text in workload.plain_app(number).items()}
    files["root/teams.yaml"] = [kustomization(f"team-{team}") for team in range(TEAMS)]
    for team in range(TEAMS):
        files[f"team-{team}/apps.yaml"] = [
            kustomization(name, path=f"apps/{name}") for name in names[team::TEAMS]
        ]
    bench.repo.commit(files)
    started, root = time.monotonic(), {"name": "root", "path": "root", "children": True}
    with daemon(bench, bench.cluster.new_namespace(), root) as running:
        eventually(lambda: running.metric("gitsync_syncs_total", outcome="healthy") > APPS + TEAMS, 1200)
        report("a tree of 1,011 apps to Healthy", f"{time.monotonic() - started:.3g} s")
        bench.settle()
        before = running.metric("gitsync_render_duration_seconds_count")
        times = []
        for number in range(5):
            change = workload.plain_app(number, 2)
            times.append(
                running.seconds_until_image(names[number], "example.com/app:2", running.webhook, change)
            )
            bench.settle()
        renders = (running.metric("gitsync_render_duration_seconds_count") - before) / len(times)
        report(
            "a commit to one leaf", f"{median(times):.3g} s, {renders:g} renders", "1 render", renders == 1
        )
        report("  peak memory", f"{running.mebibytes():.0f} MiB", "300 MiB", running.mebibytes() <= 300)
