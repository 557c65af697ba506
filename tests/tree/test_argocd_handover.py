"""An app goes from Argo CD's real controller to gitsync, and back."""

import pytest

from tests.migrate.test_handover import identities, manifests
from tests.support.argocd import HOME, application, running_argocd
from tests.support.cli import gitsync
from tests.support.project import Project
from tests.support.waiting import eventually

AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}
APPS = ("shop", "blog")


@pytest.fixture
def argocd(corpus, tmp_path_factory):
    with running_argocd(corpus, tmp_path_factory.mktemp("argocd")) as running:
        running.start_controller()
        yield running


def test_an_app_is_handed_over_and_back_with_no_object_replaced(argocd, repo, tmp_path):
    cluster = argocd.cluster
    namespaces = {name: cluster.new_namespace() for name in APPS}

    def declared(name, namespace, **policy):
        source = {"repoURL": repo.url, "targetRevision": "main", "path": name}
        return application(name, namespace, source=source, syncPolicy=policy)

    def commit(value):
        *others, settings = manifests()
        return repo.commit(
            {f"{name}/all.yaml": [*others, settings | {"data": {"a": value}}] for name in APPS}
        )

    def value_of(name):
        return (cluster.get("ConfigMap", "web", namespaces[name]) or {}).get("data", {}).get("a")

    def argo_cd_sees(name, revision):
        cluster.patch(
            "Application", name, HOME, {"metadata": {"annotations": {"argocd.argoproj.io/refresh": "hard"}}}
        )

        def state():
            status = cluster.get("Application", name, HOME).get("status", {})
            sync = status.get("sync", {})
            return sync.get("revision"), sync.get("status"), status.get("health", {}).get("status")

        eventually(lambda: state() == (revision, "Synced", "Healthy"), 90)

    def automate(name, policy):
        cluster.patch("Application", name, HOME, {"spec": {"syncPolicy": policy}})

    def adopt(*options):
        done = gitsync("adopt", "shop", "-c", project.config, *options, cluster=cluster)
        assert done.code == 0, done

    def unchanged():
        pods = {
            name: [each["spec"] for each in cluster.list("Pod", space)] for name, space in namespaces.items()
        }
        return [identities(cluster, each) for each in namespaces.values()], pods

    def gitsync_has(name, revision):
        return (record := project.record(name)) and record.status.applied_revision == revision

    repo.commit({"root/apps.yaml": [declared(name, namespaces[name], **AUTOMATED) for name in APPS]})
    first = commit("1")
    # Without selfHeal, it does not switch its children's automated sync on again.
    cluster.create(declared("root", HOME, automated={}))
    for name in ("root", *APPS):
        argo_cd_sees(name, first)
    before, start = unchanged(), cluster.mark()

    project = Project(cluster, cluster.new_namespace(), repo, tmp_path)
    project.configure({"name": "root", "children": True, "namespace": HOME, "interval": "1s"})
    with project.daemon():
        for name in APPS:
            eventually(lambda name=name: "Argo CD" in str(project.record(name)), 60)
        assert cluster.writes_since(start) == []

        automate("shop", None)
        adopt()
        eventually(lambda: gitsync_has("shop", first), 60)
        assert unchanged() == before
        second = commit("2")
        eventually(lambda: value_of("shop") == "2", 60)
        argo_cd_sees("blog", second)
        assert {each.namespace for each in cluster.writes_since(start)} == {namespaces["shop"]}

        adopt("--back")
        eventually(lambda: "handed back" in project.record("shop").status.trial, 60)
        returned = cluster.mark()
        automate("shop", AUTOMATED)
        argo_cd_sees("shop", second)
        third = commit("3")
        eventually(
            lambda: (waiting := project.record("shop").status.waiting) and waiting.commit.revision == third
        )
        argo_cd_sees("shop", third)
        assert value_of("shop") == "3"
        assert cluster.writes_since(returned) == []
        assert unchanged() == before
