from gitsync.model.yamltext import dump_yaml
from tests.prune.helpers import config_maps, deleted, inventory, names, pushed
from tests.support.manifests import config_map, namespace_object, service, widget, widget_definition
from tests.support.waiting import eventually

GROUP = "widgets.example.com"
NAME = f"v1.{GROUP}"
DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


def api_service(project, group):
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 100}
    backend = {"service": {"namespace": project.namespace, "name": "backend"}, "insecureSkipTLSVerify": True}
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    return kind | {"metadata": {"name": f"v1.{group}"}, "spec": spec | backend}


def freshness(cluster):
    groups = cluster.request("GET", "/apis", headers=DISCOVERY).json()["items"]
    ours = (each for each in groups if each["metadata"]["name"] == GROUP)
    return [version["freshness"] for each in ours for version in each["versions"]]


def take_down(project):
    dead = {"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": None}}}
    project.cluster.patch("APIService", NAME, None, dead | {"spec": api_service(project, GROUP)["spec"]})
    eventually(lambda: freshness(project.cluster) == ["Stale"])


def test_objects_of_an_api_without_a_backend_are_neither_pruned_nor_forgotten(fresh_project):
    """It has a cluster of its own, as a dead API keeps every Namespace from terminating."""
    project, cluster = fresh_project, fresh_project.cluster

    project.configure(prune="always")
    cluster.create(widget_definition(GROUP))
    cluster.path("Widget")
    stays, dropped = widget(GROUP, "stays"), widget(GROUP, "dropped")
    dropped["metadata"]["namespace"] = "more"
    project.synced(*config_maps("a", "b"), stays, dropped, namespace_object("more"))

    take_down(project)
    mark = cluster.mark()
    result = pushed(project, *config_maps("a", "c"), stays)
    assert (result.health, names(project)) == ("Unknown", {"a", "c"})
    assert deleted(project, mark) == ["configmaps/b"]
    assert inventory(project) == {"a", "c", "stays", "dropped", "more"}
    assert "dropped: its API does not answer" in project.record().status.message

    removal = project.command("uninstall", "app", "--yes")
    assert (removal.code, inventory(project)) == (1, {"stays", "dropped", "more"})

    cluster.delete("APIService", NAME)
    eventually(
        lambda: freshness(cluster) == ["Current"]
    )  # The group is unlisted until it is registered again.
    eventually(lambda: cluster.request("GET", f"/apis/{GROUP}/v1/widgets").is_success)
    mark = cluster.mark()
    pushed(project, stays, service("backend"), api_service(project, "metrics.example.com"), wait=False)
    assert deleted(project, mark) == ["widgets/dropped", "namespaces/more"]

    mark = cluster.mark()
    pushed(project, stays, wait=False)
    assert deleted(project, mark) == ["apiservices/v1.metrics.example.com", "services/backend"]


def test_a_chart_keeps_what_it_guards_with_an_api_that_goes_down(fresh_project):
    project, cluster = fresh_project, fresh_project.cluster

    def chart(name, asked):
        guarded = (
            f"{{{{ if .Capabilities.APIVersions.Has {asked} }}}}\n{dump_yaml(config_map(name))}{{{{ end }}}}"
        )
        files = {
            "Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0"},
            "templates/guarded.yaml": guarded,
            "templates/plain.yaml": config_map(f"{name}-plain"),
        }
        return {f"{name}/{path}": content for path, content in files.items()}

    charts = {
        "version": f'"{GROUP}/v1"',
        "kind": f'"{GROUP}/v1/Widget"',
        "composed": f'(printf "%s/%s" "{GROUP}/v1" "Widget")',
    }
    project.configure(*charts, prune="always")
    cluster.create(widget_definition(GROUP))
    cluster.path("Widget")
    project.repo.commit({path: each for pair in charts.items() for path, each in chart(*pair).items()})
    assert {project.sync(name).outcome for name in charts} == {"healthy"}

    take_down(project)
    assert [project.sync(name).outcome for name in charts] == ["healthy", "failed", "failed"]
    assert names(project) >= set(charts)
