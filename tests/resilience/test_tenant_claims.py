"""An app that may not have an object cannot keep its owner from pruning it."""

import pytest

from tests.daemon.helpers import settings
from tests.resilience.helpers import QUICK, green_at, shows, soon, written

RBAC = "rbac.authorization.k8s.io"
LIMITS = {"allowedNamespaces": [], "serviceAccount": "default"}


def binding(name, namespace, role, account_namespace):
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "RoleBinding",
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": account_namespace}],
    }


@pytest.mark.parametrize("limit", LIMITS)
def test_an_object_is_pruned_though_a_tenant_that_may_not_have_it_declares_it(project, limit):
    theirs = project.cluster.new_namespace()
    project.cluster.create(binding("deployer", theirs, "admin", theirs))
    access = binding("access", project.namespace, "view", theirs)
    project.configure("app", {"name": "tenant", "namespace": theirs, limit: LIMITS[limit]}, **QUICK)
    project.commit(settings("1"), app="tenant")
    revision = project.commit(settings("1"), access)
    with project.daemon():
        green_at(project, revision, "app", "tenant")
        project.commit(settings("1"), access, app="tenant")
        shows(project, "tenant", sync="Failed")

        mark, revision = project.cluster.mark(), project.commit(settings("1"))
        green_at(project, revision)
        soon(lambda: not project.get("RoleBinding", "access"))
        shows(project, "tenant", sync="Failed", revision=revision)
        assert written(project, mark) == ["access"]
