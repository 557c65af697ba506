"""A file that is not what its author meant is refused, by whichever way it would reach an object."""

import pytest

from tests.render.helpers import Link, chart, config_map, encoded

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d7a2146' * 8}\nsize 12345\n"
CONFLICT = "<<<<<<< HEAD\na=1\n=======\na=2\n>>>>>>> feature\n"
DAMAGE = [
    pytest.param(POINTER, "this is a Git LFS pointer", id="lfs"),
    pytest.param(POINTER.replace("\n", "\r\n"), "this is a Git LFS pointer", id="lfs-crlf"),
    pytest.param(CONFLICT, "a merge conflict was never resolved", id="conflict"),
]


def kustomization(**settings):
    return {"app/kustomization.yaml": settings}


def embedding(expression):
    return chart("app", f"a: {{{{ {expression} }}}}")


SCRIPT = encoded(config_map(a="x$(base64 -w0 data)")).decode().replace("x$", "$")
WAYS = {
    "generator": ("app/data", kustomization(configMapGenerator=[{"name": "a", "files": ["key=data"]}]), {}),
    "secret": ("app/data", kustomization(secretGenerator=[{"name": "a", "files": ["data"]}]), {}),
    "env file": ("app/data", kustomization(configMapGenerator=[{"name": "a", "envs": ["data"]}]), {}),
    "link": (
        "data",
        kustomization(configMapGenerator=[{"name": "a", "files": ["a"]}]) | {"app/a": Link("../data")},
        {},
    ),
    "resource": ("app/a.yaml", kustomization(resources=["a.yaml"]), {}),
    "patch": ("app/a.yaml", kustomization(patches=[{"path": "a.yaml"}]), {}),
    "kustomization": ("app/kustomization.yaml", {}, {}),
    "values file": ("prod.yaml", chart("app"), {"helm": {"valuesFiles": ["../prod.yaml"]}}),
    "default values": ("app/values.yaml", chart("app"), {}),
    "helpers": ("app/templates/_helpers.tpl", chart("app"), {}),
    "crds": ("app/crds/a.yaml", chart("app"), {}),
    "packed dependency": ("app/charts/a.tgz", chart("app"), {}),
    "Files.Get": ("app/files/a", embedding('.Files.Get "files/a" | sha256sum'), {}),
    "Files.Glob": ("app/files/a", chart("app", '{{ (.Files.Glob "files/*").AsSecrets }}'), {}),
    "computed name": ("app/files/a", embedding('.Files.Get (print "files" "/a") | quote'), {}),
    "helmCharts": (
        "app/charts/b/files/a",
        chart("app/charts/b", '{{ (.Files.Glob "files/*").AsSecrets }}')
        | kustomization(helmCharts=[{"name": "b", "releaseName": "b"}]),
        {"kustomize": {"helmCharts": True}},
    ),
    "command": (
        "app/data",
        {},
        {"renderer": {"command": ["sh", "-c", f"cat <<END\n{SCRIPT}END"], "trusted": True}},
    ),
}


@pytest.mark.parametrize(("content", "said"), DAMAGE)
@pytest.mark.parametrize("way", WAYS)
async def test_a_damaged_file_is_refused_by_name(project, way, content, said):
    path, files, settings = WAYS[way]
    assert f"{path}:1: {said}" in await project.error(files | {path: content}, path="app", **settings)


async def test_a_damaged_file_that_nothing_uses_does_no_harm(project):
    unused = {"app/logo.png": POINTER, "app/README.md": CONFLICT, "app/files/a": "red"}
    files = embedding('.Files.Get "files/a"') | unused
    assert await project.data(files, path="app") == {"a": "red"}


async def test_an_underlined_heading_is_no_conflict(project):
    files = kustomization(configMapGenerator=[{"name": "a", "files": ["a"]}])
    assert await project.data(files | {"app/a": "Heading\n=======\n"}, path="app") == {
        "a": "Heading\n=======\n"
    }


LISTING = {"renderer": {"command": ["sh", "-c", "find . -name '*.yaml' | xargs cat"], "trusted": True}}


@pytest.mark.parametrize(
    ("files", "settings"),
    [({"app/a.yaml": config_map()}, {}), (chart("app"), {}), ({"app/a.yaml": config_map()}, LISTING)],
    ids=["plain", "chart", "command"],
)
async def test_a_submodule_that_a_clone_left_empty_is_no_empty_folder(project, files, settings):
    (project.path / "app/vendor").mkdir(parents=True)
    project.write({".gitmodules": '[submodule "vendor"]\n\tpath = app/vendor\n\turl = ../vendor\n'})
    message = await project.error(files, path="app", **settings)
    assert message.startswith("app/vendor: this is a Git submodule that was not fetched")


async def test_a_command_does_not_silently_lose_a_link_that_leaves_the_repository(project):
    files = {"app/a.yaml": config_map(), "elsewhere": Link("/nowhere")}
    assert await project.names(files, path="app", **LISTING) == ["settings"]
    message = await project.error({"app/b.yaml": Link("../../b.yaml")}, path="app", **LISTING)
    assert message.startswith("app/b.yaml: this link leaves the repository")
    assert await project.names(path="app", exclude=["b.yaml"], **LISTING) == ["settings"]
