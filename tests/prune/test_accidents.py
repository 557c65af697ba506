"""Nothing but a commit that drops an object of ours deletes it, and then it does not leak."""

from copy import deepcopy

from tests.prune.helpers import (
    config_maps,
    deleted,
    enforce,
    group_of,
    inventory,
    names,
    notices,
    pushed,
    refuses_deleting,
    set_metadata,
)
from tests.support.manifests import config_map, deployment, secret, service, widget, widget_definition
from tests.support.waiting import eventually


def test_a_source_that_cannot_be_rendered_deletes_nothing(project):
    project.configure(prune="always", ref="main")
    project.synced(*config_maps("a", "b"))
    repo, mark = project.repo, project.cluster.mark()
    chart = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
    accidents = {
        "app": {"app": None, "README.md": "moved"},
        "objects.yaml": {"app/objects.yaml": "kind: [", "app/a.yaml": config_map("a")},
        "gone.yaml": {"app/objects.yaml": None, "app/kustomization.yaml": "resources: [gone.yaml]"},
        "no good": {"app": None, "app/Chart.yaml": chart, "app/templates/a.yaml": '{{ fail "no good" }}'},
    }
    for named, files in accidents.items():
        repo.commit(files)
        result = project.sync(approve_prune=True)
        assert (result.outcome, named in result.message) == ("failed", True), result.message
    repo.git("branch", "--move", "main", "trunk")
    result = project.sync(approve_prune=True)

    assert (result.outcome, "main" in result.message) == ("failed", True), result.message
    assert project.cluster.writes_since(mark) == []
    assert inventory(project) == {"a", "b"}


def test_a_commit_that_fails_its_check_prunes_nothing(project):
    project.synced(*config_maps("a", "b"))
    assert pushed(project, config_map("a"), deployment("web", replica=2)).outcome == "failed"
    assert names(project) == inventory(project) == {"a", "b"}


def test_an_object_that_changes_api_version_or_group_is_the_same_object(project):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = {"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}}
    scaler["spec"] = {"scaleTargetRef": target, "maxReplicas": 2}
    about = {"kind": "Deployment", "name": "web", "namespace": project.namespace}
    event = {"kind": "Event", "metadata": {"name": "note"}}
    old = [scaler | {"apiVersion": "autoscaling/v1"}, event | {"apiVersion": "v1", "involvedObject": about}]
    new = [
        scaler | {"apiVersion": "autoscaling/v2"},
        event | {"apiVersion": "events.k8s.io/v1", "regarding": about},
    ]
    pushed(project, *old, wait=False)
    uid, mark = project.uid("HorizontalPodAutoscaler", "web"), project.cluster.mark()
    result = pushed(project, *new, wait=False)

    assert result.sync == "Synced", result.message
    assert deleted(project, mark) == []
    assert project.uid("HorizontalPodAutoscaler", "web") == uid
    assert len(project.record().inventory) == 2


def test_a_resource_is_pruned_by_the_commit_that_stops_serving_its_version(project):
    group = group_of(project)
    first = widget_definition(group)
    second = deepcopy(first)
    old = second["spec"]["versions"][0]
    second["spec"]["versions"] = [old | {"served": False, "storage": False}, old | {"name": "v2"}]
    project.synced(first, widget(group, "w"))
    project.synced(second)

    path = f"/apis/{group}/v2/namespaces/{project.namespace}/widgets"
    listing = eventually(lambda: (reply := project.cluster.request("GET", path)).is_success and reply.json())
    assert listing["items"] == []
    assert inventory(project) == {f"widgets.{group}"}


def test_what_only_looks_like_ours_is_never_pruned(project):
    cluster = project.cluster
    project.synced(*config_maps("stays", "remade", "unlabelled", "handed-on"), secret("sealed", {"a": "b"}))
    marks = project.get("ConfigMap", "stays")["metadata"]["labels"]
    cluster.delete("ConfigMap", "remade", project.namespace)
    for name in ("child", "remade"):
        cluster.create(
            config_map(name) | {"metadata": {"name": name, "namespace": project.namespace, "labels": marks}}
        )
    set_metadata(project, "ConfigMap", "unlabelled", labels=dict.fromkeys(marks))
    flux = {"kustomize.toolkit.fluxcd.io/name": "shop"}
    set_metadata(project, "ConfigMap", "handed-on", "kustomize-controller", labels=flux)
    owner = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "stays",
        "uid": project.uid("ConfigMap", "stays"),
    }
    set_metadata(project, "Secret", "sealed", "controller", ownerReferences=[owner | {"controller": True}])
    mark = cluster.mark()
    project.synced(config_map("stays"))

    assert cluster.writes_since(mark) == []
    assert inventory(project) == {"stays"}
    assert "remade is kept and no longer managed: it is no longer the object" in notices(project)
    assert "it now belongs to Flux Kustomization shop" in notices(project)
    assert "it now belongs to ConfigMap stays" in notices(project)


def test_what_a_failed_sync_created_is_pruned_by_the_next_commit(project):
    project.synced(config_map("a"))
    # Each passes its dry run alone.
    port = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30061}]}
    result = pushed(project, *config_maps("a", "x"), service("y", **port), service("z", **port))
    assert (result.outcome, names(project)) == ("failed", {"a", "x"})

    project.synced(config_map("a"))
    assert names(project) == inventory(project) == {"a"}
    assert names(project, "Service") == set()


def test_a_denied_delete_holds_up_no_later_commit_and_is_tried_again(project):
    project.synced(*config_maps("a", "b"), service("guarded"))
    rule = {"apiGroups": [""], "operations": ["DELETE"], "resources": ["services"]}
    enforce(project, rule, {"expression": "false", "message": "ask the network team"})
    eventually(lambda: refuses_deleting(project, "Service", "guarded"))

    result = pushed(project, *config_maps("a", "b"))
    assert result.outcome == "failed"
    assert "guarded: cannot be pruned" in result.message
    assert "ask the network team" in result.message
    pushed(project, *config_maps("a", "c"))
    assert names(project) == {"a", "c"}

    project.cluster.delete("ValidatingAdmissionPolicyBinding", project.namespace)
    eventually(lambda: not refuses_deleting(project, "Service", "guarded"))
    assert project.sync().outcome == "healthy"
    assert (names(project, "Service"), inventory(project)) == (set(), {"a", "c"})
