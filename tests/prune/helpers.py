"""What the pruning tests share. Every claim about a deletion is read from the cluster's audit log."""

from tests.support.manifests import config_map

FINALIZER = "example.com/cleanup"


def config_maps(*names):
    return [config_map(name) for name in names]


def numbered(count):
    return config_maps(*(f"c{number}" for number in range(count)))


def names(project, kind="ConfigMap"):
    """Of the objects that are there, but for gitsync's state and Kubernetes's own."""
    found = (each["metadata"]["name"] for each in project.cluster.list(kind, project.namespace))
    return {name for name in found if not name.startswith(("gitsync-", "kube-"))}


def deleted(project, mark):
    """In order, as resource/name."""
    writes = project.cluster.writes_since(mark)
    return [f"{each.resource}/{each.name}" for each in writes if each.verb == "delete" and each.code < 300]


def inventory(project, app="app"):
    return {key.name for key in project.record(app).inventory}


def held(project, app="app"):
    record = project.record(app)
    return {key.name for key in record.held()} if record else set()


def notices(project):
    return "\n".join(each.message for each in project.events if type(each).__name__ == "Notice")


def alerts(project):
    return [each.kind for each in project.events if type(each).__name__ == "Alert"]


def pushed(project, *objects, app="app", **options):
    """Commits and syncs, whatever comes of it."""
    project.commit(*objects, app=app)
    return project.sync(app, **options)


def with_metadata(body, **fields):
    return body | {"metadata": body["metadata"] | fields}


def set_metadata(project, kind, name, manager="kubectl-patch", **fields):
    project.cluster.patch(kind, name, project.namespace, {"metadata": fields}, manager)


def is_going(body):
    return body is None or "deletionTimestamp" in body["metadata"]


def group_of(project):
    return f"{project.namespace}.example.com"


def dead_webhook(project, resources, operations, group=""):
    """Fail-closed, for this namespace only, and served by a Service that has no pods."""
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": operations, "resources": resources}
    webhook = {
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": project.namespace, "name": "operator"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": project.namespace}},
        "rules": [rule],
    }
    return _admission("ValidatingWebhookConfiguration", project.namespace, webhooks=[webhook])


def enforce(project, rule, validation, param_kind=None):
    """A real admission policy for this namespace. Deleting its binding lifts it."""
    name = project.namespace
    policy = {
        "matchConstraints": {"resourceRules": [{"apiVersions": ["*"]} | rule]},
        "validations": [validation],
    }
    binding = {
        "policyName": name,
        "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}},
    }
    if param_kind:
        policy["paramKind"] = param_kind
        binding["paramRef"] = {"selector": {}, "parameterNotFoundAction": "Allow"}
    project.cluster.create(_admission("ValidatingAdmissionPolicy", name, spec=policy))
    project.cluster.create(_admission("ValidatingAdmissionPolicyBinding", name, spec=binding))


def refuses_deleting(project, kind, name):
    path = project.cluster.path(kind, name, project.namespace)
    return not project.cluster.request("DELETE", path, params={"dryRun": "All"}).is_success


def _admission(kind, name, **fields):
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
    } | fields
