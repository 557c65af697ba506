"""Manifests made of named choices. An edit draws a few of the choices again."""

import random

GROUP = "differential.example.com"
OMIT = object()
EMPTY_MAP, EMPTY_LIST = (OMIT, {}, None), (OMIT, [], None)


class Choices:
    def __init__(self, seed):
        self.random, self._made, self._used = random.Random(seed), {}, []

    def edit(self):
        used = list(dict.fromkeys(self._used))
        for name in self.random.sample(used, min(len(used), self.random.choice((0, 1, 2, 4, 8, 99)))):
            del self._made[name]
        self._used = []

    def _draw(self, name, draw):
        self._used.append(name)
        if name not in self._made:
            self._made[name] = draw()
        return self._made[name]

    def one(self, name, *options):
        return options[self._draw(name, lambda: self.random.randrange(len(options)))]

    def some(self, name, *options, least=0):
        """In any order."""
        count = len(options)
        order = self._draw(name, lambda: self.random.sample(range(count), self.random.randint(least, count)))
        return [options[index] for index in order if index < count]

    def items(self, name, *options):
        return self.some(name, *options) or self.one(f"no {name}", *EMPTY_LIST)

    def texts(self, name):
        keys = self.some(name, "a", "b", "example.com-c")
        return {key: self.one(name + key, "1", "2", "") for key in keys} or self.one(f"no {name}", *EMPTY_MAP)


def without_omitted(value):
    if isinstance(value, dict):
        return {key: without_omitted(item) for key, item in value.items() if item is not OMIT}
    return [without_omitted(item) for item in value] if isinstance(value, list) else value


def variable(c, name):
    sources = (
        {"value": "1"},
        {"value": "2"},
        {"value": ""},
        {},
        {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}},
        {"valueFrom": {"configMapKeyRef": {"name": "absent", "key": "k", "optional": True}}},
    )
    return {"name": name} | c.one(f"variable {name}", *sources)


