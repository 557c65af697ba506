"""Leaving out Kustomize's schema changes no result."""

import pytest

from gitsync.model.yamltext import dump_yaml, load_documents
from tests.render.helpers import deployment, run

ITEMS = [{"name": "a", "x": 1}, {"name": "b", "x": 1}]
WIDGET = {
    "apiVersion": "example.com/v1",
    "kind": "Widget",
    "metadata": {"name": "w"},
    "spec": {"items": ITEMS},
}
ROLE = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "r"}}
OF_WIDGET = {"patch": dump_yaml(WIDGET | {"spec": {"items": ITEMS[:1]}})}
SIDECAR = {"spec": {"template": {"spec": {"containers": [{"name": "sidecar", "image": "a"}]}}}}


@pytest.mark.parametrize(
    "of_base",
    [
        [],
        [{"patch": dump_yaml(deployment("web") | SIDECAR)}],
        [{"path": "p.yaml", "target": {"name": "web"}}],
    ],
)
async def test_a_build_equals_that_of_kustomize(project, of_base):
    files = {
        "base/kustomization.yaml": {"resources": ["all.yaml"], "patches": of_base},
        "base/all.yaml": [deployment("web"), WIDGET, ROLE],
        "base/p.yaml": deployment("web") | SIDECAR,
        "app/kustomization.yaml": {"resources": ["../base"], "namespace": "shop", "patches": [OF_WIDGET]},
    }
    bodies = await project.bodies(files, path="app")
    output = run("kustomize", "build", project.path / "app")
    assert bodies == [each.value for each in load_documents(output, "")]
