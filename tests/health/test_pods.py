from datetime import UTC, datetime, timedelta

import pytest

from gitsync.health.assess import assess
from gitsync.health.pods import pod_trouble, probation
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


def test_the_cause_outlives_the_wrapping_that_a_real_node_gives_it():
    image = "europe-west4-docker.pkg.example.com/acme-production/images/shop-frontend:2026.03.04-a1b2c3d"
    wrapped = (
        f'Back-off pulling image "{image}": ErrImagePull: rpc error: code = Unknown desc = failed to pull '
        f'and unpack image "{image}": failed to resolve reference "{image}": 401 Unauthorized'
    )
    body = pod(waiting("ImagePullBackOff", wrapped))
    assert "(ImagePullBackOff): 401 Unauthorized. Check" in pod_trouble(body).message


@pytest.mark.parametrize(("code", "is_named"), [(143, True), (137, True), (0, True), (3, False)])
def test_a_probe_is_named_where_it_may_have_stopped_the_container(code, is_named):
    body = pod(waiting("CrashLoopBackOff"), ended(code))
    assert "livenessProbe" not in pod_trouble(body).message
    body["spec"] = {"containers": [{"name": "app", "livenessProbe": {"tcpSocket": {"port": 80}}}]}
    assert ("livenessProbe" in pod_trouble(body).message) == is_named


@pytest.mark.parametrize(
    ("restarts", "last_run", "seconds"),
    [(0, None, None), (1, None, 10), (1, 0, 10), (3, 4, 18), (1, 60, 130), (9, 61, None)],
)
def test_a_restarted_container_must_outlast_a_short_last_run(restarts, last_run, seconds):
    now, last = datetime(2026, 1, 1, tzinfo=UTC), None
    if last_run is not None:
        times = {"startedAt": (now - timedelta(seconds=last_run)).isoformat(), "finishedAt": now.isoformat()}
        last = {"terminated": {"exitCode": 3, **times}}
    body = pod({"running": {"startedAt": now.isoformat()}}, last, phase="Running")
    body["status"]["containerStatuses"][0]["restartCount"] = restarts
    found = probation(body)
    assert (found and (found[1] - now).total_seconds()) == seconds
    assert not found or (found[0].health, "exit code 3" in found[0].message) == ("Progressing", bool(last))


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
