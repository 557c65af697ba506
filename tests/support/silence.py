"""Networks that fail without a word: no reset, no error, just no answer."""

import asyncio
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import yaml


class _Listener:
    """On loopback, in a thread of its own. `accepted` counts connections."""

    def __init__(self, host):
        self._host, self._writers, self.accepted = host, [], 0

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(listening)], daemon=True)
        self._thread.start()
        assert listening.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    async def _run(self, listening):
        self._loop, self._ended = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._accept, self._host, 0, backlog=512)
        self.address = f"{self._host}:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await self._ended.wait()
        server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _accept(self, reader, writer):
        self.accepted += 1
        self._writers.append(writer)
        with suppress(OSError, asyncio.CancelledError):
            await self._serve(reader, writer)


class SilentHost(_Listener):
    """`with SilentHost("127.0.0.2") as host`. It accepts connections at `host.address`, and never answers."""

    async def _serve(self, reader, writer):
        while await reader.read(2**16):
            pass
        writer.close()


class TcpProxy(_Listener):
    """`with TcpProxy(sandbox) as proxy`, then give `proxy.kubeconfig` to the client."""

    def __init__(self, sandbox):
        super().__init__("127.0.0.1")
        self._sandbox, self._silent_up_to = sandbox, 0

    def __enter__(self):
        super().__enter__()
        config = yaml.safe_load(self._sandbox.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://{self.address}"
        self.kubeconfig = self._sandbox.directory / f"proxy-{self.address.partition(':')[2]}.kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))
        return self

    def forget_connections(self):
        """As a load balancer that lost its table: open connections carry nothing more, and new ones work."""
        self._silent_up_to = self.accepted

    async def _serve(self, reader, writer):
        number, server = self.accepted, urlsplit(self._sandbox.server)
        from_server, to_server = await asyncio.open_connection(server.hostname, server.port)
        self._writers.append(to_server)
        await asyncio.gather(self._copy(number, reader, to_server), self._copy(number, from_server, writer))

    async def _copy(self, number, source, sink):
        with suppress(OSError):
            while data := await source.read(2**16):
                if number > self._silent_up_to:
                    sink.write(data)
                    await sink.drain()
        if number > self._silent_up_to:
            sink.close()
