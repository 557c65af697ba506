"""Twenty apps on fifty targets each, in two stages. Accounts in one sandbox stand for the clusters."""

import json
import time
from datetime import datetime

from benchmarks.bench import report
from benchmarks.daemon import daemon
from gitsync.state.stages import decode_progress
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

APPS, CANARIES, CLUSTERS, SOAK_SECONDS = 20, 5, 50, 10


def fleet_in_stages(bench):
    def release(tag):
        overlay = {"resources": ["../base"], "images": [{"name": "example.com/app", "newTag": tag}]}
        return {f"{name}/{env}/kustomization.yaml": overlay for name in names for env in ("canary", "prod")}

    def progress():
        bodies = bench.cluster.list("ConfigMap", home, "gitsync.dev/record=stages")
        return [decode_progress(each) for each in bodies]

    def has_passed(revision):
        time.sleep(1)
        return (
            sum(
                each.head.commit.revision == revision and each.head.id in each.stages[-1].passed
                for each in progress()
                if each.head
            )
            == APPS
        )

    names, home = [f"app-{number}" for number in range(APPS)], bench.cluster.new_namespace()
    for name in names:
        base = {
            "objects.yaml": [deployment(name, replicas=0), config_map(name)],
            "kustomization.yaml": {"resources": ["objects.yaml"]},
        }
        bench.repo.commit({f"{name}/base/{file}": content for file, content in base.items()})
    stages = [
        {"name": "canary", "clusters": {"env": "canary"}, "soak": SOAK_SECONDS},
        {"name": "prod", "clusters": {"env": "prod"}},
    ]
    apps = [
        {"name": name, "path": f"{name}/{{label.env}}", "namespace": None, "stages": stages} for name in names
    ]
    first = bench.repo.commit(release("1"))
    with daemon(
        bench, home, *apps, clusters=[_cluster(bench, number) for number in range(CLUSTERS)]
    ) as running:
        eventually(lambda: has_passed(first), 1200)
        bench.settle()
        renders, started = running.metric("gitsync_render_duration_seconds_count"), time.monotonic()
        second = bench.repo.commit(release("2"))
        running.webhook()
        eventually(lambda: has_passed(second), 1200)
        report(
            "a commit to all 20 apps, on 1,000 targets",
            f"{time.monotonic() - started:.3g} s, with a soak of {SOAK_SECONDS} s",
        )
        renders = running.metric("gitsync_render_duration_seconds_count") - renders
        report("  renders", f"{renders:g}", f"{2 * APPS} distinct inputs", renders == 2 * APPS)
        _delays(bench, home, progress())
        report("  peak memory", f"{running.mebibytes():.0f} MiB", "400 MiB", running.mebibytes() <= 400)


def _cluster(bench, number):
    """Its account sees one namespace. An admin would see all fifty clusters' objects in each of them."""
    namespace, rbac = bench.cluster.new_namespace(), "rbac.authorization.k8s.io"
    path = bench.cluster.kubeconfig_for(namespace, "gitsync")
    bench.cluster.apply(
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "gitsync", "namespace": namespace},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "gitsync", "namespace": namespace}],
        }
    )
    return {
        "name": f"c{number}",
        "labels": {"env": "canary" if number < CANARIES else "prod"},
        "kubeconfig": str(path),
    }


def _delays(bench, home, progresses):
    def healthy_since(target):
        status = json.loads(bench.cluster.get("ConfigMap", f"gitsync-app-{target}", home)["data"]["status"])
        return datetime.fromisoformat(status["member"]["healthySince"])

    delays = sorted(
        (prod.steps[0].at - max(map(healthy_since, canary.targets))).total_seconds() - SOAK_SECONDS
        for canary, prod in (each.stages for each in progresses)
    )
    report(
        "  from a soak's end to the next stage",
        f"median {delays[len(delays) // 2]:.2f} s, at most {delays[-1]:.2f} s",
        "1 s",
        delays[-1] <= 1,
    )
