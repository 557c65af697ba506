"""Gitea is both a real OCI registry and a real Git server."""

import json

import httpx
import pytest

from tests.render.helpers import chart, config_map, run
from tests.support.gitea import Gitea


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as running:
        yield running


def post(gitea, path, body):
    headers = {"Authorization": f"token {gitea.token}"}
    httpx.post(gitea.api_url + path, json=body, headers=headers, timeout=60).raise_for_status()


@pytest.fixture(scope="module")
def registry(gitea, published):
    post(gitea, "/orgs", {"username": "charts", "visibility": "private"})
    address = gitea.url.replace("http", "oci") + "/charts"
    login = [f"--username={gitea.owner}", f"--password={gitea.token}"]
    run("helm", "push", published / "cache-1.1.0.tgz", address, "--plain-http", *login)
    return address


async def test_a_private_oci_chart_needs_its_password_even_once_cached(
    project, gitea, registry, each_helm, monkeypatch
):
    helm = {"repo": registry, "chart": "cache", "version": "1.1.0", "plainHttp": True}
    login = {"username": gitea.owner, "password": {"env": "CHART_PASSWORD"}}
    monkeypatch.setenv("CHART_PASSWORD", "canary-wrong-password")
    message = await project.error(helm=helm | login)
    assert "cannot pull cache 1.1.0" in message and "canary" not in message
    monkeypatch.setenv("CHART_PASSWORD", gitea.token)
    assert await project.data(helm=helm | login) == {"said": "red 1.1.0"}
    monkeypatch.delenv("CHART_PASSWORD")
    assert await project.data(helm=helm | login, name="cached") == {"said": "red 1.1.0"}
    assert "cannot pull cache 1.1.0" in await project.error(helm=helm)


async def test_a_docker_config_serves_for_a_dependency(project, gitea, registry, monkeypatch):
    login = {"username": gitea.owner, "password": gitea.token}
    monkeypatch.setenv("DOCKER", json.dumps({"auths": {gitea.url: login}}))
    files = chart("web", dependencies=[{"name": "cache", "version": "1.1.0", "repository": registry}])
    assert await project.names(files, auth={"dockerConfig": {"env": "DOCKER"}}) == ["cache", "web"]


async def test_a_remote_base_is_built_where_allowed(project, gitea, repo):
    post(gitea, "/user/repos", {"name": "bases", "private": False})
    commit = repo.commit({"web/kustomization.yaml": {"resources": ["a.yaml"]}, "web/a.yaml": config_map()})
    gitea.push(repo, "bases")
    for ref, notices in [(commit, 0), ("main", 1)]:
        body = {"resources": [f"{gitea.url}/acme/bases.git//web?ref={ref}"], "namePrefix": "my-"}
        render = await project.render({"kustomization.yaml": body}, kustomize={"remoteBases": True})
        assert [manifest.body for manifest in render.manifests] == [config_map("my-settings")]
        assert len(render.notices) == notices
