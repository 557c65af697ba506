"""Small manifests for tests. Further keywords become fields of `spec`."""


def _object(api_version, kind, name, annotations=None, namespace=None, **fields):
    metadata = {"name": name, "annotations": annotations, "namespace": namespace}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, data=None, annotations=None, namespace=None):
    return _object("v1", "ConfigMap", name, annotations, namespace, data=data or {"key": "value"})


def secret(name, strings, annotations=None, namespace=None):
    return _object("v1", "Secret", name, annotations, namespace, stringData=strings)


def namespace_object(name, annotations=None):
    return _object("v1", "Namespace", name, annotations)


def pod_template(name, tag="1", container=None, pod=None):
    """The sandbox's node reads the tags missing, crash and slow."""
    containers = [{"name": "main", "image": f"example.com/app:{tag}", **(container or {})}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **(pod or {})}}


def deployment(name, tag="1", container=None, pod=None, annotations=None, namespace=None, **spec):
    base = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, tag, container, pod)}
    return _object("apps/v1", "Deployment", name, annotations, namespace, spec=base | spec)


def job(name, tag="1", container=None, annotations=None, **spec):
    template = pod_template(name, tag, container, {"restartPolicy": "Never"})
    return _object(
        "batch/v1", "Job", name, annotations, spec={"backoffLimit": 0, "template": template} | spec
    )


def service(name, annotations=None, **spec):
    return _object("v1", "Service", name, annotations, spec={"ports": [{"port": 80}]} | spec)


def claim(name, size="1Gi", annotations=None, **spec):
    base = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return _object("v1", "PersistentVolumeClaim", name, annotations, spec=base | spec)


def widget_definition(group, spec_fields=("size",), status=None, annotations=None):
    """A CRD for Widget. Give each test a group of its own: CRDs are cluster-wide."""
    properties = {
        "spec": {"type": "object", "properties": {name: {"type": "integer"} for name in spec_fields}}
    }
    version = {"name": "v1", "served": True, "storage": True}
    if status:
        properties["status"], version["subresources"] = status, {"status": {}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    return _object(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", annotations, spec=spec
    )


def widget(group, name, annotations=None, **spec):
    return _object(f"{group}/v1", "Widget", name, annotations, spec=spec or {"size": 1})
