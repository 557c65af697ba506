"""The addresses as written are those of a server that the test watches, so no call leaves loopback."""

import json

import pytest

from gitsync.config.app import App
from gitsync.config.source import MirrorAuth
from gitsync.model.errors import SourceError
from gitsync.render.renderer import Renderer
from gitsync.source.charts import Charts
from gitsync.source.directory import read_directory
from gitsync.source.mirrors import Mirrors
from gitsync.source.remote import Remote
from gitsync.source.sources import Sources
from gitsync.source.urls import parse
from tests.artifacts.test_faults import BASIC, GOOD
from tests.render.conftest import published, server  # noqa: F401
from tests.render.helpers import FileServer, Project, chart, config_map, run
from tests.source.helpers import add_submodule, app, refusal, text
from tests.support.cli import gitsync
from tests.support.registry import archive
from tests.support.repo import Repo

TOKEN = {"env": "MIRROR_TESTS_TOKEN"}


@pytest.fixture
def origin(tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN["env"], "canary-password")
    with FileServer(tmp_path / "nothing") as running:
        yield running.url
    assert running.requests == []


async def rendered(folder, mirrors, files, **settings):
    Project(folder).write(files)
    shop = App.model_validate({"name": "shop", "repo": str(folder)} | settings)
    render = await Renderer(charts=Charts(mirrors)).render(shop, read_directory(folder).tree)
    return [each.body["metadata"]["name"] for each in render.manifests]


@pytest.mark.parametrize(
    ("url", "called"),
    [
        ("https://a.example/other/x.git", "https://m.example/other/x.git"),
        ("https://a.example/acme/x.git", "https://m.example/ours/x.git"),
        ("https://me:pw@a.example/acme/x.git", "https://m.example/ours/x.git"),
        ("https://a.example/acme", "https://m.example/ours"),
        ("https://a.example/acme/one.git", "file:///srv/one.git"),
        ("https://a.example.org/x.git", None),
        ("https://a.example", "https://m.example"),
        ("oci://r.example/own/web", "oci://own.example/web"),
        ("git@a.example:acme/x.git", "https://m.example/acme/x.git"),
        ("oci://r.example/charts/web", "oci://m.example/cache/charts/web"),
    ],
)
def test_the_longest_prefix_wins(url, called):
    prefixes = {
        "https://a.example": "https://m.example",
        "https://a.example/acme/": "https://m.example/ours/",
        "https://a.example/acme/one": "file:///srv/one",
        "git@a.example:": "https://m.example",
        "oci://r.example": "oci://m.example/cache",
        "oci://r.example/own": "oci://own.example",
    }
    assert Mirrors(prefixes).find(url) == called


def test_an_address_cannot_leave_its_mirror():
    with pytest.raises(SourceError, match="out of its mirror"):
        Mirrors({"https://a.example/": "file:///srv/mirror/"}).find("https://a.example/%2e%2e/private.git")


def test_a_git_token_goes_only_to_the_host_that_it_is_for():
    own = MirrorAuth(url="https://private.example", token={"env": "MIRROR"})
    targets = {
        "a": "https://a.example/cache/",
        "b": "https://public.example/",
        "c": "https://private.example/",
    }
    mirrors = Mirrors({f"https://{name}.example/acme/": to for name, to in targets.items()}, [own])

    def token_for(written, wanted):
        parent = Remote(parse(written), app(written, auth={"token": TOKEN}).auth)
        token = parent.towards(parse(wanted), mirrors).auth.token
        return token and token.env

    a, b, c = (f"https://{name}.example/acme/x.git" for name in "abc")
    assert [token_for(url, url) for url in (a, b, c)] == [TOKEN["env"], None, "MIRROR"]
    assert token_for("https://public.example/parent.git", b) == TOKEN["env"]


async def test_a_repository_and_its_submodules_come_from_mirrors(origin, tmp_path):
    parent, near, far = (Repo(tmp_path / name) for name in ("one/parent", "two/near", "one/far"))
    add_submodule(parent, "near", "../near", near.commit({"a.yaml": "near"}))
    add_submodule(parent, "far", f"{origin}/acme/far", far.commit({"a.yaml": "far"}))
    mirrors = Mirrors({f"{origin}/acme/": f"file://{tmp_path}/one/", f"{origin}/acme/near": near.url})
    snapshot = await Sources(mirrors=mirrors).fetch(app(f"{origin}/acme/parent", submodules=True))
    assert [text(snapshot, f"{name}/a.yaml") for name in ("near", "far")] == ["near", "far"]


