"""What other field managers do to the objects."""

from dataclasses import dataclass, replace
from typing import Any

from gitsync.model.fields import ABSENT, get_field, parse_path, with_field

MAIN = "POD.containers[name=main]"


@dataclass(frozen=True)
class Edit:
    """Sets `path`, or appends to it if `value` is a list. It is made only while Git states `anchor`."""

    anchor: str
    path: str
    value: Any
    instead_of: str = ""
    lasts: bool = True  # else it is drift, which the next sync undoes
    manager: str = "some-operator"
    until: str = ""  # it stays until Git states this, even without `anchor`
    undone_by: str = ""  # what the next commit must state for it to be drift, if not `anchor`

    def fits(self, manifest):
        return get_field(manifest, _path(self.anchor, manifest)) not in (ABSENT, None, {}, [])

    def is_undone_by(self, manifest):
        return not self.lasts and replace(self, anchor=self.undone_by or self.anchor).fits(manifest)

    def outlives(self, manifest):
        """An item added to a list stays even when Git drops the list, and a key when Git empties the map."""
        if self.until:
            return get_field(manifest, _path(self.until, manifest)) is ABSENT
        emptied = get_field(manifest, _path(self.anchor, manifest)) == {}
        return self.lasts and (isinstance(self.value, list) or emptied or self.fits(manifest))

    def made_on(self, body):
        path, value = _path(self.path, body), self.value
        if isinstance(value, list):
            items = [] if get_field(body, path) in (ABSENT, None) else get_field(body, path)
            value = items + [each for each in value if each not in items]
        body = with_field(body, _path(self.instead_of, body), ABSENT) if self.instead_of else body
        return with_field(body, path, value)


def _path(text, body):
    job = "jobTemplate.spec." if body["kind"] == "CronJob" else ""
    return parse_path(text.replace("POD", f"spec.{job}template.spec"))


def inside(anchor, key, value, **options):
    return Edit(anchor, f"{anchor}.{key}", value, **options)


def appended(anchor, item, **options):
    return Edit(anchor, anchor, [item], **options)


def swapped(parent, old, new, value):
    return Edit(f"{parent}.{old}", f"{parent}.{new}", value, f"{parent}.{old}", lasts=False)


def overwritten(parent, key, value, then):
    return Edit(f"{parent}.{key}", f"{parent}.{key}", value, lasts=False, undone_by=f"{parent}.{then}")


SIDECAR = {
    "name": "theirs",
    "image": "example.com/proxy:1",
    "imagePullPolicy": "Never",
    "resources": {},
    "terminationMessagePath": "/log",
    "terminationMessagePolicy": "File",
}
BY_HAND = {"lasts": False, "manager": "kubectl-edit"}
ANY_KIND = [
    Edit("metadata", "metadata.labels.theirs", "1"),
    Edit("metadata", "metadata.annotations.theirs", "1"),
    Edit("metadata.labels.a", "metadata.labels.a", "changed", lasts=False),
]
PODS = [
    Edit(MAIN, f"{MAIN}.env", [{"name": "INJECTED", "value": "1"}]),
    Edit(MAIN, f"{MAIN}.workingDir", "/theirs"),
    appended("POD.tolerations", {"key": "theirs", "operator": "Exists"}),
    appended(f"{MAIN}.args", "--theirs"),
    inside("POD.nodeSelector", "theirs", "1"),
    inside(f"{MAIN}.readinessProbe", "timeoutSeconds", 7),
    inside(f"{MAIN}.readinessProbe.httpGet", "scheme", "HTTPS"),
    inside("POD.volumes[name=v].configMap", "defaultMode", 256),
    inside("POD.volumes[name=w].secret", "optional", True),
    inside(MAIN, "image", "example.com/app:theirs", lasts=False),
    inside(MAIN, "image", "example.com/app:mine", **BY_HAND),
    Edit(MAIN, f"{MAIN}.env", [{"name": "DEBUG", "value": "1"}], **BY_HAND),
    appended("POD.tolerations", {"key": "mine", "operator": "Exists"}, **BY_HAND),
    Edit("POD", "POD.containers", [SIDECAR]),
    inside("POD.containers[name=helper]", "workingDir", "/theirs"),
    inside("POD.initContainers[name=first]", "workingDir", "/theirs"),
    overwritten(f"{MAIN}.env[name=C]", "value", "theirs", then="valueFrom"),
    swapped(f"{MAIN}.env[name=C]", "valueFrom", "value", "theirs"),
    swapped(f"{MAIN}.readinessProbe", "tcpSocket", "grpc", {"port": 9, "service": ""}),
]
EDITS = {
    "Deployment": PODS,
    "StatefulSet": PODS,
    "DaemonSet": PODS,
    "CronJob": PODS,
    "Service": [inside("spec.selector", "canary", "1"), inside("spec.ports[name=udp]", "appProtocol", "dns")],
    "ConfigMap": [Edit("metadata", "data.theirs", "1"), Edit("metadata", "data.mine", "1", **BY_HAND)],
    "Secret": [Edit("metadata", "data.theirs", "AA==")],
    "Ingress": [
        appended("spec.rules", {"host": "theirs.test"}),
        appended("spec.tls", {"secretName": "theirs"}),
    ],
    "NetworkPolicy": [
        appended("spec.ingress", {"from": [{"podSelector": {}}]}),
        inside("spec.podSelector.matchLabels", "theirs", "1"),
    ],
    "ServiceAccount": [
        appended("imagePullSecrets", {"name": "theirs"}),
        Edit("metadata", "secrets", [{"name": "theirs"}]),
    ],
    "HorizontalPodAutoscaler": [inside("spec", "maxReplicas", 9, lasts=False)],
    "PodDisruptionBudget": [
        swapped("spec", "minAvailable", "maxUnavailable", 2),
        overwritten("spec", "minAvailable", 3, then="maxUnavailable"),
        inside("spec.selector.matchLabels", "theirs", "1"),
    ],
    "Role": [appended("rules", {"apiGroups": [""], "resources": ["events"], "verbs": ["get"]})],
    "RoleBinding": [
        appended("subjects", {"kind": "ServiceAccount", "name": "theirs", "namespace": "default"})
    ],
    "Widget": [
        Edit("metadata", "spec.parts", [{"name": "theirs", "size": 1}]),
        Edit("metadata", "spec.flags", ["theirs"]),
        Edit("metadata", "spec.settings.theirs", "1"),
        appended("spec.steps", {"run": "theirs", "tries": 1}),
        inside("spec.selector", "theirs", "1"),
        inside("spec.source.image", "tries", 9, until="spec.source.git"),
        inside("spec.store.disk", "tries", 9, until="spec.store.bucket"),
        inside("spec.parts[name=a]", "tags.theirs", "1"),
    ],
}


def edits_for(kind):
    return ANY_KIND + EDITS.get(kind, [])
