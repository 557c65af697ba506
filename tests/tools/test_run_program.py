import asyncio
import sys
from pathlib import Path

import pytest

from gitsync.model.errors import ToolError
from gitsync.tools import run
from gitsync.tools.install import ensure_program
from gitsync.tools.run import Completed, run_program
from tests.support.waiting import async_eventually

SET_BY_THE_SHELL = ("PWD=", "SHLVL=", "_=")
LEAVE_A_CHILD = "sleep 600 & echo $! > child; wait"


def shell(script, **options):
    return run_program(["sh", "-c", script], **{"timeout": 60, "max_output": 2**22, **options})


def child_has_ended(folder):
    try:
        return ") Z " in Path("/proc", (folder / "child").read_text().strip(), "stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


async def test_a_failure_is_a_result():
    assert await shell(r"cat; printf 'bad \377' >&2; exit 3", stdin=b"in") == Completed(
        3, b"in", "bad \ufffd"
    )


async def test_large_input_is_passed_through_or_ignored():
    data = b"x" * 2**22
    assert (await shell("cat", stdin=data)).stdout == data
    assert await shell("true", stdin=data) == Completed(0, b"", "")


async def test_only_the_given_environment_is_seen(monkeypatch):
    monkeypatch.setenv("OUR_TOKEN", "private")
    done = await run_program(["env"], env={"A": "1"}, timeout=60, max_output=10_000)
    seen = {line for line in done.stdout.decode().splitlines() if not line.startswith(SET_BY_THE_SHELL)}
    assert seen == {"A=1", f"PATH={run.MINIMAL_PATH}"}


async def test_a_time_out_ends_the_children_too(tmp_path):
    with pytest.raises(ToolError, match="sh was stopped after 1s"):
        await shell(LEAVE_A_CHILD, cwd=tmp_path, timeout=1)
    await async_eventually(lambda: child_has_ended(tmp_path))


async def test_cancelling_ends_the_children_too(tmp_path):
    task = asyncio.create_task(shell(LEAVE_A_CHILD, cwd=tmp_path))
    await async_eventually(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text())
    assert not child_has_ended(tmp_path)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await async_eventually(lambda: child_has_ended(tmp_path))


async def test_a_background_child_does_not_hold_up_the_result(tmp_path):
    done = await shell("sleep 600 & echo $! > child; echo done", cwd=tmp_path)
    assert done.stdout == b"done\n"
    await async_eventually(lambda: child_has_ended(tmp_path))


async def test_endless_output_is_refused():
    with pytest.raises(ToolError, match="more than 1,000 bytes"):
        await shell("yes", max_output=1000)


async def test_long_error_output_is_cut():
    assert len((await shell("yes | head -c 1000000 >&2")).stderr) == run.MAX_STDERR


async def test_memory_is_limited():
    greedy = f"bytes({run.MAX_MEMORY + 1})"
    with pytest.raises(ToolError, match="ran out of memory"):
        await run_program([sys.executable, "-c", greedy], timeout=60, max_output=1000)


async def test_a_go_program_survives_the_memory_limit():
    done = await run_program([ensure_program("kustomize"), "version"], timeout=60, max_output=1000)
    assert (done.returncode, done.stdout[:3]) == (0, b"v5.")


async def test_only_so_many_run_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(run, "MAX_RUNNING", 1)
    results = await asyncio.gather(
        *(shell("mkdir turn && sleep 0.05 && rmdir turn", cwd=tmp_path) for _ in "abcd")
    )
    assert [result.returncode for result in results] == [0] * 4


async def test_a_program_that_cannot_start_is_named(tmp_path):
    with pytest.raises(ToolError, match="absent: it is missing or not executable"):
        await run_program([tmp_path / "absent"], timeout=1, max_output=1)


async def test_arguments_stay_text_and_a_relative_program_is_found_from_cwd(tmp_path):
    (tmp_path / "say").symlink_to("/bin/echo")
    done = await run_program(["./say", "$(id) * ;"], cwd=tmp_path, timeout=60, max_output=1000)
    assert done.stdout == b"$(id) * ;\n"