async def test_a_registry_mirror_gets_only_its_own_credentials(origin, registry, monkeypatch):
    written, login = origin.replace("http", "oci"), {"username": "robot", "token": TOKEN}
    prefixes, shop = {written: f"oci://{registry.host}"}, f"{written}/acme/shop"
    registry.push("latest", GOOD)
    registry.login = BASIC
    assert "refused access" in await refusal(Sources(mirrors=Mirrors(prefixes)).fetch(app(shop, auth=login)))
    assert {sent for _, sent in registry.requests} == {None}

    monkeypatch.setenv("DOCKER", json.dumps({"auths": {registry.host: {"auth": BASIC.split()[1]}}}))
    docker = {"dockerConfig": {"env": "DOCKER"}}
    assert text(await Sources(mirrors=Mirrors(prefixes)).fetch(app(shop, auth=docker))) == "one"
    own = MirrorAuth(url=f"oci://{registry.host}", **login)
    assert text(await Sources(mirrors=Mirrors(prefixes, [own])).fetch(app(shop))) == "one"


@pytest.mark.parametrize("use", ["app", "dependency", "helmCharts"])
async def test_charts_come_from_mirrors(origin, server, tmp_path, use):  # noqa: F811
    run("helm", "repo", "index", server.folder, f"--url={origin}/releases")
    mirrors = Mirrors({f"{origin}/charts/": server.url, f"{origin}/releases/": server.url})
    pin, repo = {"name": "cache", "version": "1.0.0"}, f"{origin}/charts"
    helm = {"repo": repo, "username": "robot", "password": TOKEN}
    files, settings = {
        "app": ({}, {"helm": helm | {"chart": "cache", "version": "1.0.0"}}),
        "dependency": (chart("web", dependencies=[pin | {"repository": repo}]), {"helm": helm}),
        "helmCharts": (
            {"kustomization.yaml": {"helmCharts": [pin | {"repo": repo}]}},
            {"kustomize": {"helmCharts": True}},
        ),
    }[use]
    assert "cache" in await rendered(tmp_path / "app", mirrors, files, **settings)
    assert server.requests == [("/index.yaml", None), ("/cache-1.0.0.tgz", None)]


@pytest.mark.parametrize("base", ["bases//web", "bases/web"])
async def test_remote_bases_come_from_mirrors(origin, server, tmp_path, base):  # noqa: F811
    bases, inner = Repo(tmp_path / "mirror/deep/bases"), Repo(tmp_path / "mirror/deep/inner")
    inner.commit({"kustomization.yaml": {"resources": ["a.yaml"]}, "a.yaml": config_map("inner")})
    ssh = origin.replace("http://", "ssh://git@")
    bases.commit({"web/kustomization.yaml": {"resources": [f"{ssh}/acme/inner?ref=main"]}})
    (server.folder / "raw.yaml").write_text(json.dumps(config_map("raw")))
    local = f"file://{tmp_path}/mirror/deep/"
    mirrors = Mirrors({f"{origin}/acme/": local, f"{ssh}/acme/": local, f"{origin}/files/": server.url})
    files = {
        "kustomization.yaml": {"resources": [f"{origin}/acme/{base}?ref=main", f"{origin}/files/raw.yaml"]}
    }
    assert await rendered(tmp_path / "app", mirrors, files, kustomize={"remoteBases": True}) == [
        "inner",
        "raw",
    ]


def test_an_app_is_recorded_under_the_address_as_written(origin, project, registry):
    project.commit(config_map())
    project.configure(
        repo=f"{origin}/acme/repo", settings={"mirrors": {f"{origin}/acme/repo": project.repo.url}}
    )
    assert project.sync().outcome == "healthy"
    assert project.record().status.target.repo == f"{origin}/acme/repo"

    registry.push("v1", archive({"a.yaml": config_map("mirrored")}))
    written = origin.replace("http", "oci")
    done = gitsync(
        "render", "--from", f"{written}/acme/shop:v1", "--mirror", f"{written}=oci://{registry.host}"
    )
    assert "name: mirrored" in done.out, done.err
    assert gitsync("render", "--from", ".", "--mirror", "nonsense").code == 2
