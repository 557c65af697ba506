import asyncio
import os
import random
import shutil
import socket
import sys

import pytest

from gitsync.source import compaction
from gitsync.source.sources import Sources
from tests.source.helpers import add_commits, app, disk_use, git_processes, needs_proc, refusal, text
from tests.support.waiting import async_eventually


def overwrite(pattern, change):
    def damage(cache):
        files = list(cache.glob(f"git/*/repository/{pattern}"))
        assert files
        for file in files:
            file.chmod(0o600)
            file.write_bytes(change(file.read_bytes()))

    return damage


def leave_locks(cache):
    (repository,) = cache.glob("git/*/repository")
    for file in (repository / "shallow", repository / "config", *repository.glob("refs/tips/*")):
        file.with_suffix(".lock").touch()


DAMAGE = {
    "deleted": shutil.rmtree,
    "locks": leave_locks,
    "short pack": overwrite("objects/pack/*.pack", lambda data: data[:40]),
    "zeroed pack": overwrite(
        "objects/pack/*.pack", lambda data: data[:12] + bytes(len(data) - 32) + data[-20:]
    ),
    "empty index": overwrite("objects/pack/*.idx", lambda _: b""),
    "garbled ref": overwrite("refs/tips/*", lambda _: b"\xff"),
    "dangling ref": overwrite("refs/tips/*", lambda _: b"1" * 40),
    "garbled config": overwrite("config", lambda _: b"[[["),
    "empty HEAD": overwrite("HEAD", lambda _: b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("first_use", ["read", "fetch", "restart"])
async def test_a_damaged_cache_mends_itself(sources, repo, cache, damage, first_use):
    repo.commit({"a.yaml": "one", "dir/b.yaml": "same"})
    old = await sources.fetch(app(repo))
    DAMAGE[damage](cache)
    if first_use == "read":
        assert text(old) == "one"
    if first_use == "restart":
        restarted = Sources()
        assert text(await restarted.fetch(app(repo))) == "one"
        await restarted.close()
    repo.commit({"a.yaml": "two"})
    new = await sources.fetch(app(repo))
    assert (text(new), text(new, "dir/b.yaml"), text(old)) == ("two", "same", "one")


async def test_the_cache_outlives_a_restart_and_an_outage(sources, repo):
    revision = repo.commit({"a.yaml": "one"})
    await sources.fetch(app(repo))
    shutil.rmtree(repo.path)
    restarted = Sources()
    await refusal(restarted.fetch(app(repo)))
    assert text(await restarted.at(app(repo), revision)) == "one"
    await restarted.close()


async def test_a_large_file_is_fetched_only_when_read(sources, repo, cache):
    large = random.Random(1).randbytes(2**20).hex()
    repo.commit({"a.yaml": "one", "large": large})
    snapshot = await sources.fetch(app(repo))
    assert text(snapshot) == "one"
    assert disk_use(cache) < 2**16
    assert text(snapshot, "large") == large


async def test_a_large_file_may_shrink(sources, repo):
    large = random.Random(1).randbytes(300_000).hex()
    repo.commit({"a.yaml": large})
    await sources.fetch(app(repo))
    repo.commit({"a.yaml": large[:400_000]})
    assert text(await sources.fetch(app(repo))) == large[:400_000]


async def test_disk_use_levels_off_and_recent_commits_stay(repo, cache, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_PACKS", 0)
    monkeypatch.setattr(compaction, "HISTORY", 10)
    monkeypatch.setattr("gitsync.source.sources.COMPACTION_GRACE", 60)
    noise, sizes = random.Random(1), []
    repo.commit({"large": noise.randbytes(2**20)})
    for _ in range(6):
        revision = add_commits(repo, [noise.randbytes(5000) for _ in range(20)])
        sources = Sources()
        snapshot = await sources.fetch(app(repo))
        await sources.close()
        sizes.append(disk_use(cache))
    assert max(sizes) < 1.2 * sizes[0]
    assert len(list(cache.rglob("*.pack"))) == 1
    shutil.rmtree(repo.path)
    sources = Sources()
    assert (await sources.at(app(repo), snapshot.parents[revision][0])).tree.read(["a.yaml"], 5000)
    await sources.close()


FETCH_IN_A_LOOP = """
import asyncio, sys
from gitsync.config.app import App
from gitsync.source.sources import Sources
async def main():
    sources = Sources()
    print(flush=True)
    while (await sources.fetch(App(name="a", repo=sys.argv[1]))).tree.read(["a.yaml"], 99) != [b"last"]:
        pass
    await sources.close()
asyncio.run(asyncio.wait_for(main(), 60))
"""


async def test_processes_share_one_cache(sources, repo, cache, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_PACKS", 2)
    repo.commit({"a.yaml": "first"})
    command = [sys.executable, "-c", FETCH_IN_A_LOOP, repo.url]
    other = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    await other.stdout.readline()
    for content in [*"abcdef", "last"]:
        repo.commit({"a.yaml": content})
        assert text(await sources.fetch(app(repo))) == content
    assert await other.wait() == 0
    assert len(list(cache.glob("git/*"))) == 1


@needs_proc
async def test_nothing_is_left_open_between_polls(sources, repo, cache):
    def open_files():
        return len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    counts = []
    for number in range(5):
        repo.commit({"a.yaml": str(number)})
        text(await sources.fetch(app(repo)))
        await async_eventually(lambda: not git_processes(cache))
        counts.append(open_files())
    # A process's pipes are closed a moment after it has ended.
    await async_eventually(lambda: open_files() <= counts[0])


@pytest.fixture
def stalled():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield f"http://127.0.0.1:{silent.getsockname()[1]}/deploy.git"


@needs_proc
@pytest.mark.parametrize("ending", ["cancel", "close", "timeout"])
async def test_a_stalled_remote_holds_up_nothing(stalled, repo, cache, ending):
    repo.commit({"a.yaml": "one"})
    sources = Sources(timeout=2 if ending == "timeout" else 600)
    fetching = asyncio.create_task(sources.fetch(app(stalled)))
    if ending == "timeout":
        assert "no result within 2s" in await refusal(fetching)
    else:
        await async_eventually(lambda: any("remote-http" in line for line in git_processes(cache)))
        assert text(await sources.fetch(app(repo))) == "one"
        await sources.close() if ending == "close" else fetching.cancel()
        with pytest.raises(asyncio.CancelledError):
            await fetching
    await async_eventually(lambda: not git_processes(cache), timeout=10)
    await sources.close()
