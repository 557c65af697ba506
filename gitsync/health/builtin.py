"""The kinds that Kubernetes itself serves."""

from collections.abc import Callable

from gitsync.health import pods, workloads
from gitsync.health.reading import (
    Condition,
    because,
    conditions,
    count,
    degraded,
    entries,
    healthy,
    listed,
    mapping,
    progressing,
    text,
)
from gitsync.model.objects import Json, dig
from gitsync.model.status import Verdict

# Not every group under k8s.io: Gateway API and volume snapshots are CRDs.
GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "extensions", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination"),
            *("discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization"),
            *("resource", "scheduling", "storage"),
        )
    }
)
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
CLAIM = ("", "PersistentVolumeClaim")

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def claim(body: Json, lazy_storage: bool | None = None) -> Verdict:
    phase = dig(body, "status", "phase")
    if phase == "Bound":
        return healthy("Bound to a volume")
    if phase == "Lost":
        return degraded("Its volume is gone. Restore the PersistentVolume, or replace the claim")
    if lazy_storage and not text(body, "metadata", "annotations", _SELECTED_NODE):
        return healthy("Gets its volume when a pod first uses it")
    storage_class = text(body, "spec", "storageClassName")
    needed = f"the storage class {storage_class}" if storage_class else "a default storage class"
    return progressing(f"Waiting for a volume. If this lasts, check that the cluster has {needed}")


def _volume(body: Json) -> Verdict:
    phase = text(body, "status", "phase")
    if phase == "Failed":
        return degraded(because("The volume could not be reclaimed", text(body, "status", "message")))
    if phase in ("Available", "Bound", "Released"):
        return healthy(phase)
    return progressing("Waiting for the volume to become available")


def _service(body: Json) -> Verdict:
    if dig(body, "spec", "type") != "LoadBalancer":
        return healthy()
    return _reachable(body) or progressing(
        "Waiting for a load balancer's address. If this lasts, the cluster may have none to give"
    )


def _ingress(body: Json) -> Verdict:
    return _reachable(body) or healthy("Has no address; many ingress controllers publish none")


def _reachable(body: Json) -> Verdict | None:
    points = entries(body, "status", "loadBalancer", "ingress")
    addresses = [address for point in points if (address := text(point, "hostname") or text(point, "ip"))]
    return healthy(because("Has an address", listed(addresses))) if points else None


def _autoscaler(body: Json) -> Verdict:
    found = conditions(dig(body, "status")) or _annotated_conditions(body)
    able, active = found.get("AbleToScale"), found.get("ScalingActive")
    if able and (able.false or able.reason.startswith("Failed")) and not able.reason.startswith("Backoff"):
        return degraded(because("Cannot scale its target", able.detail) + ". Check spec.scaleTargetRef")
    if active and active.false and active.reason != "ScalingDisabled":
        if active.reason.startswith("FailedGet") and active.reason.endswith(("Metric", "Metrics")):
            return healthy(because("Has no metrics yet, so it does not scale", active.message))
        return degraded(because("Cannot work out how many pods to run", active.detail))
    # The controller may take a whole period to look at a new one, and the pods do not depend on it.
    return healthy("" if found else "Has not measured its pods yet")


def _annotated_conditions(body: Json) -> dict[str, Condition]:
    """autoscaling/v1 has no field for conditions."""
    import orjson

    try:
        stored = orjson.loads(
            text(body, "metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions")
        )
    except orjson.JSONDecodeError:
        return {}
    return conditions({"conditions": stored})


def _disruption_budget(body: Json) -> Verdict:
    status = mapping(body, "status")
    if not (count(status, "observedGeneration") or conditions(status)):
        return progressing("Waiting for Kubernetes to count its pods")
    allowed = conditions(status).get("DisruptionAllowed")
    if allowed and allowed.reason == "SyncFailed":
        return degraded(because("Cannot count its pods", allowed.message) + ". Check its selector")
    return healthy("" if count(status, "disruptionsAllowed") else "Allows no disruption at present")


def _definition(body: Json) -> Verdict:
    found = conditions(dig(body, "status"))
    names, established = found.get("NamesAccepted"), found.get("Established")
    if names and names.false:
        return degraded(because("Its names clash with another CRD's", names.message))
    if (schema := found.get("NonStructuralSchema")) and schema.true:
        return degraded(because("Its schema is not structural", schema.message))
    if established and established.true:
        return healthy()
    if established and established.false and established.reason != "Installing":
        return degraded(because("The API server does not serve it", established.detail))
    return progressing("Waiting for the API server to serve it")


def _api_service(body: Json) -> Verdict:
    available = conditions(dig(body, "status")).get("Available")
    if available and available.true:
        return healthy()
    return progressing(because("Waiting for its backend to answer", available.detail if available else ""))


def _namespace(body: Json) -> Verdict:
    return terminating(body) if dig(body, "status", "phase") == "Terminating" else healthy()


def terminating(body: Json) -> Verdict:
    finalizers = dig(body, "metadata", "finalizers")
    message = "Being deleted"
    if since := text(body, "metadata", "deletionTimestamp"):
        message += f" since {since}"
    if finalizers and isinstance(finalizers, list):
        message += f"; waiting for the controllers of its finalizers: {listed(list(map(str, finalizers)))}"
    blockers = (
        each for name, each in conditions(dig(body, "status")).items() if name.startswith("Namespace")
    )
    return progressing(because(message, "; ".join(each.message for each in blockers if each.true)))


CHECKS: dict[tuple[str, str], Callable[[Json], Verdict]] = {
    ("", "Namespace"): _namespace,
    ("", "PersistentVolume"): _volume,
    CLAIM: claim,
    ("", "Pod"): pods.pod,
    ("", "ReplicationController"): workloads.replica_set,
    ("", "Service"): _service,
    CRD: _definition,
    ("apiregistration.k8s.io", "APIService"): _api_service,
    ("apps", "DaemonSet"): workloads.daemon_set,
    ("apps", "Deployment"): workloads.deployment,
    ("apps", "ReplicaSet"): workloads.replica_set,
    ("apps", "StatefulSet"): workloads.stateful_set,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
    ("batch", "CronJob"): workloads.cron_job,
    ("batch", "Job"): workloads.job,
    ("networking.k8s.io", "Ingress"): _ingress,
    ("policy", "PodDisruptionBudget"): _disruption_budget,
}
