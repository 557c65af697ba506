"""When, and in what order, dropped objects go."""

import re

from tests.prune.helpers import (
    FINALIZER,
    config_maps,
    dead_webhook,
    deleted,
    enforce,
    group_of,
    held,
    inventory,
    names,
    notices,
    pushed,
    refuses_deleting,
    set_metadata,
    with_metadata,
)
from tests.support.manifests import config_map, deployment, secret, service, widget, widget_definition
from tests.support.waiting import eventually


def reader(name, settings, tag="1"):
    sources = [{"configMapRef": {"name": settings}}, {"secretRef": {"name": settings}}]
    return [config_map(settings), secret(settings, {"a": "b"}), deployment(name, tag, {"envFrom": sources})]


def test_old_configuration_stays_while_old_pods_use_it(project):
    project.configure(prune="always")
    project.synced(*reader("web", "settings-1"), config_map("unused"))
    result = pushed(project, *reader("web", "settings-2", "missing"), timeout=1)
    assert result.outcome == "failed"
    assert "settings-1: stays while pod web-" in project.record().status.message
    assert names(project) == names(project, "Secret") == {"settings-1", "settings-2"}

    project.synced(*reader("web", "settings-3"))
    assert names(project) == names(project, "Secret") == {"settings-3"}


def test_a_renamed_deployment_serves_until_its_replacement_is_ready(project):
    project.configure(prune="always")
    project.synced(*reader("web", "settings-1"), service("web"))
    mark = project.cluster.mark()
    pushed(project, *reader("shop", "settings-2", "missing"), service("web"), timeout=1)
    assert "web: stays until the app is ready" in project.record().status.message
    pushed(project, *reader("shop", "settings-2", "missing"), service("shop"), wait=False)
    assert deleted(project, mark) == []

    project.synced(*reader("shop", "settings-2"), service("shop"))
    assert names(project, "Deployment") == names(project, "Service") == {"shop"}
    assert inventory(project) == {"shop", "settings-2"}


def test_prune_after_ready_overrides_the_choice_either_way(project):
    project.configure(pruneAfterReady=True)
    project.synced(deployment("web"), config_map("unused"))
    pushed(project, deployment("web", "missing"), wait=False)
    assert names(project) == {"unused"}
    pushed(project, deployment("shop", "missing"), wait=False)
    assert names(project, "Deployment") == {"web", "shop"}

    # The way out when the old one holds what the new one needs, such as a quota.
    project.configure(pruneAfterReady=False)
    project.sync(wait=False)
    assert (names(project, "Deployment"), names(project)) == ({"shop"}, set())


def test_objects_go_in_the_reverse_of_their_order(project):
    project.configure(prune="always")
    early, late = ({"gitsync.dev/wave": wave} for wave in ("-1", "1"))
    webhook = dead_webhook(project, ["limitranges"], ["CREATE"])
    project.synced(
        config_map("stays"),
        service("first", early),
        config_map("b"),
        service("c"),
        webhook,
        config_map("e", None, late),
    )
    mark = project.cluster.mark()
    project.synced(config_map("stays"))

    assert deleted(project, mark) == [
        "configmaps/e",
        f"validatingwebhookconfigurations/{project.namespace}",
        "services/c",
        "configmaps/b",
        "services/first",
    ]


def test_an_operator_outlives_its_resources_and_its_definition_goes_last(project):
    group = group_of(project)
    resource = with_metadata(widget(group, "w"), finalizers=[FINALIZER])
    project.synced(config_map("a"), widget_definition(group), deployment("operator"), resource)
    mark = project.cluster.mark()
    # Dropped by two commits, and approved together.
    pushed(project, config_map("a"), deployment("operator"))
    pushed(project, config_map("a"))
    project.sync(approve_prune=True, wait=False)
    project.sync(wait=False)
    assert deleted(project, mark) == ["widgets/w"]
    assert project.get(f"Widget.{group}", "w")["metadata"]["finalizers"] == [FINALIZER]
    assert "operator: waits until Widget" in project.record().status.message

    set_metadata(project, f"Widget.{group}", "w", "operator", finalizers=None)
    assert project.sync().outcome == "healthy"
    assert deleted(project, mark) == [
        "widgets/w",
        "deployments/operator",
        f"customresourcedefinitions/widgets.{group}",
    ]
    assert inventory(project) == {"a"}


