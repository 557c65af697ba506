"""Published apps, compared with what their own tool and kubectl make of them."""

import pytest

from gitsync.config.app import App
from gitsync.render.renderer import Renderer
from gitsync.source.directory import read_directory
from tests.render.helpers import kubectl_reads, run

DEMO = "microservices-demo"
APPS = {
    "kube-prometheus/manifests": 131,
    f"{DEMO}/kustomize": 35,
    f"{DEMO}/kustomize/tests/memorystore-with-all-components": 49,
    f"{DEMO}/kustomize/tests/spanner-with-all-components": 49,
    f"{DEMO}/kustomize/tests/service-mesh-istio-with-all-components": 55,
    f"{DEMO}/helm-chart": 36,
    "podinfo/kustomize": 3,
    "podinfo/deploy/webapp": 11,
    "podinfo/deploy/secure": 13,
    "podinfo/charts/podinfo": 2,
    **{f"podinfo/deploy/overlays/{name}": 10 for name in ("dev", "staging", "production")},
    "ingress-nginx/deploy/static/provider/cloud": 19,
    **{
        f"argocd-hooks-waves/test/e2e/testdata/{name}": count
        for name, count in [
            *(("hook", 2), ("hook-and-deployment", 2), ("post-delete-hook", 1)),
            *(("sync-waves", 2), ("syncwaves-prune-order", 4)),
        ]
    },
}


def by_hand(folder):
    if (folder / "kustomization.yaml").exists():
        return run("kustomize", "build", folder)
    if (folder / "Chart.yaml").exists():
        return run("helm", "template", "app", folder, "--skip-tests")
    return b"\n---\n".join(file.read_bytes() for file in folder.rglob("*.yaml"))


def comparable(bodies):
    """Null and empty labels or annotations mean the same as none."""
    return {
        (body["kind"], body["metadata"].get("namespace"), body["metadata"].get("name")): body
        | {"metadata": {key: value for key, value in body["metadata"].items() if value}, "status": None}
        for body in bodies
    }


@pytest.mark.parametrize(("place", "count"), APPS.items())
async def test_a_published_app_renders_as_by_hand(corpus, place, count):
    project, _, path = place.partition("/")
    app = App(name="app", repo=str(corpus / project), path=path)
    render = await Renderer().render(app, read_directory(corpus / project).tree)
    assert len(render.manifests) == count
    expected = kubectl_reads(by_hand(corpus / place))
    assert comparable(manifest.body for manifest in render.manifests) == comparable(expected)
