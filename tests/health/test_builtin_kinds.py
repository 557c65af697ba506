import json

import pytest

from gitsync.health.assess import assess, is_passive, needs_hints
from tests.health.objects import condition, having, make

H, P, D, S = "Healthy", "Progressing", "Degraded", "Suspended"


def workload(kind, status, spec=None, **metadata):
    status = {"observedGeneration": 2, **status}
    return make("apps/v1", kind, status, {"replicas": 2, **(spec or {})}, generation=2, **metadata)


def counts(total, updated, available, **more):
    ready = {"availableReplicas": available, "readyReplicas": available}
    return {"replicas": total, "updatedReplicas": updated, **ready, **more}


def nodes(wanted, updated, available):
    return {"desiredNumberScheduled": wanted, "updatedNumberScheduled": updated, "numberAvailable": available}


def autoscaler(*conditions):
    return make("autoscaling/v2", "HorizontalPodAutoscaler", having(*conditions))


def definition(*conditions):
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", having(*conditions))


PARTITION = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
BALANCED = {"type": "LoadBalancer"}
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "127.0.0.9"}]}}


@pytest.mark.parametrize(
    ("body", "health", "said"),
    [
        (workload("Deployment", counts(2, 2, 2)), H, "2 of 2 pods ready"),
        (workload("Deployment", counts(2, 2, 2, observedGeneration=1)), P, "latest change"),
        (workload("Deployment", counts(3, 1, 2)), P, "1 of 2 pods updated"),
        (workload("Deployment", counts(3, 2, 3)), P, "1 old pod still running"),
        (workload("Deployment", counts(2, 2, 1)), P, "1 of 2 pods ready"),
        (workload("Deployment", counts(3, 3, 3)), P, "1 extra pod"),
        (workload("Deployment", {}, {"replicas": 0}), H, "Scaled to zero"),
        (workload("Deployment", {}, {"paused": True}), S, "paused"),
        (make("apps/v1", "Deployment", {}, {"replicas": 0}), P, "Waiting"),
        (workload("StatefulSet", counts(2, 2, 2)), H, "2 of 2"),
        (workload("StatefulSet", counts(2, 1, 2)), P, "1 of 2 pods updated"),
        (workload("StatefulSet", counts(2, 1, 2), PARTITION), H, "partition"),
        (workload("StatefulSet", counts(2, 0, 2), ON_DELETE), H, "OnDelete"),
        (workload("StatefulSet", counts(2, 0, 1), ON_DELETE), P, "1 of 2 pods ready"),
        (workload("DaemonSet", nodes(3, 3, 3)), H, "3 of 3"),
        (workload("DaemonSet", nodes(3, 2, 3)), P, "2 of 3 pods updated"),
        (workload("DaemonSet", nodes(3, 3, 2)), P, "2 of 3 pods ready"),
        (make("apps/v1", "DaemonSet", nodes(0, 0, 0), generation=1), P, "Waiting"),
        (workload("ReplicaSet", counts(2, 0, 2)), H, "2 of 2"),
        (workload("ReplicaSet", having("ReplicaFailure=True:FailedCreate")), D, "refuses"),
        (make("batch/v1", "Job", {"active": 1, "failed": 2}), P, "2 pods failed so far"),
        (make("batch/v1", "Job", having("Complete=True")), H, "Finished"),
        (make("batch/v1", "Job", {}, {"suspend": True}), S, "suspended"),
        (make("batch/v1", "CronJob", {"lastScheduleTime": "2026-01-01T00:00:00Z"}), H, "did not succeed"),
        (make("batch/v1", "CronJob", {}, {"suspend": True}), S, "suspended"),
        (make("v1", "Service", {}), H, ""),
        (make("v1", "Service", {"loadBalancer": {}}, BALANCED), P, "address"),
        (make("v1", "Service", ADDRESS, BALANCED), H, "127.0.0.9"),
        (make("networking.k8s.io/v1", "Ingress", {}), H, "no address"),
        (make("v1", "PersistentVolumeClaim", {"phase": "Lost"}), D, "gone"),
        (make("v1", "PersistentVolume", {"phase": "Available"}), H, ""),
        (make("v1", "PersistentVolume", {"phase": "Failed"}), D, "reclaimed"),
        (autoscaler("AbleToScale=True", "ScalingActive=False:FailedGetResourceMetric"), H, "no metrics"),
        (autoscaler("AbleToScale=False:FailedGetScale"), D, "scaleTargetRef"),
        (autoscaler("AbleToScale=True:FailedGetScale"), D, "scaleTargetRef"),
        (autoscaler("AbleToScale=True", "ScalingActive=False:InvalidSelector"), D, "InvalidSelector"),
        (make("policy/v1", "PodDisruptionBudget", {"observedGeneration": 1}), H, "no disruption"),
        (make("policy/v1", "PodDisruptionBudget", {"disruptionsAllowed": 0}), P, "count"),
        (definition("Established=False:Installing"), P, "Waiting"),
        (definition("NamesAccepted=False", "Established=True"), D, "clash"),
        (make("apiregistration.k8s.io/v1", "APIService", having("Available=False:NoPods")), P, "NoPods"),
        (make("v1", "Namespace", {"phase": "Terminating"}), P, "deleted"),
        (make("v1", "ConfigMap", deletionTimestamp="2026-01-01", finalizers=["a.io/keep"]), P, "a.io/keep"),
        (make("rbac.authorization.k8s.io/v1", "Role"), H, ""),
    ],
)
def test_verdicts_that_waiting_may_change(body, health, said):
    verdict = assess(body)
    assert (verdict.health, verdict.final) == (health, False)
    assert said in verdict.message


