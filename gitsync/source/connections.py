"""Small requests over connections that stay open. httpx would take several times the CPU for each."""

import ssl
import threading
import time
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

TIMEOUT = 5
MAX_ANSWER = 2**16
IDLE_SECONDS = 30
MAX_IDLE = 32

_Server = tuple[str, ssl.SSLContext | None]


class Connections:
    """It follows no redirect, uses no proxy and keeps no cookie. Its methods block."""

    def __init__(self) -> None:
        self._idle: list[tuple[float, _Server, HTTPConnection]] = []  # the longest idle comes first
        self._lock = threading.Lock()

    def post(self, url: str, headers: dict[str, str], body: bytes, ca_file: str | None) -> tuple[int, bytes]:
        """The status and the body. The status is 0 if there is no whole answer."""
        with suppress(OSError, HTTPException, ValueError):
            parts, changed_at = urlsplit(url), Path(ca_file).stat().st_mtime_ns if ca_file else 0
            server = parts.netloc, (tls := _trust(ca_file, changed_at) if parts.scheme == "https" else None)
            if idle := self._take(server):
                with suppress(ConnectionError, ssl.SSLError):  # The server has closed it meanwhile.
                    return self._ask(server, idle, parts.path, headers, body)
            new = HTTPSConnection(parts.netloc, context=tls) if tls else HTTPConnection(parts.netloc)
            new.timeout = TIMEOUT
            return self._ask(server, new, parts.path, headers, body)
        return 0, b""

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[2].close()

    def _take(self, server: _Server) -> HTTPConnection | None:
        with self._lock:
            idle = self._idle
            while idle and (len(idle) > MAX_IDLE or time.monotonic() - idle[0][0] > IDLE_SECONDS):
                idle.pop(0)[2].close()
            places = [place for place, each in enumerate(idle) if each[1] == server]
            return idle.pop(places[-1])[2] if places else None

    def _ask(
        self, server: _Server, connection: HTTPConnection, path: str, headers: dict[str, str], body: bytes
    ) -> tuple[int, bytes]:
        try:
            connection.request("POST", path, body, headers)
            with connection.getresponse() as response:
                answer = response.read(MAX_ANSWER)
                if response.read(1):
                    raise HTTPException("the answer is too long")
        except BaseException:
            connection.close()
            raise
        with self._lock:
            self._idle.append((time.monotonic(), server, connection))
        return response.status, answer


@lru_cache(maxsize=16)
def _trust(ca_file: str | None, _changed_at: int) -> ssl.SSLContext:
    """As for git, a file takes the place of the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
