"""A daemon that no longer works must not look alive."""

import signal

import httpx

from tests.daemon.helpers import settings, value
from tests.resilience.helpers import QUICK, green_at, with_startup_code
from tests.support.waiting import eventually

# Spares the command, the election and the tasks that wait for a group, so that the process goes on leading.
END_THE_LOOPS_ON_A_SIGNAL = """
import asyncio, os, re, signal

def files_of(coroutine):
    while hasattr(coroutine, "cr_code"):
        yield coroutine.cr_code.co_filename
        coroutine = coroutine.cr_await

def end_the_loops():
    import gitsync
    package, ended = gitsync.__path__[0], 0
    for task in asyncio.all_tasks():
        files = " ".join(files_of(task.get_coro()))
        is_spared = re.search("/cli/|lease|elect|seat|taskgroups", files.replace(package, ""))
        if package in files and not is_spared:
            ended += task.cancel()
    os.write(1, b"ended some loops" if ended else b"found no loop")

signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(end_the_loops))
"""


def test_a_daemon_whose_loops_have_ended_starts_them_again_or_fails_its_liveness_probe(project, tmp_path):
    def is_alive():
        try:
            return httpx.get(f"{daemon.url}/healthz").is_success
        except httpx.TransportError:
            return False

    project.configure(**QUICK)
    revision = project.commit(settings("1"))
    with project.daemon(with_startup_code(tmp_path, END_THE_LOOPS_ON_A_SIGNAL)) as daemon:
        green_at(project, revision)
        assert is_alive()
        daemon.process.send_signal(signal.SIGUSR1)
        daemon.expect("ended some loops")
        project.commit(settings("2"))
        eventually(lambda: value(project) == "2" or not is_alive(), timeout=90)