def test_a_failed_job_is_final_once_its_pods_have_stopped():
    stopping = assess(make("batch/v1", "Job", having("FailureTarget=True:BackoffLimitExceeded")))
    failed = assess(make("batch/v1", "Job", having("Failed=True:BackoffLimitExceeded")))
    assert (stopping.health, stopping.final, failed.health, failed.final) == (D, False, D, True)
    assert "BackoffLimitExceeded" in failed.message


@pytest.mark.parametrize(("written", "health"), [("10:00:00", D), ("10:10:00", P), ("10:11:00", P)])
def test_a_deadline_counts_only_if_it_passed_after_the_spec_was_written(written, health):
    exceeded = condition("Progressing=False:ProgressDeadlineExceeded", lastUpdateTime="2026-01-01T10:10:00Z")
    writes = [
        {"time": f"2026-01-01T{written}Z", "fieldsV1": {"f:spec": {"f:template": {}}}},
        {"time": "2026-01-01T10:12:00Z", "fieldsV1": {"f:spec": {"f:replicas": {}}}, "subresource": "scale"},
    ]
    verdict = assess(workload("Deployment", having(exceeded) | counts(3, 2, 2), managedFields=writes))
    assert (verdict.health, verdict.final) == (health, health == D)


def test_a_claim_waiting_for_its_first_consumer_does_not_block():
    claim = make("v1", "PersistentVolumeClaim", {"phase": "Pending"})
    assert [assess(claim, lazy_storage=lazy).health for lazy in (True, False, None)] == [H, P, P]
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "node"}
    assert assess(claim, lazy_storage=True).health == P


def test_the_first_autoscaler_version_keeps_its_conditions_in_an_annotation():
    stored = {"autoscaling.alpha.kubernetes.io/conditions": json.dumps([condition("AbleToScale=False")])}
    assert assess(make("autoscaling/v1", "HorizontalPodAutoscaler", annotations=stored)).health == D


def test_which_kinds_need_a_look_or_a_schema():
    assert is_passive("", "ConfigMap")
    assert not is_passive("", "Service")
    assert not is_passive("example.com", "ConfigMap")
    assert not needs_hints("networking.k8s.io", "Ingress")
    assert needs_hints("gateway.networking.k8s.io", "Gateway")
