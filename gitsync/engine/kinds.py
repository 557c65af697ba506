"""The kinds that a sync treats specially."""

from gitsync.health.assess import needs_hints
from gitsync.model import objects
from gitsync.model.objects import Json, dig

NAMESPACE = ("", "Namespace")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
SERVICE = ("", "Service")
SERVICE_ACCOUNT = ("", "ServiceAccount")
CLAIM = ("", "PersistentVolumeClaim")
VOLUME = ("", "PersistentVolume")
POD = ("", "Pod")
JOB = ("batch", "Job")
CRON_JOB = ("batch", "CronJob")
DEPLOYMENT = ("apps", "Deployment")
STATEFUL_SET = ("apps", "StatefulSet")
DAEMON_SET = ("apps", "DaemonSet")
INGRESS = ("networking.k8s.io", "Ingress")
AUTOSCALER = ("autoscaling", "HorizontalPodAutoscaler")
CLUSTER_ROLE = ("rbac.authorization.k8s.io", "ClusterRole")
API_SERVICE = ("apiregistration.k8s.io", "APIService")

_ADMISSION = "admissionregistration.k8s.io"
WEBHOOKS = {(_ADMISSION, "ValidatingWebhookConfiguration"), (_ADMISSION, "MutatingWebhookConfiguration")}

# Deleting one destroys data that Git cannot bring back.
PRECIOUS = {NAMESPACE, CRD, CLAIM, VOLUME}

# A change to their pod template replaces their pods.
ROLLING = {DEPLOYMENT, STATEFUL_SET, DAEMON_SET, ("argoproj.io", "Rollout")}
# They serve, so a new one may be the replacement of a departing one.
WORKLOADS = ROLLING | {("apps", "ReplicaSet"), ("", "ReplicationController"), POD}
RUN_ONCE = objects.RUN_ONCE

# Pods name these, and break if they go.
USED_BY_PODS = {CONFIG_MAP, SECRET, CLAIM, SERVICE_ACCOUNT}

# The order of a sync: no more than Kubernetes needs, as it converges by itself.
_STAGES = [
    {NAMESPACE, CRD},
    USED_BY_PODS
    | {
        VOLUME,
        CLUSTER_ROLE,
        ("rbac.authorization.k8s.io", "Role"),
        ("", "ResourceQuota"),
        ("", "LimitRange"),
        ("storage.k8s.io", "StorageClass"),
        ("scheduling.k8s.io", "PriorityClass"),
        ("node.k8s.io", "RuntimeClass"),
        ("networking.k8s.io", "IngressClass"),
    },
    # A binding to a role that is not there yet is refused to anyone but an administrator.
    {("rbac.authorization.k8s.io", "RoleBinding"), ("rbac.authorization.k8s.io", "ClusterRoleBinding")},
    set(),
    WEBHOOKS | {API_SERVICE, (_ADMISSION, "ValidatingAdmissionPolicyBinding")},
]
_STAGE_OF = {kind: stage for stage, members in enumerate(_STAGES) for kind in members}
FOUNDATION_STAGE, ORDINARY_STAGE, LAST_STAGE = 0, 3, 4


def stage_of(kind: tuple[str, str]) -> int:
    return _STAGE_OF.get(kind, ORDINARY_STAGE)


def pod_spec_path(body: Json) -> tuple[str, ...] | None:
    """Where a pod, a workload or a CronJob has its pod specification."""
    for keys in (
        ("spec", "template", "spec"),
        ("spec", "jobTemplate", "spec", "template", "spec"),
        ("spec",),
    ):
        if isinstance(spec := dig(body, *keys), dict) and "containers" in spec:
            return keys
    return None


def pod_spec(body: Json) -> Json:
    """Empty for an object that has none."""
    spec: Json = dig(body, *keys) if (keys := pod_spec_path(body)) else {}
    return spec


def is_built_in(kind: tuple[str, str]) -> bool:
    return "." not in kind[0] or kind[0].endswith(".k8s.io")


def is_custom(kind: tuple[str, str]) -> bool:
    return needs_hints(*kind)


def defined_by(definition: Json) -> tuple[str, str]:
    return definition["spec"]["group"], definition["spec"]["names"]["kind"]


def images(spec: Json) -> dict[str, str]:
    """By container."""
    containers = (*spec.get("containers", ()), *spec.get("initContainers", ()))
    return {each["name"]: each.get("image", "") for each in containers}