def test_the_daemon_carries_a_prune_on_as_each_wait_ends(project):
    group = group_of(project)
    resource = with_metadata(widget(group, "w"), finalizers=[FINALIZER])
    project.configure(interval="1s", prune="always")
    project.synced(widget_definition(group), resource, *reader("web", "settings-1"))
    mark = project.cluster.mark()
    project.commit(*reader("shop", "settings-2", "missing"))
    with project.daemon():
        eventually(lambda: "web: stays until the app is ready" in project.record().status.message)
        assert deleted(project, mark) == []
        sha = project.commit(*reader("shop", "settings-2"))
        eventually(lambda: "web: waits until Widget" in project.record().status.message)
        assert deleted(project, mark) == ["widgets/w"]

        set_metadata(project, f"Widget.{group}", "w", "operator", finalizers=None)
        eventually(lambda: inventory(project) == {"shop", "settings-2"})
        assert (len(deleted(project, mark)), project.record().status.healthy_revision) == (5, sha)


def test_a_dead_webhook_that_leaves_too_does_not_block_the_prune(project):
    group = group_of(project)
    webhook = dead_webhook(project, ["widgets"], ["DELETE"], group)
    project.synced(widget_definition(group), widget(group, "w"), webhook)
    eventually(lambda: refuses_deleting(project, f"Widget.{group}", "w"))

    project.synced(widget_definition(group))
    assert project.get(f"Widget.{group}", "w") is None


def test_an_object_that_never_finishes_terminating_holds_up_no_later_commit(project):
    project.synced(*config_maps("a", "b"), with_metadata(config_map("stuck"), finalizers=[FINALIZER]))
    project.synced(*config_maps("a", "b"), timeout=4)
    assert "stuck is not gone yet" in notices(project)

    project.synced(*config_maps("a", "c"))
    assert names(project) == {"a", "c", "stuck"}
    shown = project.command("status", "app").out
    assert re.search(rf"stuck.* \d+s.*{FINALIZER}", shown), shown

    set_metadata(project, "ConfigMap", "stuck", "operator", finalizers=None)
    project.sync()
    assert inventory(project) == {"a", "c"}


def node_port(name, *numbers):
    ports = [{"name": f"p{number}", "port": number, "nodePort": number} for number in numbers]
    return service(name, type="NodePort", ports=ports)


def test_a_renamed_service_keeps_its_node_port(project):
    project.synced(node_port("old", 30071))
    project.synced(node_port("new", 30071))
    assert names(project, "Service") == {"new"}

    typo = node_port("newer", 30071)
    typo["spec"]["sessionAffinity"] = "Client"
    assert pushed(project, typo).outcome == "failed"
    assert names(project, "Service") == {"new"}

    project.cluster.create(with_metadata(node_port("unrelated", 30073), namespace=project.namespace))
    assert pushed(project, node_port("newer", 30073, 30071), timeout=1).outcome == "failed"
    assert names(project, "Service") == {"new", "unrelated"}


def test_a_held_service_does_not_make_way(project):
    asks = {"argocd.argoproj.io/sync-options": "Prune=confirm"}
    project.synced(with_metadata(node_port("old", 30072), annotations=asks))
    result = pushed(project, node_port("new", 30072), timeout=1)
    assert (result.outcome, held(project), names(project, "Service")) == ("failed", {"old"}, {"old"})
    assert "old, whose prune is held" in notices(project)

    assert project.sync(approve_prune=True).outcome == "healthy"
    assert names(project, "Service") == {"new"}


def test_a_renamed_ingress_keeps_its_host(project):
    def ingress(name):
        metadata = {
            "name": name,
            "namespace": project.namespace,
            "annotations": {"gitsync.dev/wait": "false"},
        }
        kind = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}
        return kind | {"metadata": metadata, "spec": {"rules": [{"host": "shop.example.com"}]}}

    project.synced(ingress("old"))
    rule = {"apiGroups": ["networking.k8s.io"], "operations": ["CREATE"], "resources": ["ingresses"]}
    unique = {
        "expression": "object.spec.rules[0].host != params.spec.rules[0].host",
        "message": 'host "shop.example.com" is already defined in another ingress',
    }
    enforce(project, rule, unique, {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"})
    path = project.cluster.path("Ingress", None, project.namespace) + "?dryRun=All"
    eventually(lambda: "already defined" in project.cluster.request("POST", path, json=ingress("new")).text)

    project.synced(ingress("new"))
    assert names(project, "Ingress") == {"new"}
