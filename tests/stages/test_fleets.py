import asyncio

from gitsync.model.events import Notice, Rendered
from tests.daemon.helpers import complaints, settings
from tests.stages.helpers import Places, arrives, release, stage_when, succeeds
from tests.support.faulty_proxy import FaultyProxy
from tests.support.manifests import config_map
from tests.support.project import APP
from tests.support.waiting import eventually

CHART = {"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}
TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  key: '%s'\n"


def sync(project):
    results = asyncio.run(project.sync_all())
    return {each.app: each.outcome for each in results}


def renders(project):
    return sum(isinstance(each, Rendered) for each in project.events)


def values(places):
    return [places.get(each, "ConfigMap", "settings")["data"]["key"] for each in places.namespaces]


def test_labels_choose_the_overlay_and_one_render_serves_the_same_inputs(project):
    places = Places(project, "eu-1", "eu-2", "us-1")
    clusters = [places.cluster(name, region=name[:2]) for name in places.namespaces]
    project.configure(
        {"name": APP, "path": "{label.region}", "clusters": {}},
        namespace=None,
        settings={"clusters": clusters},
    )
    project.commit(settings("europe"), app="eu")
    project.commit(settings("america"), app="us")
    assert sync(project) == {f"app.{name}": "healthy" for name in places.namespaces}
    assert (values(places), renders(project)) == (["europe", "europe", "america"], 2)
    (app,) = succeeds(project, "status", "-o", "json").json["apps"]
    assert [each["cluster"] for each in app["targets"]] == ["eu-1", "eu-2", "us-1"]

    succeeds(project, "uninstall", APP, "--yes")
    assert (project.view(), places.get("us-1", "ConfigMap", "settings")) == (None, None)


def test_targets_share_no_namespace_and_no_password_through_a_chart(project):
    places = Places(project, "a", "b")
    clusters = [places.cluster(name) for name in places.namespaces]
    project.configure({"name": APP, "clusters": {}}, namespace=None, settings={"clusters": clusters})
    project.repo.commit(
        CHART | {"app/templates/a.yaml": TEMPLATE % "{{ .Release.Name }} {{ .Release.Namespace }}"}
    )
    sync(project)
    assert values(places) == [f"app {each}" for each in places.namespaces.values()]


def test_a_chart_is_rendered_once_for_two_real_clusters_unless_it_draws_a_password(project, fresh_cluster):
    def read(name="settings"):
        return [
            each.get("ConfigMap", name, project.namespace)["data"]["key"]
            for each in (project.cluster, fresh_cluster)
        ]

    clusters = [{"name": "here"}, {"name": "there", "kubeconfig": str(fresh_cluster.kubeconfig)}]
    project.configure({"name": APP, "clusters": {}, "createNamespace": True}, settings={"clusters": clusters})
    project.repo.commit(CHART | {"app/templates/a.yaml": TEMPLATE % "{{ .Release.Revision }}"})
    sync(project)
    assert (read(), renders(project)) == (["1", "1"], 1)
    project.repo.commit(
        {"app/templates/b.yaml": TEMPLATE.replace("settings", "login") % "{{ randAlphaNum 20 }}"}
    )
    sync(project)
    assert [len(each) for each in set(read("login"))] == [20, 20]


def test_each_cluster_may_have_a_tree_of_its_own(project):
    places = Places(project, "a", "b")
    clusters = [places.cluster(name) for name in places.namespaces]
    root = {"name": APP, "path": "clusters/{cluster}", "clusters": {}, "children": True}
    project.configure(root, namespace=None, settings={"clusters": clusters})
    for name in "ab":
        child = {"apiVersion": "gitsync.dev/v1", "kind": "App", "metadata": {"name": f"web-{name}"}}
        project.commit(config_map("root"), child | {"spec": {"path": "web"}}, app=f"clusters/{name}")
    revision = project.commit(settings("both"), app="web")
    assert sync(project) == dict.fromkeys(["app.a", "app.b", "web-a", "web-b"], "healthy")
    assert values(places) == ["both", "both"]
    succeeds(project, "wait", APP, "--revision", revision)


def test_sync_walks_the_stages_as_far_as_it_may(project):
    places = Places(project, "dev", "staging", "prod")
    stages = [places.stage("dev"), places.stage("staging"), places.stage("prod", approval="manual")]
    project.configure({"name": APP, "stages": stages})
    first = release(project, "1")
    assert sync(project) == {"app.dev": "healthy", "app.staging": "healthy"}
    assert Notice(APP, f"stage prod waits for approval of {first[:7]}") in project.events
    succeeds(project, "promote", APP, "--stage", "prod")
    release(project, "2")
    sync(project)
    assert [places.tag(each) for each in places.namespaces] == ["2", "2", "1"]
    project.configure({"name": APP, "stages": stages}, timeout="3s")
    release(project, "crash")
    assert sync(project)["app.dev"] == "failed"
    assert [places.tag(each) for each in places.namespaces] == ["crash", "2", "1"]


def test_an_unreachable_cluster_is_unknown_and_stops_a_stage_only_beyond_its_tolerance(
    project, fresh_cluster
):
    def configure(tolerated):
        stages = [{"name": "edge", "clusters": {}, "maxUnavailable": tolerated}, places.stage("last")]
        app = {"name": APP, "stages": stages, "createNamespace": True}
        project.configure(app, interval="0.2s", settings={"clusters": clusters})

    def tag_there():
        web = fresh_cluster.get("Deployment", "web", project.namespace)
        return web["spec"]["template"]["spec"]["containers"][0]["image"][-1]

    places = Places(project, "last")
    with FaultyProxy(fresh_cluster.sandbox, rate=0, sorts=["reset"]) as proxy:
        clusters = [{"name": "here"}, {"name": "there", "kubeconfig": str(proxy.kubeconfig)}]
        configure(0)
        first = release(project, "1")
        with project.daemon() as daemon:
            arrives(project, first)
            proxy.rate = 1
            eventually(lambda: project.view().status.health == "Unknown", 60)
            second = release(project, "2")
            stage_when(project, "edge", "to reach app.there")
            eventually(lambda: project.view("app.here").status.healthy_revision == second)
            assert places.tag("last") == "1"
            configure("10%")
            places.reaches("last", "2")
            assert (tag_there(), project.view().ok) == ("1", False)
            proxy.rate = 0
            arrives(project, second)
            assert (tag_there(), complaints(daemon)) == ("2", [])
