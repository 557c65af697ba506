from tests.render.helpers import chart, config_map, deployment, secret

SCALE = {"patch": [{"op": "replace", "path": "/spec/replicas", "value": 3}], "target": {"kind": "Deployment"}}
ODD = {
    "a": "y",
    "b": "1e3",
    "c": "0o644",
    "d": "12:30",
    "e": "2026-12-25",
    "f": "=",
    "g": "a\n b\n",
    "on": "",
}


async def test_patches_change_their_targets_and_keep_order_and_places(project):
    files = {"a.yaml": [deployment(), config_map("gone"), config_map(**ODD)], "b.yaml": secret(pin="1")}
    delete = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: gone}\n$patch: delete\n"
    before = await project.render(files)
    after = await project.render(patches=[SCALE, {"patch": delete}, {"patch": config_map(new="n")}])
    scaled = deployment() | {"spec": deployment()["spec"] | {"replicas": 3}}
    assert [m.body for m in after.manifests] == [scaled, config_map(**ODD, new="n"), secret(pin="1")]
    assert [m.origin for m in after.manifests] == [before.manifests[n].origin for n in (0, 2, 3)]
    assert before.manifests[0].body == deployment()


async def test_a_hook_with_a_generated_name_can_be_patched(project):
    metadata = {"generateName": "migrate-", "annotations": {"helm.sh/hook": "pre-install"}}
    add = {"patch": [{"op": "add", "path": "/data/a", "value": "b"}], "target": {"version": "v1"}}
    bodies = await project.bodies({"a.yaml": config_map() | {"metadata": metadata}}, patches=[add])
    assert bodies == [config_map(a="b") | {"metadata": metadata}]


async def test_a_random_value_that_a_patch_fixes_is_stable_again(project):
    files = chart("web", "a: x{{ randAlpha 12 }}\n  b: x{{ randAlpha 12 }}")
    render = await project.render(files, patches=[{"patch": config_map("web", a="fixed")}])
    assert render.manifests[0].unstable == (("data", "b"),)
    assert "gives data.b a new value" in render.notices[0]


async def test_a_patch_can_cure_a_fault_but_hides_none(project):
    labelled = config_map() | {"metadata": {"name": "settings", "labels": {"v": 1}}}
    cure = {"patch": config_map() | {"metadata": {"name": "settings", "labels": {"v": "one"}}}}
    assert await project.names({"a.yaml": labelled}, patches=[cure]) == ["settings"]
    listed = deployment() | {"metadata": {"name": "web", "annotations": [{"a": "b"}]}}
    assert "annotations is a list" in await project.error({"a.yaml": listed}, patches=[SCALE])
    assert "also defined at" in await project.error({"a.yaml": [deployment()] * 2}, patches=[SCALE])


async def test_a_patch_that_misses_is_reported(project):
    render = await project.render({"a.yaml": config_map()}, patches=[SCALE])
    assert render.notices == ("the app's `patches` changed nothing; check their targets",)
    message = await project.error(patches=[{"patch": config_map("setings", a="b")}])
    assert message.startswith("the app's `patches`: kustomize failed") and "setings" in message
    assert "patch 1 of the app:1: this is not valid YAML" in await project.error(
        patches=[{"patch": "a: b: c"}]
    )
