"""What the tests of applying share."""

from gitsync.model.events import Notice
from tests.support.manifests import pod_template

RBAC = "rbac.authorization.k8s.io"
RECREATE = {"gitsync.dev/recreate": "true"}


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def placed(body, namespace):
    return body | {"metadata": body["metadata"] | {"namespace": namespace}}


def stateful_set(name, size="1Gi", **spec):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    base = {
        "serviceName": name,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}],
    }
    return named("apps/v1", "StatefulSet", name, spec=base | spec)


def role(name, *rules):
    """Each rule is (group, resources, verbs), the last two separated by spaces."""
    listed = [{"apiGroups": [a], "resources": b.split(), "verbs": c.split()} for a, b, c in rules]
    return named(f"{RBAC}/v1", "Role", name, rules=listed)


def binding(name, role_name, account, namespace):
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    reference = {"apiGroup": RBAC, "kind": "Role", "name": role_name}
    return named(f"{RBAC}/v1", "RoleBinding", name, subjects=subjects, roleRef=reference)


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def notices(project):
    return [each.message for each in project.events if isinstance(each, Notice)]


def changed_fields(preview):
    return {
        (change.object.name, field.path): (field.old, field.new)
        for change in preview.changes
        for field in change.fields
    }


def refused(project, *objects, app="app", **options):
    """Commits the objects, if any, and insists that a sync fails before any write. Returns its message."""
    if objects:
        project.commit(*objects, app=app)
    mark = project.cluster.mark()
    result = project.sync(app, **options)
    assert result.outcome == "failed", result.message
    assert project.cluster.writes_since(mark) == [], result.message
    return result.message


def applied(project, *objects, **options):
    """Commits and syncs, without waiting for pods."""
    project.commit(*objects)
    result = project.sync(wait=False, **options)
    assert result.sync == "Synced", result.message
    return result
