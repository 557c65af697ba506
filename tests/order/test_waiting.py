import pytest

from tests.order.helpers import (
    ANYTHING,
    becomes_healthy,
    condition,
    install_widgets,
    quota_refuses_pods,
    set_status,
    status_of,
    syncing,
)
from tests.prune.helpers import notices
from tests.support.manifests import claim, config_map, deployment, job, service, widget
from tests.support.waiting import eventually

READY_WHEN, FAILED_WHEN = "gitsync.dev/ready-when", "gitsync.dev/failed-when"


def manifest(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_a_bad_commit_shows_its_pods_causes_and_a_fix_ends_the_wait(project):
    names = ("pull", "crash", "large")
    project.configure(interval="1s", timeout="15m")
    good = project.commit(*map(deployment, names))
    with project.daemon():
        becomes_healthy(project, good)
        huge = {"resources": {"requests": {"cpu": "1000"}}}
        bad = project.commit(
            deployment("pull", "missing"), deployment("crash", "crash"), deployment("large", container=huge)
        )
        causes = ("ImagePullBackOff", "CrashLoopBackOff", "Insufficient cpu")
        eventually(lambda: all(cause in status_of(project).message for cause in causes))
        status = status_of(project)
        assert status.message.count("example.com/app:missing") == 1
        assert (status.health, status.healthy_revision) == ("Degraded", good)
        assert all(project.get("Deployment", name)["status"]["availableReplicas"] == 1 for name in names)

        fix = project.commit(*(deployment(name, "2") for name in names))
        becomes_healthy(project, fix)
    history = [(each.commit.revision, each.outcome) for each in status_of(project).history]
    assert history == [(fix, "healthy"), (bad, "superseded"), (good, "healthy")]


def test_a_quota_that_refuses_pods_is_named_for_each_kind_of_workload(project):
    quota = manifest("v1", "ResourceQuota", "small", hard={"pods": "0"})
    project.synced(quota)
    eventually(lambda: quota_refuses_pods(project.cluster, project.namespace))
    project.commit(quota, deployment("web"), deployment("db") | {"kind": "StatefulSet"}, job("task"))
    project.sync(wait=False)

    def causes():
        return [each.message for each in project.sync(timeout=0.001).unready.values()]

    eventually(lambda: sum("exceeded quota: small" in each for each in causes()) == 3)


def test_a_warning_that_only_a_pod_s_event_holds_is_shown_when_time_is_up(project):
    project.commit(deployment("web", "slow-900"))
    project.sync(wait=False)
    [pod] = eventually(lambda: project.cluster.list("Pod", project.namespace))
    place = {"name": pod["metadata"]["name"], "namespace": project.namespace}
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": place,
        "involvedObject": place | {"kind": "Pod"},
    }
    project.cluster.create(event | {"type": "Warning", "message": "Readiness probe failed: HTTP 404"})

    assert f"Pod {place['name']}: Readiness probe failed: HTTP 404" in project.sync(timeout=0.001).message


def test_a_custom_resource_is_judged_only_once_its_controller_has_seen_the_change(project):
    group = install_widgets(project)
    project.commit(widget(group, "db", size=1))
    with syncing(project) as sync:
        assert sync.waits_for("db").health == "Progressing"
        set_status(project, group, "db", observedGeneration=1, conditions=condition("Ready"))
        assert sync.result().outcome == "healthy"

    project.commit(widget(group, "db", size=2))
    with syncing(project) as sync:
        assert sync.waits_for("db").health == "Progressing"
        stalled = condition("Stalled", observedGeneration=2, message="no room")
        set_status(project, group, "db", observedGeneration=None, conditions=stalled)
        assert (sync.result().outcome, "no room" in sync.result().message) == ("failed", True)

    project.commit(widget(group, "db", size=3))
    with syncing(project) as sync:
        assert sync.waits_for("db").health == "Progressing"
        set_status(project, group, "db", conditions=condition("Ready", observedGeneration=3))
        assert sync.result().outcome == "healthy"


def test_a_kind_that_declares_no_conditions_is_healthy_without_a_status(project):
    project.synced(widget(install_widgets(project, ANYTHING), "plain"))
    [verdict] = project.record().verdicts.values()
    assert "no health signal" in verdict.message.lower()


