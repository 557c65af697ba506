"""An imported app renders what the old tool applied, or stops. The real flux and kustomize are the judges."""

import os
import subprocess

import pytest

from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import ManifestError
from gitsync.model.yamltext import dump_yaml, load_documents
from gitsync.source.directory import read_directory
from gitsync.tools.install import ensure_program
from tests.migrate.test_argocd import REPO, application, application_set
from tests.render.helpers import Project, chart, config_map, deployment, run

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "a.b.c"},
}


@pytest.fixture
def files(tmp_path):
    return Project(tmp_path / "repository")


@pytest.fixture
def git(flux):
    return flux("source git deploy --url=https://git.example.com/acme/deploy --branch=main")


async def rendered(files, result, name="shop"):
    assert not result.parked(), result.notes
    render = await files.renderer.render(result.app(name), read_directory(files.path).tree)
    return by_name(manifest.body for manifest in render.manifests)


def by_name(bodies):
    return {body["metadata"]["name"]: body for body in bodies}


def flux_builds(files, kustomization):
    (files.path.parent / "kustomization").write_text(dump_yaml(kustomization))
    command = [
        ensure_program("flux"),
        "build",
        "kustomization",
        "shop",
        "--dry-run",
        "--path",
        files.path / "shop",
    ]
    output = subprocess.check_output([*command, "--kustomization-file", files.path.parent / "kustomization"])
    bodies = [document.value for document in load_documents(output, "flux")]
    for body in bodies:
        del body["metadata"]["labels"]  # Flux's own
    return by_name(bodies)


def in_prod(body):
    return body | {"metadata": body["metadata"] | {"namespace": "prod"}}


BINDING = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRoleBinding",
    "metadata": {"name": "binding"},
    "subjects": [{"kind": "ServiceAccount", "name": "robot", "namespace": "prod"}],
}
ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}
PATCH = {
    "patch": "- {op: add, path: /data/patched, value: '${A}'}",
    "target": {"name": "settings", "namespace": "prod"},
}
VARIABLES = {"A": "one", "LIST": "[a, b]", "HALF": "0.5", "QUOTED": '"7"', "LINES": "a\nb"}
WIDGET = {
    "apiVersion": "example.com/v1",
    "kind": "Widget",
    "metadata": {"name": "widget"},
    "spec": {name.lower(): f"${{{name}}}" for name in VARIABLES} | {"sh": "kill $$; $$$$ $$x $${A} $$${A}"},
}


@pytest.mark.parametrize(
    "kustomization", [None, {"resources": ["all.yaml"], "namePrefix": "x-", "namespace": "own"}]
)
@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"targetNamespace": "staging"},
        {"postBuild": {"substitute": {}}},
        {"targetNamespace": "staging", "patches": [PATCH], "postBuild": {"substitute": VARIABLES}},
    ],
)
async def test_a_kustomization_gives_what_flux_builds(imported, flux, git, files, kustomization, spec):
    files.write(
        {
            "shop/all.yaml": [in_prod(config_map(a="b")), in_prod(ACCOUNT), BINDING, WIDGET],
            "shop/.hidden/more.yml": config_map("hidden", a="b"),
            "shop/count.yaml": 'apiVersion: a.io/v1\nkind: A\nmetadata: {name: a}\nspec:\n  size: "${N:=3}"',
            "shop/never.json": config_map("json", a="b"),
            "shop/part/kustomization.yaml": {"configMapGenerator": [{"name": "made", "literals": ["a=b"]}]},
            "shop/kustomization.yaml": kustomization,
        }
    )
    shop = flux("kustomization shop --source=deploy --path=./shop", **spec)
    assert await rendered(files, imported("flux", git, shop)) == flux_builds(files, shop)


@pytest.mark.parametrize(
    ("lists", "ignore", "kept"),
    [
        ({}, "", "a b c"),
        ({".sourceignore": "# drafts\r\nshop/old/\r\n"}, "", "a ci"),
        ({"shop/old/.sourceignore": "/b.yaml"}, "", "a c ci"),
        ({".sourceignore": "b.yaml", "shop/.sourceignore": "!b.yaml\n.*"}, "", "a b c"),
        ({"shop/.sourceignore": "c.yaml"}, "/*\n!/shop/old/deep", "c"),
    ],
)
async def test_what_flux_ignores_is_not_applied(imported, flux, git, files, lists, ignore, kept):
    places = {"a": "a.yaml", "b": "old/b.yaml", "c": "old/deep/c.yaml", "ci": ".gitlab-ci.yml"}
    files.write({f"shop/{path}": config_map(name) for name, path in places.items()})
    git = git | {"spec": git["spec"] | {"ignore": ignore}}
    result = imported("flux", git, flux("kustomization shop --source=deploy --path=./shop"))
    await rendered(files, result)
    files.write(lists)  # after a render, which must not be taken for this one
    assert sorted(await rendered(files, result)) == kept.split()
    count = len(files.renders)
    files.write({"elsewhere/picture.png": "x"})
    assert files.renderer.is_unchanged_in(result.app("shop"), read_directory(files.path).tree)
    await rendered(files, result)
    assert len(files.renders) == count