def probe(c, name):
    handlers = ({"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}, {"exec": {"command": ["true"]}})
    stated = c.one(f"{name} handler", *handlers) | {"periodSeconds": c.one(f"{name} period", OMIT, 5, 10)}
    return c.one(name, OMIT, None, stated, stated, stated)


def container(c):
    variables = [variable(c, name) for name in "ABC"]
    variables += c.one("repeats", [], [], [{"name": "A", "value": "$(A):x"}], [{"name": "B", "value": "3"}])
    ports = [
        {"containerPort": 80, "name": "web"},
        {"containerPort": 53, "protocol": "UDP"},
        {"containerPort": 53},
    ]
    ports += c.one("twin port", [], [], [{"containerPort": 80, "name": "metrics"}], [{"containerPort": 53}])
    amounts = (*EMPTY_MAP, {"cpu": 1}, {"cpu": "1000m", "memory": "1Gi"})
    return {
        "name": "main",
        "image": c.one("image", "example.com/app:1", "example.com/app:2"),
        "args": c.items("args", "--set", "--set", "a", "b"),
        "env": c.items("env", *variables),
        "ports": c.items("ports", *ports),
        "readinessProbe": probe(c, "readiness"),
        "resources": c.one(
            "resources", *EMPTY_MAP, {"limits": c.one("limits", *amounts)}, {"requests": {"cpu": 0.5}}
        ),
        "securityContext": c.one(
            "context", *EMPTY_MAP, {"runAsUser": 1}, {"capabilities": {"drop": ["ALL"]}}
        ),
    }


def template(c, **fixed):
    sources = ({}, {"emptyDir": {}}, {"emptyDir": {"medium": "Memory"}}, {"configMap": {"name": "absent"}})
    sources += ({"secret": {"secretName": "absent"}}, {"hostPath": {"path": "/data"}})
    volumes = [{"name": name} | c.one(f"volume {name}", *sources) for name in "vw"]
    aliases = [{"ip": "127.0.0.2", "hostnames": [name]} for name in ("one", "two")]
    helper = {"name": "helper", "image": "example.com/helper:1"}
    spec = {
        "containers": [container(c), *c.some("helper", helper)][:: c.one("container order", 1, 1, -1)],
        "initContainers": c.items("init", helper | {"name": "first"}, helper | {"name": "second"}),
        "volumes": c.items("volumes", *volumes),
        "tolerations": c.items("tolerations", *({"key": key, "operator": "Exists"} for key in "ab")),
        "nodeSelector": c.texts("nodes"),
        "hostAliases": c.one("aliases", OMIT, OMIT, OMIT, aliases[:1], aliases),
        "imagePullSecrets": c.items("pull", {"name": "a"}, {"name": "b"}, {"name": "a"}),
        "serviceAccountName": c.one("account", OMIT, "a", "b"),
        "dnsPolicy": c.one("dns", OMIT, "Default", "ClusterFirst"),
    }
    return {"metadata": {"labels": {"app": "it"}, "annotations": c.texts("pod notes")}, "spec": spec | fixed}


def workload(c, strategy, other_type, rolling, pod=None, **spec):
    strategies = (*EMPTY_MAP, {"type": other_type}, {"type": "RollingUpdate"}, {"rollingUpdate": rolling})
    spec |= {"selector": {"matchLabels": {"app": "it"}}, "template": template(c, **pod or {})}
    return {
        "spec": spec
        | {strategy: c.one("strategy", *strategies), "minReadySeconds": c.one("ready", OMIT, 0, 5)}
    }


def deployment(c):
    return workload(c, "strategy", "Recreate", {"maxSurge": 2}, replicas=0, paused=True)


def stateful_set(c):
    return workload(c, "updateStrategy", "OnDelete", {"partition": 1}, replicas=0, serviceName="it")


def daemon_set(c):
    return workload(c, "updateStrategy", "OnDelete", {"maxUnavailable": 2}, {"nodeSelector": {"no": "node"}})


def cron_job(c):
    job = {"template": template(c, restartPolicy="Never"), "backoffLimit": c.one("backoff", OMIT, 0, 2)}
    policy = c.one("policy", OMIT, "Forbid")
    return {
        "spec": {
            "schedule": "0 0 1 1 *",
            "suspend": True,
            "concurrencyPolicy": policy,
            "jobTemplate": {"spec": job},
        }
    }


def service(c):
    ports = (
        {"name": "web", "port": c.one("port", 80, 81), "targetPort": c.one("target", OMIT, 8080, "web")},
        {"name": c.one("name", "dns", "tcp"), "port": 53},
        {"name": "udp", "port": 53, "protocol": "UDP"},
    )
    types = ({}, {"type": "ClusterIP"}, {"type": "NodePort"}, {"type": "LoadBalancer"})
    types += (
        {"type": "LoadBalancer", "externalTrafficPolicy": "Local"},
        {"type": "ExternalName", "externalName": "db.test"},
    )
    spec = {
        "ports": c.some("ports", *ports, least=1),
        "selector": c.texts("selector"),
        "sessionAffinity": c.one("affinity", OMIT, "None", "ClientIP"),
    }
    return {"spec": spec | c.one("type", *types)}


def config_map(c):
    return {"data": c.texts("data"), "binaryData": c.one("binary", *EMPTY_MAP, {"bytes": "AA=="})}


def secret(c):
    return {"stringData": c.texts("strings"), "data": c.one("data", *EMPTY_MAP, {"a": "AA=="}, {"z": "AQ=="})}


def ingress(c):
    backend = {"service": {"name": "web", "port": c.one("port", {"number": 80}, {"name": "web"})}}
    other = {"resource": {"apiGroup": GROUP, "kind": "Widget", "name": "it"}}
    paths = [
        {"path": path, "pathType": "Prefix", "backend": backend}
        for path in c.some("paths", "/", "/a", least=1)
    ]
    rules = [{"host": host, "http": {"paths": paths}} for host in ("a.test", "b.test")]
    tls = c.items("tls", {"hosts": ["a.test"]}, {"secretName": "absent"})
    return {
        "spec": {
            "defaultBackend": c.one("default", backend, other),
            "rules": c.items("rules", *rules),
            "tls": tls,
        }
    }


def network_policy(c):
    rules = ({}, {"ports": [{"port": 80}]}, {"ports": [{"port": c.one("port", 53, 54), "protocol": "UDP"}]})
    spec = {
        "podSelector": {"matchLabels": c.texts("selector")},
        "ingress": c.items("ingress", *rules),
        "egress": c.items("egress", *rules),
        "policyTypes": c.one("types", OMIT, OMIT, ["Ingress"], ["Egress", "Ingress"]),
    }
    return {"spec": spec}


def service_account(c):
    return {
        "imagePullSecrets": c.items("pull", {"name": "a"}, {"name": "b"}),
        "secrets": c.items("secrets", {"name": "a"}, {"name": "b"}, {"name": "a"}),
        "automountServiceAccountToken": c.one("mount", OMIT, True, False),
    }


def claim(c):
    size = c.one("size", "1Gi", "1024Mi")
    return {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}


def autoscaler(c):
    target = c.one(
        "target",
        {"type": "Utilization", "averageUtilization": 50},
        {"type": "AverageValue", "averageValue": 0.5},
    )
    metrics = [
        {"type": "Resource", "resource": {"name": name, "target": target}} for name in ("cpu", "memory")
    ]
    down = c.one("down", {"stabilizationWindowSeconds": 60}, {"selectPolicy": "Disabled"})
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"},
        "minReplicas": c.one("least", OMIT, 1, 2),
        "maxReplicas": c.one("most", 3, 4),
        "metrics": c.items("metrics", *metrics),
        "behavior": c.one("behavior", OMIT, None, {"scaleDown": down}, {"scaleUp": down}),
    }
    return {"spec": spec}


def budget(c):
    limit = c.one("limit", {"minAvailable": 1}, {"minAvailable": "50%"}, {"maxUnavailable": 1}, {})
    return {"spec": limit | {"selector": c.one("selector", OMIT, {"matchLabels": c.texts("labels")})}}


def role(c):
    verbs = c.some("verbs", "get", "list", least=1)
    return {
        "rules": c.items(
            "rules",
            *({"apiGroups": [""], "resources": [each], "verbs": verbs} for each in ("pods", "services")),
        )
    }


def role_binding(c):
    subjects = c.items("subjects", {"kind": "User", "name": "a"}, {"kind": "Group", "name": "b"})
    return {"roleRef": {"kind": "Role", "name": "absent"}, "subjects": subjects}


def widget(c):
    parts = [
        {"name": name, "size": c.one(f"size {name}", OMIT, 1, 2), "tags": c.texts(f"tags {name}")}
        for name in "ab"
    ]
    spec = {
        "parts": c.items("parts", *parts),
        "steps": c.items("steps", {"run": "a"}, {"run": "a"}, {"run": "b", "tries": 1}),
        "flags": c.items("flags", "a", "b", "c"),
        "settings": c.texts("settings"),
        "selector": c.texts("selector"),
        "source": c.one("source", OMIT, {"git": {"url": "a"}}, {"git": {}}, {"image": {"url": "b"}}),
        "store": c.one("store", OMIT, {"disk": {"url": "a"}}, {"bucket": {"url": "b"}}),
        "limits": c.one("limits", *EMPTY_MAP, {"inner": c.texts("inner")}),
        "values": c.one(
            "values", OMIT, {}, {"a": {"b": 1}}, {"a": {}}, {"a": [1]}, {"a": "text", "c": {"d": [{}]}}
        ),
    }
    return {"spec": spec}


def _object(**properties):
    return {"type": "object", "properties": properties}


def _list(items, sort, **more):
    return {"type": "array", "items": items, "x-kubernetes-list-type": sort, **more}


_TEXT, _NUMBER = {"type": "string"}, {"type": "integer", "default": 3}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_PLACE = _object(url=_TEXT, tries=_NUMBER)
WIDGET_SCHEMA = _object(
    parts=_list(
        _object(name=_TEXT, size=_NUMBER, tags=_TEXTS) | {"required": ["name"]},
        "map",
        **{"x-kubernetes-list-map-keys": ["name"]},
    ),
    steps=_list(_object(run=_TEXT, tries=_NUMBER), "atomic"),
    flags=_list(_TEXT, "set"),
    settings=_TEXTS,
    selector=_TEXTS | {"x-kubernetes-map-type": "atomic"},
    source=_object(git=_PLACE, image=_PLACE)
    | {"x-kubernetes-validations": [{"rule": "has(self.git) != has(self.image)"}]},
    store=_object(disk=_PLACE, bucket=_PLACE) | {"oneOf": [{"required": ["disk"]}, {"required": ["bucket"]}]},
    limits=_object(inner=_TEXTS),
    values={"type": "object", "x-kubernetes-preserve-unknown-fields": True},
)

KINDS = {
    "Deployment": ("apps/v1", deployment),
    "StatefulSet": ("apps/v1", stateful_set),
    "DaemonSet": ("apps/v1", daemon_set),
    "CronJob": ("batch/v1", cron_job),
    "Service": ("v1", service),
    "ConfigMap": ("v1", config_map),
    "Secret": ("v1", secret),
    "Ingress": ("networking.k8s.io/v1", ingress),
    "NetworkPolicy": ("networking.k8s.io/v1", network_policy),
    "ServiceAccount": ("v1", service_account),
    "PersistentVolumeClaim": ("v1", claim),
    "HorizontalPodAutoscaler": ("autoscaling/v2", autoscaler),
    "PodDisruptionBudget": ("policy/v1", budget),
    "Role": ("rbac.authorization.k8s.io/v1", role),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", role_binding),
    "Widget": (f"{GROUP}/v1", widget),
}


def manifest(kind, name, choices):
    api_version, fields = KINDS[kind]
    metadata = {
        "name": name,
        "labels": choices.texts("own labels"),
        "annotations": choices.texts("own notes"),
    }
    return without_omitted({"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields(choices))