def test_what_cannot_be_helped_does_not_hold_up_a_sync(project):
    lazy = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": project.namespace},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    selector = {"matchLabels": {"app": "web"}}
    project.synced(
        lazy,
        claim("data", storageClassName=project.namespace),
        deployment("web"),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", scaleTargetRef=target, maxReplicas=2),
        manifest("policy/v1", "PodDisruptionBudget", "web", minAvailable=1, selector=selector),
        deployment("optional", "missing", annotations={"gitsync.dev/wait": "false"}),
    )
    assert project.get("PersistentVolumeClaim", "data")["status"]["phase"] == "Pending"


def test_a_running_job_and_a_missing_address_wait_and_a_failed_pod_ends_the_wait(project):
    waiting = job("long", "slow-900"), service("public", type="LoadBalancer", loadBalancerClass="a.b/c")
    project.commit(*waiting)
    result = project.sync(timeout=1)
    assert [each.health for each in result.unready.values()] == ["Progressing"] * 2
    assert result.message.startswith("not ready after 1s")

    project.commit(
        *waiting, manifest("v1", "Pod", "once", **job("once", "crash")["spec"]["template"]["spec"])
    )
    result = project.sync(timeout=900)
    assert (result.outcome, result.health) == ("failed", "Degraded")
    assert "/once: Container main failed with exit code 1" in result.message


def test_a_rule_on_the_object_beats_the_app_s_which_beats_the_definition_s(project):
    group = install_widgets(
        project, annotations={READY_WHEN: "status.level == 1", FAILED_WHEN: "status.level < 0"}
    )
    check = {"group": group, "kind": "Widget", "readyWhen": "status.level == 2"}

    def unready_at(level):
        for name in ("own", "plain"):
            set_status(project, group, name, level=level)
        return sorted(key.name for key in project.sync(wait=False).unready)

    project.commit(widget(group, "plain"), widget(group, "own", {READY_WHEN: "status.level == 3"}))
    project.sync(wait=False)
    assert [unready_at(1), unready_at(3)] == [["own"], ["plain"]]
    unready_at(-1)
    assert "status.level < 0" in project.sync(timeout=900).message
    project.configure(healthChecks=[check])
    assert [unready_at(1), unready_at(2)] == [["own", "plain"], ["own"]]


def test_every_rule_of_the_app_that_matches_can_fail_an_object(project):
    group = install_widgets(project)
    project.configure(
        healthChecks=[
            {"kind": "Widget", "failedWhen": "status.level < 0"},
            {"kind": "Widget", "readyWhen": "status.level > 0"},
            {"group": group, "failedWhen": "status.level > 9"},
        ]
    )
    project.commit(widget(group, "db"))
    project.sync(wait=False)

    def health_at(level):
        set_status(project, group, "db", level=level)
        return project.sync(wait=False).health

    assert [health_at(each) for each in (0, 1, 10, -1)] == ["Progressing", "Healthy", "Degraded", "Degraded"]


def test_a_rule_that_nearly_names_a_kind_is_pointed_out(project):
    selectors = [{"kind": "deployment"}, {"kind": "Deployments"}, {"group": "apps/v1", "kind": "Deployment"}]
    selectors += [{"kind": "Widget"}, {"kind": "Deployment", "name": "elsewhere"}]
    project.configure(healthChecks=[each | {"readyWhen": "false"} for each in selectors])
    project.synced(deployment("web"))
    assert notices(project).count("matches nothing. Did you mean group apps, kind Deployment?") == 3
    assert notices(project).count("matches nothing") == 3


@pytest.mark.parametrize("on_the_app", [False, True])
def test_a_bad_expression_changes_nothing(project, on_the_app):
    broken = "status.phase = 'Ready'"
    if on_the_app:
        project.configure(healthChecks=[{"group": "example.com", "kind": "Widget", "readyWhen": broken}])
    project.commit(
        config_map("fine"), config_map("odd", annotations={} if on_the_app else {READY_WHEN: broken})
    )
    mark = project.cluster.mark()
    result = project.sync()

    assert result.outcome == "failed"
    assert ("healthChecks of app" if on_the_app else "objects.yaml:") in result.message
    assert project.cluster.writes_since(mark) == []
