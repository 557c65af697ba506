"""The node and the real controllers, together."""

import pytest

from gitsync.model.objects import dig
from tests.support.waiting import eventually

CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def pod_spec(tag="1", container=None, **fields):
    return {
        "containers": [{"name": "main", "image": f"localhost:5000/web:{tag}", **(container or {})}],
        **fields,
    }


def template(tag="1", **fields):
    return {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec(tag, **fields)}


def workload(tag="1", **fields):
    return {"selector": {"matchLabels": {"app": "web"}}, "template": template(tag), **fields}


class Objects:
    """One object of each kind, all named web."""

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def apply(self, api_version, kind, spec=None, **fields):
        metadata = {"name": "web", "namespace": self.namespace}
        body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        return self.cluster.apply(body | ({"spec": spec} if spec else {}))

    def status(self, kind, *keys):
        return dig(self.cluster.get(kind, "web", self.namespace), "status", *keys)

    def condition(self, kind, name):
        return next((item for item in self.status(kind, "conditions") or [] if item["type"] == name), {})

    def is_ready(self):
        return self.condition("Pod", "Ready").get("status") == "True"

    def waiting(self, field="containerStatuses"):
        return eventually(lambda: self.status("Pod", field))[0]["state"]["waiting"]


@pytest.fixture
def web(cluster, namespace):
    return Objects(cluster, namespace)


def test_a_deployment_rolls_out_and_its_pods_go_with_it(web, cluster, namespace):
    web.apply("apps/v1", "Deployment", workload(replicas=3))
    eventually(lambda: web.status("Deployment", "availableReplicas") == 3)
    web.apply("apps/v1", "Deployment", workload("2", replicas=3))

    def tags():
        return [pod["spec"]["containers"][0]["image"][-1] for pod in cluster.list("Pod", namespace)]

    eventually(lambda: tags() == ["2"] * 3)
    assert not any("podIP" in pod["status"] for pod in cluster.list("Pod", namespace))
    cluster.delete("Deployment", "web", namespace)
    eventually(lambda: not tags())


def test_a_daemon_set_gets_one_ready_pod(web):
    web.apply("apps/v1", "DaemonSet", workload(template=template(nodeSelector={"kubernetes.io/os": "linux"})))
    eventually(lambda: web.status("DaemonSet", "numberAvailable") == 1)


def test_a_stateful_set_gets_its_volumes(web, cluster, namespace):
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}]
    web.apply("apps/v1", "StatefulSet", workload(replicas=2, volumeClaimTemplates=claims))
    eventually(lambda: web.status("StatefulSet", "readyReplicas") == 2)
    phases = [claim["status"]["phase"] for claim in cluster.list("PersistentVolumeClaim", namespace)]
    assert phases == ["Bound", "Bound"]


@pytest.mark.parametrize(
    ("tag", "phase", "reason"),
    [("missing", "Pending", "ImagePullBackOff"), ("crash", "Running", "CrashLoopBackOff")],
)
def test_a_bad_tag_keeps_a_pod_unready_until_it_is_replaced(web, tag, phase, reason):
    web.apply("v1", "Pod", pod_spec(tag))
    assert web.waiting()["reason"] == reason
    assert (web.status("Pod", "phase"), web.is_ready()) == (phase, False)
    web.apply("v1", "Pod", pod_spec())
    eventually(web.is_ready)


def test_a_failing_init_container_holds_back_the_others(web):
    web.apply("v1", "Pod", pod_spec(initContainers=[{"name": "setup", "image": "setup:crash"}]))
    assert web.waiting("initContainerStatuses")["reason"] == "CrashLoopBackOff"
    assert web.waiting()["reason"] == "PodInitializing"


def test_a_slow_pod_becomes_ready_later(web):
    setup = [
        {"name": "setup", "image": "a:1"},
        {"name": "sidecar", "image": "a:1", "restartPolicy": "Always"},
    ]
    web.apply("v1", "Pod", pod_spec("slow-2", initContainers=setup))
    eventually(web.is_ready)
    started = web.status("Pod", "containerStatuses")[0]["state"]["running"]["startedAt"]
    assert web.condition("Pod", "Ready")["lastTransitionTime"] > started


@pytest.mark.parametrize(
    ("tag", "policy", "outcome"),
    [("1", "OnFailure", "Complete"), ("slow-1", "Never", "Complete"), ("crash", "Never", "Failed")],
)
def test_a_job_ends(web, tag, policy, outcome):
    web.apply("batch/v1", "Job", {"backoffLimit": 0, "template": template(tag, restartPolicy=policy)})
    eventually(lambda: web.condition("Job", outcome))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (pod_spec(nodeSelector={"disk": "ssd"}), "didn't match Pod's node affinity/selector"),
        (
            pod_spec(container={"resources": {"requests": {"cpu": "100", "memory": "1Gi"}}}),
            ": 1 Insufficient cpu.",
        ),
        (
            pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]),
            '"gone" not found',
        ),
    ],
)
def test_a_pod_that_does_not_fit_is_unschedulable(web, spec, cause):
    web.apply("v1", "Pod", spec)
    condition = eventually(lambda: web.condition("Pod", "PodScheduled"))
    assert condition["reason"] == "Unschedulable"
    assert cause in condition["message"]


def test_a_pod_starts_without_the_secrets_that_a_job_or_an_operator_would_make(web):
    volumes = [{"name": "tls", "secret": {"secretName": "absent"}}]
    web.apply(
        "v1", "Pod", pod_spec(container={"envFrom": [{"secretRef": {"name": "absent"}}]}, volumes=volumes)
    )
    eventually(web.is_ready)


def test_a_claim_waits_for_its_first_consumer_and_its_volume_goes_with_it(web, cluster, namespace):
    cluster.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": namespace},
            "provisioner": "example.com/disk",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
    )
    claim = web.apply("v1", "PersistentVolumeClaim", CLAIM_SPEC | {"storageClassName": namespace})
    volume = f"pvc-{claim['metadata']['uid']}"
    web.apply("v1", "Service", {"type": "LoadBalancer", "ports": [{"port": 80}]})
    eventually(lambda: web.status("Service", "loadBalancer"))  # so the node has had its turn
    assert cluster.get("PersistentVolume", volume) is None

    web.apply(
        "v1", "Pod", pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "web"}}])
    )
    eventually(web.is_ready)
    assert cluster.get("PersistentVolume", volume)["status"]["phase"] == "Bound"

    cluster.delete("Pod", "web", namespace)
    cluster.delete("PersistentVolumeClaim", "web", namespace)
    eventually(lambda: cluster.get("PersistentVolume", volume) is None)


def test_a_load_balancer_gets_a_loopback_address(web):
    web.apply("v1", "Service", {"type": "LoadBalancer", "ports": [{"port": 80}]})
    assert eventually(lambda: web.status("Service", "loadBalancer", "ingress"))[0]["ip"].startswith("127.")
