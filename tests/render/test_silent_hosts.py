import asyncio

import pytest

from gitsync.source.http import REQUESTS
from gitsync.tools.run import MAX_RUNNING
from tests.render.helpers import config_map
from tests.support.silent import SilentHost
from tests.support.waiting import async_eventually, pending

NEEDS = {
    "chart": lambda url, name: {"helm": {"repo": url, "chart": name, "version": "1.0.0"}},
    "registry": lambda url, name: {
        "helm": {"repo": url.replace("http", "oci"), "chart": name, "version": "1.0.0", "plainHttp": True}
    },
    "base": lambda *_: {"path": "remote", "kustomize": {"remoteBases": True}},
    "two hosts": lambda *_: {"path": "both", "kustomize": {"remoteBases": True}},
    "command": lambda url, _: {
        "path": "local",
        "renderer": {"command": ["git", "ls-remote", f"{url}/a.git"], "trusted": True},
    },
}
# Connections and temporary folders, where no program does the waiting.
WAITING = {"chart": (1, 0), "registry": (REQUESTS.per_host, 0)}


@pytest.mark.parametrize("need", NEEDS)
async def test_apps_on_a_silent_host_delay_no_others(project, server, tmp_path, need):
    (server.folder / "a.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: served}}")
    others = {
        "local": {"path": "local"},
        "served": {"path": "served", "kustomize": {"remoteBases": True}},
        "cache": {"helm": {"repo": server.url, "chart": "cache", "version": "1.0.0"}},
    }
    with SilentHost() as silent:
        resources = {
            "remote": [f"{silent.url}/base.yaml"],
            "served": [f"{server.url}/a.yaml"],
            "both": [f"{server.url}/a.yaml", f"{silent.url}/base.yaml"],
            "local": ["a.yaml"],
        }
        project.write({f"{name}/kustomization.yaml": {"resources": each} for name, each in resources.items()})
        project.write({"local/a.yaml": config_map("local")})
        names = [f"app-{number}" for number in range(5 * MAX_RUNNING)]
        async with pending(project.render(name=name, **NEEDS[need](silent.url, name)) for name in names):
            connections, folders = WAITING.get(need, (MAX_RUNNING, MAX_RUNNING))
            await async_eventually(lambda: silent.waiting() >= connections)
            for name, settings in others.items():
                async with asyncio.timeout(20):
                    assert await project.names(name=name, **settings) == [name]
            assert (silent.waiting(), len(list((tmp_path / "disk").iterdir()))) == (connections, folders)
        await async_eventually(lambda: not silent.waiting(), timeout=10)
