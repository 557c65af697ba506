import asyncio

import pytest

from gitsync.config.app import App
from gitsync.model.events import Rendered
from gitsync.render import checkout, workspace
from gitsync.render.renderer import Renderer
from gitsync.source.sources import Sources
from tests.render.helpers import Link, chart, config_map
from tests.support.waiting import async_eventually


def watch(monkeypatch, module, name, note):
    calls, real = [], getattr(module, name)

    def watched(*args, **options):
        calls.append(note(*args, **options))
        return real(*args, **options)

    monkeypatch.setattr(module, name, watched)
    return calls


@pytest.fixture
def parsed(monkeypatch):
    return watch(monkeypatch, checkout, "load_documents", lambda data, path: path)


@pytest.fixture
def programs(monkeypatch):
    return watch(monkeypatch, workspace, "run_program", lambda argv, cwd, **_: cwd.name)


async def test_a_commit_renders_only_the_apps_that_read_what_it_changed(repo):
    events = []
    renderer, sources = Renderer(events.append), Sources(events.append)
    apps = [App(name=name, repo=repo.url, path=name) for name in ("dev", "prod", "plain")]
    apps.append(App(name="web", repo=repo.url, path="web", helm={"valuesFiles": ["../values.yaml"]}))

    async def rendered_by(files):
        repo.commit(files)
        events.clear()
        tree = (await sources.fetch(apps[0])).tree
        await asyncio.gather(*(renderer.render(app, tree) for app in apps))
        return sorted(event.app for event in events if isinstance(event, Rendered))

    files = {f"{name}/kustomization.yaml": {"resources": ["../base"]} for name in ("dev", "prod")}
    files |= {"base/kustomization.yaml": {"resources": ["a.yaml"]}, "base/a.yaml": config_map()}
    files |= {"plain/a.yaml": config_map(), "values.yaml": {"colour": "blue"}, **chart("web")}
    try:
        assert await rendered_by(files) == ["dev", "plain", "prod", "web"]
        assert await rendered_by({"README.md": "a", "base/README.md": "a", "dev/unused.yaml": "a"}) == []
        assert await rendered_by({"base/a.yaml": config_map(a="b")}) == ["dev", "prod"]
        assert await rendered_by({"dev/kustomization.yaml": {"resources": []}}) == ["dev"]
        assert await rendered_by({"values.yaml": {"colour": "green"}}) == ["web"]
        assert await rendered_by({"plain/new/b.yaml": config_map("b")}) == ["plain"]
        assert await rendered_by({"plain/new": None}) == []  # The render before the last is kept.
    finally:
        await sources.close()


async def test_one_changed_file_of_a_thousand_is_the_only_one_parsed(project, parsed):
    first = await project.render({f"{number:03}.yaml": config_map(f"map-{number}") for number in range(1000)})
    assert len(parsed) == 1000
    parsed.clear()
    second = await project.render({"500.yaml": config_map("changed")})
    assert [n for n in range(1000) if first.manifests[n] is not second.manifests[n]] == [500]
    await project.error({"007.yaml": "kind: Pod"})
    await project.render({"007.yaml": config_map("fixed")})
    await project.render(name="twin")
    assert parsed == ["500.yaml", "007.yaml", "007.yaml"]


async def test_only_the_changed_subfolder_is_built_again_and_a_failure_only_once(project, programs):
    files = {f"{name}/kustomization.yaml": {"configMapGenerator": [{"name": name}]} for name in "ab"}
    await project.render(files)
    await project.render({"b/kustomization.yaml": "resources: []", "c.yaml": config_map()})
    assert await project.error({"b/kustomization.yaml": "wrong: key"}) == await project.error()
    assert sorted(programs) == ["a", "b", "b", "b"]


async def test_whatever_a_render_looked_at_counts(project):
    files = {"one/a.yaml": config_map("one"), "two/a.yaml": config_map("two"), "app/x": Link("../one")}
    assert await project.names(files, path="app") == ["one"]
    assert await project.names({"one/b.yaml": config_map("more")}, path="app") == ["one", "more"]
    assert await project.names({"app/x": Link("../two")}, path="app") == ["two"]
    assert "does not exist" in await project.error(
        {"app/kustomization.yaml": "resources: [../b]"}, path="app"
    )
    assert await project.names({"b/kustomization.yaml": "resources: []"}, path="app") == []
    assert await project.names({"app/kustomization.yaml": None}, path="app") == ["two"]


async def test_only_settings_that_bear_on_rendering_count(project):
    first = await project.render(chart("web", "v: is {{ .Values.v }}"), helm={"values": {"v": 1}})
    assert await project.render(helm={"values": {"v": 1}}, interval=5) is first
    assert await project.data(helm={"values": {"v": True}}) == {"v": "is true"}


async def test_forgetting_an_app_lets_go_of_its_files(project, parsed):
    await project.render({"a.yaml": config_map()})
    project.renderer.forget("shop")
    # The thread that parsed the file may hold it a moment after it gave its result.
    await async_eventually(lambda: not project.renderer._parsed_files)
    await project.render()
    assert parsed == ["a.yaml", "a.yaml"]
