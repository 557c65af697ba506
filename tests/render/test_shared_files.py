"""A kustomization may name any file of the repository, as under Flux."""

import pytest

from gitsync.model.yamltext import dump_yaml, load_documents
from tests.render.helpers import chart, config_map, deployment, run

PATCH = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 3}}
PLUGIN = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}}
PLUGIN["path"] = "../common/patch.yaml"
COMMON = {
    "common/web.yaml": deployment(),
    "common/patch.yaml": PATCH,
    "common/plugin.yaml": PLUGIN,
    "common/settings.env": "a=1\n",
    "other/kustomization.yaml": {"resources": ["../common/web.yaml"], "namePrefix": "other-"},
}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"buildMetadata": ["originAnnotations"]},
        {"bases": ["../other"]},
        {"patches": [{"path": "./../common/patch.yaml"}]},
        {"patchesStrategicMerge": ["../common/patch.yaml"]},
        {"transformers": ["../common/plugin.yaml"]},
        {"transformers": [dump_yaml(PLUGIN)]},
        {"configMapGenerator": [{"name": "a", "files": ["../common/web.yaml", "b=../common/patch.yaml"]}]},
        {"secretGenerator": [{"name": "a", "envs": ["../common/settings.env"]}]},
    ],
)
async def test_it_builds_as_kustomize_does_with_no_load_restriction(project, settings):
    files = COMMON | {"prod/kustomization.yaml": {"resources": ["../common/web.yaml"], **settings}}
    render = await project.render(files, path="prod")
    built = run("kustomize", "build", "--load-restrictor=LoadRestrictionsNone", project.path / "prod")
    assert [each.body for each in render.manifests] == [each.value for each in load_documents(built, "")]
    assert str(render.manifests[-1].origin) == "common/web.yaml:1"


async def test_charts_and_their_values_may_lie_outside(project):
    charts = [{"name": "a", "releaseName": "a"}]
    charts += [{"name": "b", "releaseName": "b", "valuesFile": "../values.yaml"}]
    body = {"helmGlobals": {"chartHome": "../charts"}, "helmCharts": charts}
    files = chart("charts/a") | chart("charts/b") | {"values.yaml": {"colour": "blue"}}
    files["prod/kustomization.yaml"] = body
    bodies = await project.bodies(files, path="prod", kustomize={"helmCharts": True})
    assert bodies == [config_map("a", colour="red"), config_map("b", colour="blue")]


async def test_a_change_to_a_shared_file_renders_again(project):
    files = {"prod/kustomization.yaml": {"resources": ["../a.yaml"]}, "a.yaml": config_map("a")}
    assert await project.names(files, path="prod") == ["a"]
    assert await project.names({"a.yaml": config_map("b")}, path="prod") == ["b"]


async def test_kustomizes_errors_name_the_file_as_it_was_written(project):
    files = {"prod/kustomization.yaml": {"resources": ["a.yaml", "../a.yaml"]}}
    message = await project.error(files | {"a.yaml": config_map(), "prod/a.yaml": config_map()}, path="prod")
    assert "'../a.yaml'" in message


async def test_leaving_the_repository_stays_an_error(project):
    (project.path.parent / "a.yaml").write_text(dump_yaml(config_map()))
    files = {"prod/kustomization.yaml": {"resources": ["../../a.yaml"]}}
    assert "leaves the repository" in await project.error(files, path="prod")
