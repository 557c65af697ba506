from tests.prune.helpers import config_maps, deleted, inventory, names, pushed
from tests.support.manifests import namespace_object, service, widget, widget_definition
from tests.support.waiting import eventually

GROUP = "widgets.example.com"
NAME = f"v1.{GROUP}"
DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


def api_service(project, group):
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 100}
    backend = {"service": {"namespace": project.namespace, "name": "backend"}, "insecureSkipTLSVerify": True}
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    return kind | {"metadata": {"name": f"v1.{group}"}, "spec": spec | backend}


def test_objects_of_an_api_without_a_backend_are_neither_pruned_nor_forgotten(fresh_project):
    """It has a cluster of its own, as a dead API keeps every Namespace from terminating."""
    project, cluster = fresh_project, fresh_project.cluster

    def freshness():
        groups = cluster.request("GET", "/apis", headers=DISCOVERY).json()["items"]
        ours = (each for each in groups if each["metadata"]["name"] == GROUP)
        return [version["freshness"] for each in ours for version in each["versions"]]

    project.configure(prune="always")
    cluster.create(widget_definition(GROUP))
    cluster.path("Widget")
    stays, dropped = widget(GROUP, "stays"), widget(GROUP, "dropped")
    dropped["metadata"]["namespace"] = "more"
    project.synced(*config_maps("a", "b"), stays, dropped, namespace_object("more"))

    dead = {"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": None}}}
    cluster.patch("APIService", NAME, None, dead | {"spec": api_service(project, GROUP)["spec"]})
    eventually(lambda: freshness() == ["Stale"])
    mark = cluster.mark()
    result = pushed(project, *config_maps("a", "c"), stays)
    assert (result.health, names(project)) == ("Unknown", {"a", "c"})
    assert deleted(project, mark) == ["configmaps/b"]
    assert inventory(project) == {"a", "c", "stays", "dropped", "more"}
    assert "dropped: its API does not answer" in project.record().status.message

    removal = project.command("uninstall", "app", "--yes")
    assert (removal.code, inventory(project)) == (1, {"stays", "dropped", "more"})

    cluster.delete("APIService", NAME)
    eventually(lambda: freshness() == ["Current"])  # The group is unlisted until it is registered again.
    eventually(lambda: cluster.request("GET", f"/apis/{GROUP}/v1/widgets").is_success)
    mark = cluster.mark()
    pushed(project, stays, service("backend"), api_service(project, "metrics.example.com"), wait=False)
    assert deleted(project, mark) == ["widgets/dropped", "namespaces/more"]

    mark = cluster.mark()
    pushed(project, stays, wait=False)
    assert deleted(project, mark) == ["apiservices/v1.metrics.example.com", "services/backend"]
