"""Pastes each walk's commands into a shell, and compares what they print with what the page shows.

A command must exit 0, unless its line ends in `# exits N`. A block of text that follows a block of commands
is their output, in which `...` stands for anything. Commits, ages and folders may differ.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.docs import manual
from tests.support.waiting import eventually

FAILED = "A command of the walk failed:"
_VARYING = re.compile(r"\b(?:[0-9a-f]{7}|(?:\d+(?:\.\d)?[hms])+)\b")


class Shell:
    def __init__(self, folder):
        self._folder, self._count = folder, 0
        self._process = subprocess.Popen(
            ["bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder)},
            start_new_session=True,
        )
        self.run(f"""trap 'echo "{FAILED} $BASH_COMMAND"' ERR""")

    def run(self, commands):
        self._count += 1
        output = self._folder / f"output-{self._count}"
        commands = re.sub(r"(?m)^(.*?) +# exits (\d)$", r"code=0; \1 || code=$?; test $code = \2", commands)
        print(f"{{\n{commands}\n}} </dev/null >'{output}' 2>&1; echo", file=self._process.stdin, flush=True)
        assert self._process.stdout.readline(), f"the shell has ended:\n{commands}"
        return output.read_text()

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.communicate()


@pytest.fixture
def shell(tmp_path):
    opened = Shell(tmp_path)
    yield opened
    opened.close()


def shows(printed, shown):
    def steady(text):
        return " ".join(_VARYING.sub("N", text).split())

    parts = (re.escape(part.strip()) for part in steady(shown).split("..."))
    return FAILED not in printed and bool(re.search(".*".join(parts), steady(printed)))


def follow(shell, commands, shown):
    printed = [shell.run(commands)]
    # As a reader does, look again if the daemon has not got there yet.
    if not shows(printed[0], shown) and re.fullmatch(r"(gitsync (status|history)\b.*\n)+", commands):
        with suppress(AssertionError):
            eventually(lambda: printed.append(shell.run(commands)) or shows(printed[-1], shown))
    assert shows(printed[-1], shown), f"{commands}\nprinted:\n{printed[-1]}\nThe page shows:\n{shown}"


@pytest.mark.parametrize("page", manual.WALKS, ids=lambda page: page.name)
def test_the_walk_works_as_written(page, shell):
    steps = manual.steps(page)
    assert any(shown for _, shown in steps)
    for commands, shown in steps:
        follow(shell, commands, shown)
    assert shell.run("jobs -r") == "", "the walk must stop what it has started"


def test_a_walk_fails_on_a_wrong_exit_code_or_output(shell):
    follow(shell, "echo shop is at 4f1c2ab after 1.2s; false  # exits 1", "shop ... 0a1b2c3 after 1m5s")
    for commands, shown in (("false\ntrue", ""), ("true  # exits 1", ""), ("echo Degraded", "Healthy")):
        with pytest.raises(AssertionError):
            follow(shell, commands, shown)
