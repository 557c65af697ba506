"""The objects that run the daemon."""

from gitsync.config.names import CONFIG_FILE, CONFIG_MAP, SECRETS_DIR
from gitsync.model.objects import Json

NAME = "gitsync"
SECRET = "gitsync-secrets"
PORT = 9292
LABELS = {"app.kubernetes.io/name": NAME}

_CONFIG_DIR = "/etc/gitsync/config"
_CACHE_DIR = "/var/cache/gitsync"


def named(api_version: str, kind: str, name: str = NAME) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": LABELS}}


def namespace(name: str) -> Json:
    body = named("v1", "Namespace", name)
    body["metadata"]["labels"] = LABELS | {"pod-security.kubernetes.io/enforce": "restricted"}
    return body


def config_map(configuration: str) -> Json:
    return named("v1", "ConfigMap", CONFIG_MAP) | {"data": {CONFIG_FILE: configuration}}


def service() -> Json:
    ports = [{"name": "http", "port": PORT, "targetPort": "http"}]
    return named("v1", "Service") | {"spec": {"selector": LABELS, "ports": ports}}


def deployment(image: str = NAME, replicas: int = 2, service_account: str = NAME) -> Json:
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": LABELS}}
    pod = {
        "serviceAccountName": service_account,
        "automountServiceAccountToken": True,
        # Service links would set GITSYNC_* variables.
        "enableServiceLinks": False,
        # The user comes from the image, so that platforms which assign their own may do so.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "affinity": {
            "podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
            }
        },
        "containers": [_container(image)],
        "volumes": [
            {"name": "config", "configMap": {"name": CONFIG_MAP}},
            {"name": "secrets", "secret": {"secretName": SECRET, "optional": True}},
            {"name": "cache", "emptyDir": {}},
            {"name": "tmp", "emptyDir": {}},
        ],
    }
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": LABELS},
        "template": {"metadata": {"labels": LABELS}, "spec": pod},
    }
    return named("apps/v1", "Deployment") | {"spec": spec}


def _container(image: str) -> Json:
    return {
        "name": NAME,
        "image": image,
        # The image's entry point is `gitsync`, under an init.
        "args": ["run", "-c", f"{_CONFIG_DIR}/{CONFIG_FILE}"],
        "env": [{"name": "GITSYNC_CACHE_DIR", "value": _CACHE_DIR}],
        "ports": [{"name": "http", "containerPort": PORT}],
        "startupProbe": _probe("/healthz", period=2, failures=60),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "readinessProbe": _probe("/readyz", period=5, failures=3),
        "resources": {"requests": {"cpu": "50m", "memory": "192Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        # Whole directories, because the kubelet never updates a subPath mount.
        "volumeMounts": [
            {"name": "config", "mountPath": _CONFIG_DIR, "readOnly": True},
            {"name": "secrets", "mountPath": SECRETS_DIR, "readOnly": True},
            {"name": "cache", "mountPath": _CACHE_DIR},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }


def _probe(path: str, period: int, failures: int) -> Json:
    return {
        "httpGet": {"path": path, "port": "http"},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
