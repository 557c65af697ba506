"""The process that owns a sandbox: it runs the control plane and plays the node.

It takes one command a line on standard input and answers `ok ...` or `error ...`. The input ends when
the owner does, however that dies, and then the keeper removes everything.
"""

import asyncio
import ctypes
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from gitsync.model.errors import ToolError
from gitsync.sandbox.client import FAILURES, Client
from gitsync.sandbox.commands import ADMIN, NODE, Commands
from gitsync.sandbox.folder import Folder
from gitsync.sandbox.node import Node
from gitsync.tools.install import ensure_program

START_TIMEOUT = 120
_PR_SET_PDEATHSIG = 1


class ControlPlane:
    def __init__(self, folder: Folder, commands: Commands, client: Client) -> None:
        self._folder = folder
        self._commands = commands
        self._client = client
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    async def start(self) -> None:
        self._spawn("etcd", self._commands.etcd())
        await self._start_api_server()
        self._spawn("kube-controller-manager", self._commands.controller_manager())
        await self._wait_for("/api/v1/namespaces/default/serviceaccounts/default")

    async def restart_api_server(self) -> None:
        self._kill("kube-apiserver")
        await self._start_api_server()

    async def back_up_etcd(self) -> None:
        await self._etcdctl(self._commands.save_snapshot())

    async def restore_etcd(self) -> None:
        self.stop()
        shutil.rmtree(self._folder.etcd_data)
        await self._etcdctl(self._commands.restore_snapshot())
        await self.start()

    def stop(self) -> None:
        for name in list(self._processes):
            self._kill(name)

    async def _start_api_server(self) -> None:
        self._spawn("kube-apiserver", self._commands.api_server())
        await self._wait_for("/readyz")

    async def _etcdctl(self, arguments: list[str]) -> None:
        process = await asyncio.create_subprocess_exec(
            ensure_program("etcdctl"),
            *arguments,
            env=self._commands.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        _, errors = await process.communicate()
        if process.returncode:
            last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(f"The sandbox's etcdctl failed ({last_line[-300:]}). Start the sandbox again.")

    def _spawn(self, name: str, flags: list[str]) -> None:
        prctl = ctypes.CDLL(None).prctl
        with self._log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [ensure_program(name), *flags],
                env=self._commands.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # in case the keeper is killed
            )

    def _kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def _log(self, name: str) -> Path:
        return self._folder.path / f"{name}.log"

    def _check_running(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                last_line = self._log(name).read_text(errors="replace").strip().rpartition("\n")[2]
                raise ToolError(
                    f"The sandbox's {name} exited with code {process.returncode} ({last_line[-300:]}). "
                    "Check free memory and disk space, then start it again."
                )

    async def _wait_for(self, path: str) -> None:
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(FAILURES),
                stop=stop_after_delay(START_TIMEOUT),
                wait=wait_fixed(0.1),
                reraise=True,
            ):
                with attempt:
                    self._check_running()
                    await self._client.get(path)
        except FAILURES as error:
            raise ToolError(
                f"The sandbox did not serve {path} within {START_TIMEOUT}s. "
                "Check free memory and CPU, then start it again."
            ) from error


def _reply(line: str) -> None:
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as owner:
        owner.write(f"{line}\n".encode())


async def _serve(folder: Folder, audit: bool, requested: asyncio.Queue[bytes]) -> None:
    commands = Commands(folder, audit=audit)
    async with Client(commands.server, commands.tokens[NODE], folder.ca_file) as client:
        control_plane = ControlPlane(folder, commands, client)
        actions = {
            b"restart": control_plane.restart_api_server,
            b"back-up": control_plane.back_up_etcd,
            b"restore": control_plane.restore_etcd,
        }
        try:
            await control_plane.start()
            node = Node(client)
            await node.register()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(node.run())
                _reply(f"ok {commands.server} {commands.tokens[ADMIN]}")
                while command := await requested.get():
                    await actions[command.strip()]()
                    _reply("ok")
        except* ToolError as errors:
            _reply(f"error {errors.exceptions[0]}")
        finally:
            control_plane.stop()


async def _keep(folder: Folder, audit: bool) -> None:
    loop = asyncio.get_running_loop()
    requested: asyncio.Queue[bytes] = asyncio.Queue()
    serving = asyncio.create_task(_serve(folder, audit, requested))

    def read_command() -> None:
        if command := sys.stdin.buffer.readline():
            requested.put_nowait(command)
        else:
            loop.remove_reader(sys.stdin)
            serving.cancel()

    loop.add_reader(sys.stdin, read_command)
    loop.add_signal_handler(signal.SIGTERM, serving.cancel)
    with suppress(asyncio.CancelledError):
        await serving


if __name__ == "__main__":
    try:
        asyncio.run(_keep(Folder(Path(sys.argv[1])), "--audit" in sys.argv[2:]))
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
