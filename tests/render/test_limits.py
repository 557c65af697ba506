import pytest

from gitsync.model import yamltext
from gitsync.render import archive, checkout, workspace
from tests.render.helpers import Link, chart, config_map, encoded, run

KUSTOMIZED = {"kustomization.yaml": {"resources": ["big.yaml"]}}


def bomb(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(levels)]
    return "\n".join(lines)


@pytest.mark.parametrize("around", [{}, KUSTOMIZED], ids=["plain", "kustomize"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bomb(12), "big.yaml:6: its aliases expand to more than 16 MiB"),
        ("a: " + "[" * 100_000, "big.yaml:1: it nests more than 128 levels deep"),
        ("[" * 100_000, "big.yaml:1: it nests more than 128 levels deep"),
        ("a: &a [*a]", "big.yaml:1: this alias has no finished anchor"),
    ],
    ids=["aliases", "YAML", "JSON", "loop"],
)
async def test_a_file_that_would_grow_without_end_is_refused(project, around, content, message):
    assert (await project.error(around | {"big.yaml": content})).startswith(message)


async def test_aliases_spread_over_many_files_are_refused(project):
    files = {f"{number}.yaml": bomb(5) for number in range(200)}
    assert "the app's files pass 96 MiB once parsed" in await project.error(files)


@pytest.mark.parametrize("start", ["data: [", '{"data": ['])
async def test_a_small_file_of_very_many_values_is_refused(project, monkeypatch, start):
    monkeypatch.setattr(yamltext, "MAX_PARSED_BYTES", 2**20)
    text = start + "0," * 40_000 + "0]" + "}" * start.count("{")
    assert "a.yaml:1: it holds too many values" in await project.error({"a.yaml": text})


async def test_a_huge_file_is_refused_unless_excluded(project):
    project.write({"small.yaml": config_map()})
    with (project.path / "big.yaml").open("wb") as file:
        file.truncate(checkout.MAX_FILE_BYTES + 1)
    assert "big.yaml: its 33,554,433 bytes are over the limit of 33,554,432" in await project.error()
    assert await project.names(exclude=["big.yaml"]) == ["settings"]


async def test_an_app_has_a_limit_of_files_and_of_bytes(project, monkeypatch):
    project.write({f"{number}.yaml": config_map(f"map-{number}") for number in range(10)})
    project.write({"large.yaml": config_map(text="x" * 2**20)})
    monkeypatch.setattr(checkout, "MAX_FILES", 10)
    assert "the app has over 10 files" in await project.error()
    monkeypatch.setattr(checkout, "MAX_FILES", 11)
    monkeypatch.setattr(checkout, "MAX_TOTAL_BYTES", 2**20)
    assert "the app's files pass 1 MiB" in await project.error()
    monkeypatch.setattr(checkout, "MAX_TOTAL_BYTES", 2**21)
    assert len(await project.names()) == 11


async def test_a_chart_that_never_ends_is_stopped(project, monkeypatch):
    monkeypatch.setattr(workspace, "TIMEOUT", 0.3)
    endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    assert "helm was stopped after 0.3s" in await project.error(chart("slow", endless))


async def test_a_packed_dependency_is_limited_and_stays_in_its_folder(project, monkeypatch):
    project.write({"big/zeros": bytes(2**21), "big/Chart.yaml": "name: big"})
    packed = run("tar", "-cz", "big", cwd=project.path)
    climbing = run("tar", "-czP", "--transform=s,^big,big/../..,", "big/Chart.yaml", cwd=project.path)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    for content, cause in [(packed, "unpacks to over 1 MiB"), (climbing, "is not a chart's archive")]:
        message = await project.error(chart("app") | {"app/charts/big.tgz": content}, path="app")
        assert message.startswith("app/charts/big.tgz: ") and cause in message


def kustomization(**body):
    return {"app/kustomization.yaml": body}


def escapes(outside):
    up = "../../outside"
    file, generator = f"{up}/map.yaml", {"apiVersion": "builtin", "kind": "PatchTransformer"}
    yield {"app/a.yaml": Link(file)}, {}
    yield {"app/a.yaml": Link(f"{outside}/map.yaml")}, {}
    yield {"app/a": Link(up)}, {}
    yield {"app/a.yaml": Link("../up/../outside/map.yaml"), "up": Link(".")}, {}
    yield {}, {"path": "../outside"}
    for key in ("resources", "bases", "components", "transformers", "generators"):
        yield kustomization(**{key: [up]}), {}
    for key in ("Resources", "crds", "configurations", "patchesStrategicMerge"):
        yield kustomization(**{key: [file]}), {}
    for key in ("patches", "patchesJson6902", "replacements"):
        yield kustomization(**{key: [{"path": file}]}), {}
    yield kustomization(resources=[str(outside)]), {}
    yield kustomization(resources=[outside.as_uri()]), {"kustomize": {"remoteBases": True}}
    yield kustomization(resources=["base"]) | {"app/base": Link(up)}, {}
    yield kustomization(openapi={"path": file}), {}
    yield kustomization(configMapGenerator=[{"name": "a", "files": [f"key={file}"]}]), {}
    yield kustomization(secretGenerator=[{"name": "a", "envs": [file]}]), {}
    yield kustomization(transformers=[encoded(generator | {"path": file}).decode()]), {}
    charts = kustomization(helmGlobals={"chartHome": up}, helmCharts=[{"name": "a"}])
    yield charts, {"kustomize": {"helmCharts": True}}
    yield chart("app") | {"app/templates/a.yaml": Link(f"../{file}")}, {}
    yield chart("app", dependencies=[{"name": "a", "version": "1.0.0", "repository": f"file://{up}"}]), {}
    yield chart("app"), {"helm": {"valuesFiles": [file]}}
    yield {"app/a": ""}, {"renderer": {"command": ["true"], "trusted": True, "inputs": ["../outside"]}}


async def test_nothing_outside_the_repository_is_read(project, tmp_path):
    project.write(
        {"../outside/map.yaml": config_map(), "../outside/kustomization.yaml": "resources: [map.yaml]"}
    )
    for files, settings in escapes(tmp_path / "outside"):
        assert "leaves the repository" in await project.error(files, **{"path": "app"} | settings), files
        project.write(dict.fromkeys(files))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"app/a.yaml": Link("b.yaml"), "app/b.yaml": Link("a.yaml")}, "this link leads round in a circle"),
        ({"app/a.yaml": Link("gone.yaml")}, "app/a.yaml: this link leads nowhere"),
        ({"app/up": Link("..")}, "app/up: this link leads to a folder that holds it"),
        (chart("app") | {"app/templates/up": Link("..")}, "this link leads to a folder that holds it"),
        (
            kustomization(resources=["../b"]) | {"b/kustomization.yaml": "resources: [../app]"},
            "includes itself",
        ),
        (chart("app", dependencies=[{"name": "app", "repository": "file://."}]), "chart depends on itself"),
        (
            {"app/a": Link("../0"), "600/a": ""} | {f"{n}/a": Link(f"../{n + 1}") for n in range(600)},
            "links lead more than 100 folders deep",
        ),
    ],
)
async def test_a_circle_or_a_dead_end_is_refused(project, files, message):
    assert message in await project.error(files, path="app")
