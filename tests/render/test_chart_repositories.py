import asyncio
import base64
import json
import ssl

import pytest
from pydantic import ValidationError

from gitsync.config.rendering import Helm
from tests.render.helpers import FileServer, chart, run
from tests.support.registry import StandInRegistry


def pinned(server, version="1.0.0", **settings):
    return {"repo": server.url, "chart": "cache", "version": version, **settings}


async def test_a_pinned_chart_is_downloaded_once(project, server, each_helm):
    assert await project.data(helm=pinned(server)) == {"said": "red 1.0.0"}
    project.renderer.forget("shop")
    helm = pinned(server, valuesFiles=["blue.yaml"])
    assert await project.data({"blue.yaml": {"colour": "blue"}}, helm=helm) == {"said": "blue 1.0.0"}
    assert [path for path, _ in server.requests] == ["/index.yaml", "/cache-1.0.0.tgz"]


async def test_many_apps_share_one_index_and_one_download_of_each_chart(project, server):
    helms = [pinned(server, version) for version in ("1.0.0", "1.1.0") * 3]
    await asyncio.gather(*(project.render(name=f"app-{n}", helm=helm) for n, helm in enumerate(helms)))
    paths = sorted(path for path, _ in server.requests)
    assert paths == ["/cache-1.0.0.tgz", "/cache-1.1.0.tgz", "/index.yaml"]


@pytest.mark.parametrize("index", ["<html>Log in</html>", "", "entries: {cache: [", "apiVersion: v1"])
async def test_what_is_no_index_is_refused(project, server, index):
    (server.folder / "index.yaml").write_text(index)
    assert "is not the index of a chart repository" in await project.error(helm=pinned(server))


async def test_an_index_may_lead_to_a_registry_where_layers_go_by_type(project, server):
    layers = [("application/vnd.cncf.helm.chart.provenance.v1.prov", b"signed")]
    layers += [
        (
            "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
            (server.folder / "cache-1.0.0.tgz").read_bytes(),
        )
    ]
    with StandInRegistry() as registry:
        registry.push("1.0.0_7", *layers)
        registry.push("1.1.0", ("application/vnd.oci.image.layer.v1.tar+gzip", b"image"))
        entries = [
            {"version": f"v{each}", "urls": [f"{registry.address}:{each}"]} for each in ("1.0.0+7", "1.1.0")
        ]
        (server.folder / "index.yaml").write_text(json.dumps({"entries": {"cache": entries}}))
        assert await project.data(helm=pinned(server)) == {"said": "red 1.0.0"}
        assert "holds application/vnd.oci.image.layer" in await project.error(helm=pinned(server, "1.1.0"))


async def test_a_failed_or_damaged_download_is_tried_again(project, server, tmp_path):
    served = server.folder / "cache-1.0.0.tgz"
    archive = served.read_bytes()
    served.unlink()
    assert f"cannot pull cache 1.0.0 from {server.url}" in await project.error(helm=pinned(server))
    served.write_text("<html>Please log in to the proxy</html>")
    assert "does not have the digest that the index gives" in await project.error(helm=pinned(server))
    index = server.folder / "index.yaml"
    index.write_text(index.read_text().replace("digest:", "other:"))
    assert "is not a chart's archive" in await project.error(helm=pinned(server))
    served.write_bytes(archive)
    assert await project.names(helm=pinned(server)) == ["cache"]
    [cached] = (tmp_path / "cache/charts").iterdir()
    cached.write_bytes(archive[:100])
    assert await project.names(helm=pinned(server), name="other") == ["cache"]


async def test_a_private_certificate_authority_must_be_named(project, published, tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out ca.pem"
    run(*request.split(), *names.split(), cwd=tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "tls.key")
    with FileServer(published, tls) as server:
        assert "certificate is not trusted" in await project.error(helm=pinned(server))
        assert await project.names(helm=pinned(server, caFile=str(tmp_path / "ca.pem"))) == ["cache"]


async def test_a_kustomizations_chart_needs_an_exact_version(project, server):
    files = {"kustomization.yaml": {"helmCharts": [{"name": "cache", "repo": server.url, "version": "1.x"}]}}
    assert "and an exact version" in await project.error(files, kustomize={"helmCharts": True})
    assert server.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"repo": "stable"},
        {"chart": "a", "repo": "https://example.com"},
        {"version": "1.0.0", "repo": "oci://example.com/charts/a"},
        {"password": {"env": "A"}, "repo": "https://example.com"},
    ],
)
def test_incomplete_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Helm.model_validate(settings)


async def test_a_dependency_comes_at_its_locked_version(project, server, each_helm):
    wanted = {"name": "cache", "version": "^1.0.0", "repository": server.url + "/"}
    local = {"name": "common", "version": "*", "repository": "file://../common"}
    files = chart("web", dependencies=[wanted, local]) | chart("common")
    files |= {"web/Chart.lock": {"dependencies": [wanted | {"version": "1.0.0"}]}}
    cache, common, _ = await project.bodies(files, path="web", helm={"values": {"cache": {"colour": "blue"}}})
    assert (cache["data"], common["metadata"]["name"]) == ({"said": "blue 1.0.0"}, "common")
    newer = chart("web", dependencies=[wanted | {"version": "^1.1.0"}])
    assert "version of cache is not the one asked for" in await project.error(newer, path="web")
    message = await project.error({"web/Chart.lock": None}, path="web")
    assert message.startswith("web/Chart.yaml:5: the version of the dependency cache is not locked")


async def test_a_committed_dependency_is_not_downloaded(project, server):
    files = chart("web", dependencies=[{"name": "cache", "version": "1.x", "repository": server.url}])
    files["web/charts/cache-1.1.0.tgz"] = (server.folder / "cache-1.1.0.tgz").read_bytes()
    assert (await project.bodies(files))[0]["data"] == {"said": "red 1.1.0"}
    assert server.requests == []


async def test_a_password_goes_only_to_its_repository(project, server, monkeypatch, each_helm):
    monkeypatch.setenv("CHART_PASSWORD", "canary-for-charts")
    login = {"username": "me", "password": {"env": "CHART_PASSWORD"}}
    project.write(
        chart("web", dependencies=[{"name": "cache", "version": "1.0.0", "repository": server.url}])
    )
    await project.render(helm={"repo": server.url, **login})
    await project.render(helm={"repo": f"{server.url}/other", **login})
    basic = "Basic " + base64.b64encode(b"me:canary-for-charts").decode()
    assert [header for _, header in server.requests] == [basic, basic, None, None]


async def test_a_published_chart_keeps_a_file_that_its_helmignore_names(project, tmp_path, each_helm):
    served = tmp_path / "archives"
    served.mkdir()
    project.write(chart("cache") | {"cache/.helmignore": "map.yaml\n"})
    run("tar", "-czf", served / "cache-1.0.0.tgz", "cache", cwd=project.path)
    run("helm", "repo", "index", served)
    assert b"kind: ConfigMap" in run("helm", "template", served / "cache-1.0.0.tgz")
    with FileServer(served) as server:
        assert await project.names(helm=pinned(server)) == ["cache"]
