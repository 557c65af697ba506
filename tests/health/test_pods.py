from datetime import UTC, datetime, timedelta

import pytest

from gitsync.health.assess import assess
from gitsync.health.pods import pod_trouble
from tests.health.objects import condition, having, make


def pod(state, last=None, key="containerStatuses", phase="Pending"):
    container = {"name": "app", "image": "shop:9", "state": state, "lastState": last or {}}
    return make("v1", "Pod", {"phase": phase, key: [container]}, namespace="shop")


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


@pytest.mark.parametrize(
    ("body", "phrases"),
    [
        (pod(waiting("ImagePullBackOff", "x" * 9000)), ["ImagePullBackOff", "shop:9", "name and tag"]),
        (pod(waiting("CrashLoopBackOff"), ended(3)), ["exit code 3", "logs web -n shop -c app --previous"]),
        (pod(waiting("CrashLoopBackOff"), ended(137, "OOMKilled")), ["OOMKilled", "limits.memory"]),
        (pod(waiting("CrashLoopBackOff"), ended(0, "Completed")), ["meant to keep running"]),
        (pod(waiting("CreateContainerConfigError", 'secret "db" not found')), ['"db" not found', "exists"]),
        (pod(ended(127), key="initContainerStatuses"), ["Init container app", "command was not found"]),
        (make("v1", "Pod", {"phase": "Failed", "reason": "Evicted"}), ["Evicted", "describe pod web"]),
    ],
)
def test_trouble_gives_the_cause_and_a_next_step(body, phrases):
    trouble = pod_trouble(body)
    assert (trouble.health, trouble.final) == ("Degraded", False)
    assert [phrase for phrase in phrases if phrase not in trouble.message] == []


@pytest.mark.parametrize(
    "body",
    [
        pod(waiting("ContainerCreating")),
        pod(ended(0, "Completed"), key="initContainerStatuses"),
        pod({"running": {}}, ended(1), phase="Running"),
        pod(ended(143), key="initContainerStatuses", phase="Succeeded"),
        make("v1", "Pod", having("PodScheduled=False:SchedulingGated")),
    ],
)
def test_a_pod_that_is_fine_or_starting_has_no_trouble(body):
    assert pod_trouble(body) is None


def test_a_failed_pod_is_final_and_a_crash_loop_is_not():
    assert assess(pod(ended(1), phase="Failed")).final
    assert not assess(pod(waiting("CrashLoopBackOff"), ended(1), phase="Running")).final


@pytest.mark.parametrize(("policy", "health"), [("Always", "Healthy"), ("Never", "Progressing")])
def test_a_pod_that_runs_once_must_finish(policy, health):
    body = make("v1", "Pod", having("Ready=True", phase="Running"), {"restartPolicy": policy})
    assert assess(body).health == health


@pytest.mark.parametrize(("seconds", "health"), [(3, "Progressing"), (200, "Progressing"), (301, "Degraded")])
def test_a_pod_gets_some_minutes_to_find_a_node(seconds, health):
    since = (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()
    no_room = condition("PodScheduled=False:Unschedulable", message="No cpu.", lastTransitionTime=since)
    verdict = assess(make("v1", "Pod", having(no_room, phase="Pending")))
    assert (verdict.health, verdict.final) == (health, False)
    assert "No cpu" in verdict.message


@pytest.mark.parametrize(
    ("phase", "sidecar", "main", "blamed"),
    [
        ("Failed", ended(143), ended(2), "Container app failed with exit code 2"),
        ("Failed", ended(1), ended(137), "Container app failed with exit code 137"),
        ("Running", ended(143), ended(0, "Completed"), None),
        ("Running", waiting("CrashLoopBackOff"), {"running": {}}, "Init container proxy keeps crashing"),
    ],
)
def test_a_sidecar_is_not_blamed_for_being_stopped(phase, sidecar, main, blamed):
    body = pod(main, phase=phase)
    body["spec"] = {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}
    body["status"]["initContainerStatuses"] = [{"name": "proxy", "state": sidecar}]
    trouble = pod_trouble(body)
    assert trouble.message.startswith(blamed) if blamed else trouble is None


def test_the_container_that_failed_is_blamed_before_one_that_was_stopped():
    body = pod(ended(143), phase="Failed")
    body["status"]["containerStatuses"].append({"name": "worker", "state": ended(1)})
    assert pod_trouble(body).message.startswith("Container worker")
