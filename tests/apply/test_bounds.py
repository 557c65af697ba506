"""A confined app never gets gitsync's own namespace."""

import pytest

from gitsync.config.app import App
from gitsync.engine.prepare.trust import Bounds
from gitsync.model.objects import ObjectId
from tests.cli.calling import until_allowed
from tests.prune.helpers import names
from tests.support.manifests import config_map


@pytest.mark.parametrize(
    ("settings", "pod", "is_refused"),
    [
        ({"allowed_namespaces": ()}, None, True),
        ({"allowed_namespaces": ("*",), "namespace": "red"}, None, True),
        ({"allowed_namespaces": ("gitsync",), "namespace": "red"}, None, True),
        ({"allowed_namespaces": (), "namespace": "gitsync"}, "gitsync", True),
        ({"allowed_namespaces": (), "namespace": "gitsync"}, None, False),
        ({}, "gitsync", False),
    ],
)
def test_however_it_would_come_by_it(settings, pod, is_refused):
    app = App(name="a", repo="-", allow_cluster_scoped=True, **settings)
    bounds = Bounds.of(app, app.namespace or "gitsync", "gitsync", pod)
    for key in (
        ObjectId("", "ConfigMap", "gitsync", "gitsync-config"),
        ObjectId("", "Namespace", "", "gitsync"),
    ):
        assert bool(bounds.refusal(key)) is is_refused


def test_a_directory_with_no_namespace_does_not_fall_back_on_gitsyncs(project):
    project.kubeconfig = project.cluster.kubeconfig_for(project.namespace, "gitsync")
    rights = ("create", "rolebinding", "admin", "--clusterrole=admin", "-n", project.namespace)
    project.cluster.kubectl(*rights, f"--serviceaccount={project.namespace}:gitsync")
    user = f"system:serviceaccount:{project.namespace}:gitsync"
    until_allowed(project.cluster, user, "create", "configmaps", project.namespace)
    project.configure({"name": "{dir}", "path": "teams/*"}, namespace=None)
    project.commit(config_map("settings"), app="teams/red")
    result = project.sync("red")
    assert (result.outcome, names(project)) == ("failed", set())
    assert "a confined app never gets. Set `namespace`" in result.message
