"""The scheduler's part: bind a pod to the one node, or say why it does not fit."""

from gitsync.model.objects import Json, dig, labels
from gitsync.sandbox import storage
from gitsync.sandbox.client import Write, path_of, status_write
from gitsync.sandbox.view import View

NODE_NAME = "sandbox"
CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "100k"}


def node_object(now: str) -> Json:
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now}
    return {
        "metadata": {
            "name": NODE_NAME,
            "labels": {
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": NODE_NAME,
            },
        },
        "status": {"capacity": CAPACITY, "allocatable": CAPACITY, "conditions": [ready]},
    }


def schedule(pod: Json, view: View) -> list[Write]:
    node = view.get("nodes", "", NODE_NAME)
    if node is None or pod["spec"].get("schedulingGates"):
        return []
    namespace = pod["metadata"]["namespace"]
    claims = {name: view.get("persistentvolumeclaims", namespace, name) for name in _claim_names(pod)}
    if obstacle := _misfit(pod["spec"], node) or _claim_obstacle(claims, view):
        return _mark_unschedulable(pod, f"0/1 nodes are available: {obstacle}.", view)
    if unbound := [claim for claim in claims.values() if claim and dig(claim, "status", "phase") != "Bound"]:
        return [
            storage.select_node(claim, NODE_NAME) for claim in unbound if storage.awaits_consumer(claim, view)
        ]
    binding = {
        "metadata": {"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
        "target": {"kind": "Node", "name": NODE_NAME},
    }
    return [Write("POST", f"{path_of('pods', pod)}/binding", binding)]


def _claim_names(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes", [])
    return [name for volume in volumes if (name := dig(volume, "persistentVolumeClaim", "claimName"))]


def _claim_obstacle(claims: dict[str, Json | None], view: View) -> str | None:
    for name, claim in claims.items():
        if claim is None:
            return f'persistentvolumeclaim "{name}" not found'
        if not claim["spec"].get("volumeName") and not storage.can_provision(claim, view):
            return "pod has unbound immediate PersistentVolumeClaims"
    return None


def _misfit(spec: Json, node: Json) -> str | None:
    terms = dig(
        spec,
        "affinity",
        "nodeAffinity",
        "requiredDuringSchedulingIgnoredDuringExecution",
        "nodeSelectorTerms",
    )
    selected = spec.get("nodeSelector", {}).items() <= labels(node).items()
    if not selected or (terms and not any(_term_matches(term, node) for term in terms)):
        return "1 node(s) didn't match Pod's node affinity/selector"
    return (
        ", ".join(f"1 Insufficient {name}" for name in _lacking(spec, node["status"]["allocatable"])) or None
    )


def _term_matches(term: Json, node: Json) -> bool:
    facts = labels(node) | {"metadata.name": NODE_NAME}
    return all(
        _holds(rule, facts.get(rule["key"]))
        for rule in term.get("matchExpressions", []) + term.get("matchFields", [])
    )


def _holds(rule: Json, value: str | None) -> bool:
    listed = value in rule.get("values", [])
    outcomes = {"In": listed, "NotIn": not listed, "Exists": value is not None, "DoesNotExist": value is None}
    return outcomes.get(rule["operator"], False)


def _lacking(spec: Json, allocatable: dict[str, str]) -> list[str]:
    """Each pod is measured against the whole node, so that any number of ordinary pods fit."""
    requests = [asked for item in spec["containers"] if (asked := dig(item, "resources", "requests"))]
    if not requests:
        return []
    from kubernetes.utils.quantity import parse_quantity

    return [
        name
        for name in sorted({name for asked in requests for name in asked})
        if sum(parse_quantity(asked.get(name, 0)) for asked in requests)
        > parse_quantity(allocatable.get(name, 0))
    ]


def _mark_unschedulable(pod: Json, message: str, view: View) -> list[Write]:
    if any(condition.get("message") == message for condition in pod["status"].get("conditions", [])):
        return []
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": message,
        "lastTransitionTime": view.timestamp,
    }
    return [status_write("pods", pod, {"conditions": [condition]})]
