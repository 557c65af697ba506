"""Small objects for the health tests."""


def make(api_version, kind, status=None, spec=None, **metadata):
    body = {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": "web", **metadata},
        "spec": spec or {},
    }
    return body if status is None else body | {"status": status}


def widget(status=None, spec=None, kind="Widget", **metadata):
    return make("example.com/v1", kind, status, spec, **metadata)


def condition(text, **fields):
    """From "Type=Status" or "Type=Status:Reason"."""
    name, _, rest = text.partition("=")
    status, _, reason = rest.partition(":")
    return {"type": name, "status": status, "reason": reason, **fields}


def having(*conditions, **fields):
    return {
        "conditions": [condition(each) if isinstance(each, str) else each for each in conditions],
        **fields,
    }


def crd(status_fields, columns=(), **metadata):
    schema = {"openAPIV3Schema": {"properties": {"status": {"properties": status_fields}}}}
    spec = {
        "group": "example.com",
        "names": {"kind": "Widget"},
        "versions": [{"name": "v1", "storage": True, "schema": schema}, {"name": "v2"}],
    }
    spec["versions"][0]["additionalPrinterColumns"] = list(columns)
    return make(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", having("Established=True"), spec, **metadata
    )
