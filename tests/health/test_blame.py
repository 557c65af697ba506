from datetime import UTC, datetime, timedelta

import pytest

from gitsync.health.blame import blame, culprit, may_hide_a_crash_loop, trouble_of
from gitsync.health.reading import degraded, healthy, progressing
from tests.health.objects import condition, having, make

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
WAITING = progressing("0 of 1 pod ready")
SPEC = {"containers": [{"name": "app", "image": "shop:2"}]}
EVICTED = {"phase": "Failed", "reason": "Evicted"}
CRASHING = {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}
FAILED = {"phase": "Failed", "containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": 1}}}]}
NO_NODE = having(condition("PodScheduled=False:Unschedulable", lastTransitionTime=NOW.isoformat()))


def workload(kind, status=None, **metadata):
    return make("apps/v1", kind, status, {"template": {"spec": SPEC}}, **metadata)


def judged(body, verdict, pods, now):
    found = culprit(body, verdict, pods, now)
    return blame(body, verdict, found, found.verdict.message, now) if found else verdict


def pod(status, name="web-1", **labels):
    return trouble_of(make("v1", "Pod", status, SPEC, name=name, labels=labels))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
@pytest.mark.parametrize(
    "status", [EVICTED, {"phase": "Failed", "reason": "Terminated"}, FAILED | having("DisruptionTarget=True")]
)
def test_a_pod_that_was_evicted_and_replaced_is_not_blamed(kind, status):
    assert judged(workload(kind), WAITING, [pod(status)], NOW) == WAITING


def test_a_failed_job_blames_its_own_failure_before_an_eviction():
    failed = degraded("The job failed", final=True)
    assert "Evicted" in judged(workload("Job"), failed, [pod(EVICTED)], NOW).message
    assert "exit code 1" in judged(workload("Job"), failed, [pod(FAILED), pod(EVICTED, "web-2")], NOW).message


def test_waiting_for_a_node_turns_degraded_with_time_and_hides_no_crash():
    later = NOW + timedelta(minutes=5)
    verdicts = [judged(workload("Deployment"), WAITING, [pod(NO_NODE)], now) for now in (NOW, later)]
    assert [each.health for each in verdicts] == ["Progressing", "Degraded"]
    assert all("Unschedulable" in each.message for each in verdicts)
    both = judged(workload("Deployment"), WAITING, [pod(CRASHING), pod(NO_NODE, "web-2")], NOW)
    assert (both.health, "keeps crashing" in both.message) == ("Degraded", True)


@pytest.mark.parametrize(
    ("body", "label"),
    [
        (
            workload("Deployment", having(condition("Progressing=True", message='ReplicaSet "web-2" is'))),
            "pod-template-hash",
        ),
        (
            workload("DaemonSet", annotations={"deprecated.daemonset.template.generation": "2"}),
            "pod-template-generation",
        ),
    ],
)
def test_an_old_pod_with_the_same_image_is_not_blamed(body, label):
    assert judged(body, WAITING, [pod(CRASHING, **{label: "1"})], NOW) == WAITING
    assert judged(body, WAITING, [pod(CRASHING, **{label: "2"})], NOW).health == "Degraded"


def test_a_ready_workload_waits_until_its_restarted_container_has_stayed_up():
    now, ready = datetime.now(UTC), healthy("1 of 1 pod ready")
    container = {"name": "app", "restartCount": 1, "state": {"running": {"startedAt": now.isoformat()}}}
    pods = [pod({"containerStatuses": [container]})]
    assert judged(workload("Deployment"), ready, pods, now).health == "Progressing"
    assert judged(workload("Deployment"), ready, pods, now + timedelta(seconds=10)) == ready


@pytest.mark.parametrize(
    ("seconds", "message", "looks"),
    [(5, "1 of 1 pod ready", True), (131, "1 of 1 pod ready", False), (5, "By a stated rule", False)],
)
def test_the_pods_of_a_ready_workload_are_read_only_just_after_its_counts_changed(seconds, message, looks):
    counts = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
    body = workload(
        "Deployment", counts, managedFields=[{"subresource": "status", "time": "2026-01-01T12:00:00Z"}]
    )
    assert may_hide_a_crash_loop(body, healthy(message), NOW + timedelta(seconds=seconds)) == looks


def test_no_pod_is_blamed_for_a_change_that_the_controller_has_not_seen():
    body = workload("Deployment", {"observedGeneration": 1}, generation=2)
    assert judged(body, WAITING, [pod(CRASHING)], NOW) == WAITING
