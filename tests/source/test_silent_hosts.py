import asyncio
import os
import random
import threading

import pytest

from gitsync.render.renderer import Renderer
from gitsync.source.sources import Sources
from tests.render.helpers import config_map, encoded
from tests.source.git_http import GitServer
from tests.source.helpers import add_submodule, app, git_processes, needs_proc, text
from tests.support.silent import SilentHost
from tests.support.waiting import async_eventually, pending

PER_HOST = 32


async def soon(call):
    """Gives up before Git does on a silent host."""
    async with asyncio.timeout(20):
        return await call


@pytest.fixture
def silent():
    with SilentHost() as host:
        yield host


@pytest.fixture
def server(repo, monkeypatch):
    """Serves `repo` as `remote`. After `hang`, requests get no answer and are counted in `held`."""
    monkeypatch.setenv("GIT_TOKEN", "token-for-tests")
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    ended = threading.Event()
    with GitServer(repo.path.parent, "token-for-tests") as server:
        auth = {"token": {"env": "GIT_TOKEN"}, "caFile": str(server.ca_file)}
        server.remote = app(f"{server.url}/{repo.path.name}", auth=auth)
        server.held, server.handle_error = [], lambda *_: None
        server.hang = lambda: setattr(server, "on_request", lambda: (server.held.append(1), ended.wait(60)))
        yield server
        ended.set()


@needs_proc
async def test_a_hundred_silent_repositories_delay_no_other_source(sources, silent, server, repo, cache):
    repo.commit({"a.yaml": "one"})
    async with pending(sources.fetch(app(f"{silent.url}/{number}.git")) for number in range(100)):
        await async_eventually(lambda: silent.waiting() >= PER_HOST)
        for other in (server.remote, app(repo), app(repo.path)):
            assert text(await soon(sources.fetch(other))) == "one"
        assert silent.waiting() == PER_HOST
    await async_eventually(lambda: not silent.waiting() and not git_processes(cache), timeout=10)


async def test_silent_submodules_do_not_use_the_slots_of_their_parents_host(sources, silent, repo):
    add_submodule(repo, "lib", f"{silent.url}/lib.git", repo.commit({"a.yaml": "one"}))
    refs = [f"branch-{number}" for number in range(PER_HOST + 2)]
    for ref in refs:
        repo.git("branch", ref)
    async with pending(sources.fetch(app(repo, ref=ref, submodules=True)) for ref in refs):
        await async_eventually(silent.waiting)
        for _ in range(2):  # The second starts when all the others have had their turn at the parent.
            assert text(await soon(sources.fetch(app(repo)))) == "one"


async def test_cached_commits_are_read_while_their_repository_hangs(sources, server, repo):
    old = repo.commit({"a.yaml": "one"})
    repo.commit({"a.yaml": "two"})
    known = await sources.fetch(server.remote)
    server.hang()
    refs = [server.remote.model_copy(update={"ref": f"branch-{number}"}) for number in range(PER_HOST + 2)]
    async with pending(map(sources.fetch, [server.remote, *refs])):
        await async_eventually(lambda: server.held)
        assert text(await soon(sources.at(server.remote, old))) == "one"
        assert await soon(asyncio.to_thread(text, known)) == "two"


async def test_the_cache_serves_while_a_fetch_into_an_empty_one_hangs(sources, server, repo, cache):
    old = repo.commit({"a.yaml": "one"})
    repo.commit({"a.yaml": "two"})
    known = await sources.fetch(server.remote)
    server.refuse = lambda body: body and (200, "something unheard of")
    server.on_request = lambda: any(cache.glob("git/*/old")) and server.hang()
    async with pending([sources.fetch(server.remote)]):
        await async_eventually(lambda: server.held)
        assert text(await soon(sources.at(server.remote, old))) == "one"
        assert await soon(asyncio.to_thread(text, known)) == "two"


def with_a_large_file(repo):
    large = config_map("large", noise=random.Random(1).randbytes(300_000).hex())
    repo.commit({"large/a.yaml": encoded(large), "small/a.yaml": encoded(config_map("small"))})


@needs_proc
async def test_renders_that_wait_for_a_large_file_delay_no_other_render(sources, server, repo, cache):
    with_a_large_file(repo)
    renderer, tree = Renderer(), (await sources.fetch(server.remote)).tree

    def render(name, path):
        return renderer.render(server.remote.model_copy(update={"name": name, "path": path}), tree)

    server.hang()
    default_threads = min(32, os.cpu_count() + 4)
    async with pending(render(f"app-{number}", "large") for number in range(default_threads + 2)):
        await async_eventually(lambda: server.held)
        assert len((await soon(render("other", "small"))).manifests) == 1
    await async_eventually(lambda: not git_processes(cache), timeout=10)
    server.on_request = lambda: None
    assert len((await soon(render("app-0", "large"))).manifests) == 1


async def test_a_step_that_starts_again_for_a_large_file_counts_its_files_once(server, repo, monkeypatch):
    with_a_large_file(repo)
    repo.commit({"kustomization.yaml": "resources: [large/a.yaml, small/a.yaml]"})
    monkeypatch.setattr("gitsync.render.checkout.MAX_FILES", 2)
    sources = Sources()
    render = await Renderer().render(server.remote, (await sources.fetch(server.remote)).tree)
    await sources.close()
    assert len(render.manifests) == 2
