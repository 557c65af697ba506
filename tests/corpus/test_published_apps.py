"""Published apps, unchanged, on the real control plane."""

import os

import pytest

from gitsync.health.assess import assess
from gitsync.model.errors import ManifestError
from tests.support.waiting import eventually

DEMO = "microservices-demo"
ARGO = "argocd-hooks-waves/test/e2e/testdata"
PODINFO_HOOKS = {"hooks": {name: {"job": {"enabled": True}} for name in ("preInstall", "postInstall")}}

# The place, the Helm settings, and how many objects and hooks the first sync writes.
APPS = [
    (f"{DEMO}/kustomize", None, 35),
    ("podinfo/deploy/overlays/production", None, 10),
    ("podinfo/charts/podinfo", {"values": PODINFO_HOOKS}, 4),
    (f"{ARGO}/hook", None, 2),
    (f"{ARGO}/hook-and-deployment", None, 2),
    (f"{ARGO}/syncwaves-prune-order", None, 4),
]
if os.environ.get("GITSYNC_WHOLE_CORPUS"):
    APPS += [
        (f"{DEMO}/kustomize/tests/memorystore-with-all-components", None, 49),
        (f"{DEMO}/kustomize/tests/spanner-with-all-components", None, 49),
        (f"{DEMO}/helm-chart", None, 36),
        ("podinfo/kustomize", None, 3),
        ("podinfo/deploy/webapp", None, 11),
        ("podinfo/deploy/overlays/dev", None, 10),
        ("podinfo/deploy/overlays/staging", None, 10),
        ("podinfo/charts/podinfo", None, 2),
        ("podinfo/charts/podinfo", {"valuesFiles": ["values-prod.yaml"]}, 6),
        (f"{ARGO}/sync-waves", None, 2),
        (f"{ARGO}/post-delete-hook", None, 0),
    ]


def choose(project, corpus, place, helm=None):
    folder, _, path = place.partition("/")
    app = {"name": "app", "repo": str(corpus / folder), "path": path, "timeout": "2m"}
    project.configure(app | ({"helm": helm} if helm else {}))


@pytest.mark.parametrize(("place", "helm", "count"), APPS)
def test_an_app_becomes_healthy_and_then_needs_nothing(project, corpus, place, helm, count):
    choose(project, corpus, place, helm)
    mark = project.cluster.mark()
    result = project.sync()

    assert result.outcome == "healthy", result.message
    assert sum(each.code == 201 for each in project.cluster.writes_since(mark)) == count
    project.assert_settled()


def test_an_app_that_lacks_its_definitions_changes_nothing(project, corpus):
    choose(project, corpus, "podinfo/deploy/secure")
    mark = project.cluster.mark()

    assert "this cluster has no kind Certificate" in project.sync().message
    with pytest.raises(ManifestError, match="Install its CustomResourceDefinition first"):
        project.diff()
    assert project.cluster.writes_since(mark) == []


def test_kube_prometheus_applies_in_one_sync_and_names_what_needs_a_running_pod(fresh_project, corpus):
    project = fresh_project
    choose(project, corpus, "kube-prometheus/manifests")
    result = project.sync(wait=False)
    assert (result.outcome, result.written) == ("applied", {"create": 131}), result.message

    def workloads():
        return [each for kind in ("Deployment", "DaemonSet") for each in project.cluster.list(kind)]

    eventually(lambda: all(assess(each).ready for each in workloads()), timeout=90)
    mark = project.cluster.mark()
    result = project.sync(timeout=3)
    assert result.outcome == "failed"
    assert sorted(key.kind for key in result.unready) == ["APIService", "Alertmanager", "Prometheus"]
    assert project.diff().changes == ()
    assert project.cluster.writes_since(mark) == []


def test_the_jobs_of_ingress_nginx_run_once(fresh_project, corpus):
    project = fresh_project
    choose(project, corpus, "ingress-nginx/deploy/static/provider/cloud")
    mark = project.cluster.mark()
    result = project.sync()
    assert result.outcome == "healthy", result.message

    eventually(lambda: project.cluster.list("Job") == [])
    project.assert_settled()
    assert project.sync().outcome == "healthy"
    jobs = sorted(each.name for each in project.cluster.writes_since(mark) if each.resource == "jobs")
    assert jobs == ["ingress-nginx-admission-create", "ingress-nginx-admission-patch"]