@pytest.mark.parametrize(
    ("spec", "policies"),
    [
        ({}, {"a.b.c": "create-only", "sub.b.c": "create-only"}),
        ({"install": {"crds": "Skip"}}, {}),
        ({"upgrade": {"crds": "CreateReplace"}}, {"a.b.c": None, "sub.b.c": None}),
    ],
)
@pytest.mark.parametrize("helm", ["helm3", "helm"])
async def test_a_release_keeps_its_policy_for_crds(
    imported, flux, git, files, spec, policies, helm, tmp_path, monkeypatch
):
    (tmp_path / "helm").symlink_to(ensure_program(helm))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    files.write(chart("shop") | chart("shop/charts/sub") | {"shop/crds/a.yaml": CRD})
    files.write({"shop/charts/sub/crds/b.yaml": CRD | {"metadata": {"name": "sub.b.c"}}})
    files.write({".sourceignore": "extra.yaml", "shop/templates/extra.yaml": config_map("extra")})
    release = flux("helmrelease shop --source=GitRepository/deploy --chart=./shop", **spec)
    bodies = await rendered(files, imported("flux", git, release))
    found = {
        name: body["metadata"].get("annotations", {}).get("gitsync.dev/apply")
        for name, body in bodies.items()
    }
    assert found == policies | {"shop": None, "sub": None}


async def test_a_path_with_no_manifest_renders_nothing(imported, flux, git, files):
    files.write({"shop/.gitkeep": ""})
    shop = flux("kustomization shop --source=deploy --path=./shop")
    assert await rendered(files, imported("flux", git, shop)) == {}


async def test_a_chart_stays_a_chart_beside_a_kustomization(imported, flux, git, files):
    files.write(chart("shop") | {"shop/kustomization.yaml": {"configMapGenerator": [{"name": "other"}]}})
    release = flux("helmrelease shop --source=GitRepository/deploy --chart=./shop")
    assert list(await rendered(files, imported("flux", git, release))) == ["shop"]
    result = imported("argocd", application(source={"helm": {"releaseName": "shop"}}))
    assert list(await rendered(files, result)) == ["shop"]


async def test_an_application_skips_crds(imported, files):
    files.write(chart("shop") | {"shop/crds/a.yaml": CRD})
    result = imported("argocd", application(source={"helm": {"skipCrds": True}}))
    assert list(await rendered(files, result)) == ["shop"]


@pytest.mark.parametrize(
    "image", ["web:2", "web=host:5000/web:1.10", "web=other", f"web:3@sha256:{'a' * 64}"]
)
async def test_overridden_images_are_set_as_kustomize_sets_them(imported, files, image):
    kustomization = {
        "resources": ["web.yaml"],
        "images": [{"name": "web", "newName": "mirror", "newTag": "0"}],
    }
    files.write({"shop/web.yaml": deployment(), "shop/kustomization.yaml": kustomization})
    files.write({"shop/.argocd-source.yaml": {"kustomize": {"images": ["web:general"]}}})
    files.write({"shop/.argocd-source-other.yaml": {"kustomize": {"images": ["web:other"]}}})
    result = imported("argocd", application())
    assert "web:general" in str(await rendered(files, result))
    files.write({"shop/.argocd-source-shop.yaml": {"kustomize": {"images": [image]}}})
    ours = await rendered(files, result)
    run("kustomize", "edit", "set", "image", image, cwd=files.path / "shop")
    assert ours["web"] == load_documents(run("kustomize", "build", files.path / "shop"), "")[0].value


async def test_overridden_parameters_win_in_each_app_of_a_pattern(imported, files):
    parameters = [{"name": "colour", "value": "blue", "forcestring": True}]
    files.write(
        chart("teams/red") | {"teams/red/.argocd-source-red.yaml": {"helm": {"parameters": parameters}}}
    )
    generator = {"git": {"repoURL": REPO, "directories": [{"path": "teams/*"}]}}
    source = {"path": "{{path}}", "helm": {"parameters": [{"name": "colour", "value": "green"}]}}
    result = imported("argocd", application_set(generator, "{{path.basename}}", source=source))
    app = expand_pattern(result.app("{dir}"), "teams/red")
    render = await files.renderer.render(app, read_directory(files.path).tree)
    assert render.manifests[0].body["data"] == {"colour": "blue"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"shop/main.jsonnet": "{}"}, "main.jsonnet: jsonnet printed something"),
        (
            {"shop/.argocd-source.yaml": {"kustomize": {"namePrefix": "a"}}},
            "cannot honour kustomize.namePrefix",
        ),
        ({"shop/.argocd-source.yaml": {"kustomize": {"images": ["a:1"]}}}, "no kustomization"),
        ({"shop/.argocd-source-team_shop.yaml": {"helm": {}}}, "may be meant for this app"),
        (chart("shop") | {"shop/.argocd-source.yaml": {"helm": {"parameters": []}}}, "did not set size"),
    ],
)
async def test_what_argo_cd_read_and_gitsync_cannot_stops_the_render(imported, files, content, said):
    files.write({"shop/a.yaml": config_map()} | content)
    source = (
        {"helm": {"parameters": [{"name": "size", "value": "1"}]}} if "shop/Chart.yaml" in content else {}
    )
    with pytest.raises(ManifestError, match=said):
        await rendered(files, imported("argocd", application(source=source)))


async def test_a_directory_is_read_as_argo_cd_reads_it(imported, files):
    skipped = "# +argocd:skip-file-rendering\n" + dump_yaml(config_map("skipped"))
    files.write({"shop/.more/a.yaml": config_map("a"), "shop/b.yaml": skipped, "shop/lib/x.jsonnet": "{}"})
    result = imported("argocd", application(source={"directory": {"recurse": True, "exclude": "lib/*"}}))
    assert list(await rendered(files, result)) == ["a"]
