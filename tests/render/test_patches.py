import asyncio
from dataclasses import replace

import pytest

from gitsync.config.app import App
from gitsync.model.objects import ObjectId
from gitsync.render.job import Job
from gitsync.render.patches import apply_patches
from gitsync.render.result import Part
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
    assert render.notices == ("patch 1 of the app changes nothing: no object has kind Deployment",)
    render = await project.render(patches=[{"patch": config_map()}])
    assert render.notices == ("the app's `patches` changed nothing; check their targets",)
    message = await project.error(patches=[{"patch": config_map("setings", a="b")}])
    assert message.startswith("the app's `patches`: kustomize failed") and "setings" in message
    assert "patch 1 of the app:1: this is not valid YAML" in await project.error(
        patches=[{"patch": "a: b: c"}]
    )


def marking(target):
    return {"patch": [{"op": "add", "path": "/spec/paused", "value": True}], "target": target}


def labelled_web(**metadata):
    marks = {"labels": {"app": "web", "tier": "front"}, "annotations": {"example.com/team": "a"}}
    return deployment() | {"metadata": {"name": "web"} | marks | metadata}


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"kind": "deployment"}, "no object has kind deployment. Did you mean Deployment?"),
        ({"kind": "Deployment", "name": "we"}, "with kind Deployment has name we. Did you mean web?"),
        ({"group": "app"}, "has group app. Did you mean apps?"),
        ({"version": "apps/v1"}, "has version apps/v1"),
        ({"namespace": "shop"}, "names no namespace has none yet"),
        ({"labelSelector": "app=web,tier=back"}, "has labelSelector app=web,tier=back"),
        ({"labelSelector": "tier notin (front, back)"}, "has labelSelector"),
        ({"labelSelector": "!app"}, "has labelSelector"),
        ({"annotationSelector": "example.com/team!=a"}, "has annotationSelector"),
        ({"group": "apps", "version": "v1", "kind": "Deployment|Job", "name": "w.*"}, None),
        ({"namespace": "default"}, None),
        ({"labelSelector": "tier in (back, front), app == web, !old, other!=x"}, None),
        ({"annotationSelector": "example.com/team"}, None),
    ],
)
async def test_a_target_gets_a_notice_just_when_kustomize_selects_nothing(project, target, cause):
    render = await project.render({"a.yaml": labelled_web()}, patches=[SCALE, marking(target)])
    assert ("paused" in render.manifests[0].body["spec"]) == (cause is None)
    assert [cause in each and each.startswith("patch 2 ") for each in render.notices] == [True] * bool(cause)


async def test_a_target_may_be_deleted_or_come_from_an_earlier_patch(project):
    label = [{"op": "add", "path": "/metadata/labels/new", "value": "x"}]
    patches = [SCALE | {"patch": label}, marking({"labelSelector": "new=x"})]
    patches += [{"patch": config_map() | {"$patch": "delete"}, "target": {"kind": "ConfigMap"}}]
    render = await project.render({"a.yaml": [labelled_web(), config_map()]}, patches=patches)
    assert [each.body["spec"]["paused"] for each in render.manifests] == [True]
    assert render.notices == ()


async def test_a_patch_that_differs_from_its_object_in_the_namespace_is_told_so(project):
    def delete(**metadata):
        body = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"} | metadata}
        return [{"patch": body | {"$patch": "delete"}}]

    message = await project.error({"a.yaml": labelled_web(namespace="shop")}, patches=delete())
    assert "Write `namespace: shop` in the metadata of the patch for Deployment shop/web" in message
    assert await project.names(patches=delete(namespace="shop")) == []
    message = await project.error({"a.yaml": labelled_web()}, patches=delete(namespace="shop"))
    assert "names no namespace has none yet" in message


async def test_a_random_value_that_a_patch_copies_is_random_there_too(project):
    copy = {"patch": [{"op": "copy", "from": "/data/a", "path": "/data/b"}], "target": {"kind": "ConfigMap"}}
    render = await project.render(chart("web", "a: x{{ randAlpha 12 }}"), patches=[copy])
    assert render.manifests[0].unstable == (("data", "a"), ("data", "b"))


async def test_a_patch_fixes_a_random_value_also_when_it_equals_the_first_draw(project):
    render = await project.render({"a.yaml": config_map(minute="0")})
    drawn = replace(
        render.manifests[0], unstable=(("data", "minute"),), probes=(config_map(minute="37"),) * 2
    )
    part = Part([drawn])
    part.ids = [ObjectId.of(drawn.body)]
    app = App.model_validate({"name": "web", "repo": "repo", "patches": [{"patch": config_map(minute="0")}]})
    [patched] = await apply_patches(Job(app, None, None, asyncio.Semaphore()), [part])
    assert [(each.body, each.unstable) for each in patched.manifests] == [(config_map(minute="0"), ())]
