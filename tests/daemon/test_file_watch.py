import asyncio
import shutil
import threading
from contextlib import aclosing, asynccontextmanager

import pytest
from watchdog.observers.api import BaseObserver

from gitsync.daemon import file_watch
from gitsync.daemon.file_watch import changes_in
from gitsync.model.errors import UsageError
from tests.support.waiting import async_eventually


@asynccontextmanager
async def seen_at_each_yield(directory, look, recursive=True):
    seen = []

    async def follow():
        async with aclosing(changes_in(directory, recursive=recursive)) as changes:
            async for _ in changes:
                seen.append(look())

    task = asyncio.create_task(follow())
    await asyncio.sleep(0)
    try:
        yield seen
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert not any(isinstance(thread, BaseObserver) for thread in threading.enumerate())


def publish_like_the_kubelet(volume, text):
    (volume / f"..{text}").mkdir()
    (volume / f"..{text}/gitsync.yaml").write_text(text)
    (volume / "..data_tmp").symlink_to(f"..{text}")
    (volume / "..data_tmp").rename(volume / "..data")


async def test_config_map_swaps_and_an_editors_rename_count(tmp_path):
    file = tmp_path / "gitsync.yaml"
    publish_like_the_kubelet(tmp_path, "one")
    file.symlink_to("..data/gitsync.yaml")
    for text in ("two", "three"):
        (tmp_path / f"..ready-{text}").mkdir()
        (tmp_path / f"..ready-{text}/gitsync.yaml").write_text(text)
        (tmp_path / f"..tmp-{text}").symlink_to(f"..ready-{text}")
    (tmp_path / "gitsync.yaml~").write_text("four")
    async with seen_at_each_yield(tmp_path, file.read_text, recursive=False) as seen:
        for text in ("two", "three"):
            (tmp_path / f"..tmp-{text}").rename(tmp_path / "..data")
            await async_eventually(lambda text=text: text in seen)
        publish_like_the_kubelet(tmp_path, "whole")
        await async_eventually(lambda: "whole" in seen)
        (tmp_path / "gitsync.yaml~").rename(file)
        await async_eventually(lambda: "four" in seen)


async def test_reads_git_and_swap_files_do_not_count_and_a_burst_is_one_change(tmp_path, monkeypatch):
    root = tmp_path / ".git/app"  # Only what lies below the directory is judged.
    for folder in (".git", "base"):
        (root / folder).mkdir(parents=True)
    (root / "base/web.yaml").write_text("one")
    heard, dispatch = [], file_watch._Handler.dispatch
    monkeypatch.setattr(
        file_watch._Handler, "dispatch", lambda *it: (dispatch(*it), heard.append(it[1].src_path))
    )
    monkeypatch.setattr(file_watch, "QUIET_SECONDS", 0.5)
    bursts, end_of_burst = [], file_watch._end_of_burst
    monkeypatch.setattr(file_watch, "_end_of_burst", lambda it: bursts.append(it) or end_of_burst(it))
    async with seen_at_each_yield(root, lambda: len(list(root.glob("base/[!.]*.yaml")))) as seen:
        (root / "base/web.yaml").read_text()
        for name in (".git/index.lock", "base/.web.yaml.swp", "base/.#web.yaml", ".git/last"):
            (root / name).write_text("x")
        await async_eventually(lambda: str(root / ".git/last") in heard)
        await asyncio.sleep(0)
        assert bursts == []
        for number in range(50):
            (root / f"base/{number}.yaml").write_text("x")
        await async_eventually(lambda: seen)
        assert seen == [51]


async def test_a_change_made_while_the_caller_is_busy_is_not_lost(tmp_path):
    async with asyncio.timeout(20), aclosing(changes_in(tmp_path, recursive=True)) as changes:
        asyncio.get_running_loop().call_soon((tmp_path / "one").touch)
        await anext(changes)
        await asyncio.to_thread((tmp_path / "one").unlink)
        await anext(changes)


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(path.with_name("old"))])
async def test_a_replaced_directory_is_still_followed(tmp_path, remove):
    root = tmp_path / "out"
    root.mkdir()
    async with seen_at_each_yield(root, lambda: sorted(path.name for path in root.iterdir())) as seen:
        remove(root)
        root.mkdir()
        (root / "a").touch()
        await async_eventually(lambda: ["a"] in seen)
        (root / "b").touch()
        await async_eventually(lambda: ["a", "b"] in seen)


async def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"cannot watch .*/gone for changes: no such file"):
        await anext(changes_in(tmp_path / "gone", recursive=False))
