"""Requests to the API server as raw JSON: bounded in number and time, and retried where that can help."""

import asyncio
import copy
import os
import random
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode
from weakref import WeakSet

import aiohttp
import orjson
from yarl import URL

from gitsync.cluster.credentials import Credentials, Login
from gitsync.cluster.errors import ApiError
from gitsync.cluster.impersonation import REVIEWS, Headers, access_review, not_allowed
from gitsync.cluster.transport import SOCKS_ERRORS, open_session
from gitsync.model.errors import ClusterUnreachable
from gitsync.model.objects import Json

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
MERGE = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

# Twice what one sync uses, so that a small app overtakes a large one.
MAX_IN_FLIGHT = 32
REQUEST_SECONDS = float(os.environ.get("GITSYNC_REQUEST_TIMEOUT", 35))
RETRY_SECONDS = 45
ATTEMPTS = 9
# A server that has never answered is more likely a wrong address than a passing fault.
FIRST_CONTACT_ATTEMPTS = 4
PAGE_SIZE = 500
# The server sends a bookmark about once a minute; longer silence is a dead connection.
WATCH_SILENCE_SECONDS = 100
WATCH_SECONDS = 1800
# How long the right to act as an app's account is taken to last.
REVIEW_SECONDS = 30

Params = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    body: Json
    warnings: tuple[str, ...]


@dataclass
class _Connection:
    credentials: Credentials
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_IN_FLIGHT))
    sessions: dict[URL | None, aiohttp.ClientSession] = field(default_factory=dict)  # by proxy
    responses: WeakSet[aiohttp.ClientResponse] = field(default_factory=WeakSet)
    allowed_until: dict[tuple[Headers, str], float] = field(default_factory=dict)
    reviewing: asyncio.Lock = field(default_factory=asyncio.Lock)
    server_date: tuple[str, float] | None = None  # its Date header, and our monotonic clock then


def is_transient(error: BaseException) -> bool:
    return isinstance(error, ClusterUnreachable) or (isinstance(error, ApiError) and error.transient)


class Api:
    def __init__(self, credentials: Credentials) -> None:
        self._connection = _Connection(credentials)
        self._guard: Callable[[], None] | None = None
        self._queued = True
        self.user: str | None = None

    def acting_as(self, user: str | None) -> "Api":
        other = copy.copy(self)
        other.user = user
        return other

    def guarded(self, guard: Callable[[], None]) -> "Api":
        """`guard` runs just before each write leaves, and raises to stop it."""
        other = copy.copy(self)
        other._guard = guard
        return other

    def urgent(self) -> "Api":
        """Skips the queue, for leases: they must not lapse because we are busy."""
        other = copy.copy(self)
        other._queued = False
        return other

    async def default_namespace(self) -> str:
        login = await self._connection.credentials.current()
        return login.namespace

    async def server(self) -> str:
        login = await self._connection.credentials.current()
        return login.server

    def server_time(self) -> float:
        """The API server's clock, to the second, so that a wrong clock here misjudges no lease."""
        if self._connection.server_date is None:
            return time.time()
        date, seen = self._connection.server_date
        return parsedate_to_datetime(date).timestamp() + time.monotonic() - seen

    async def close(self) -> None:
        """Ends every connection. Requests under way are retried, and watches begun again, on new ones."""
        sessions, self._connection.sessions = self._connection.sessions, {}
        for response in list(self._connection.responses):
            response.close()  # A closed session would leave its reader waiting for ever.
        for session in sessions.values():
            await session.close()

    async def get(self, path: str, params: Params | None = None, accept: str = JSON) -> Json:
        return (await self.send("GET", path, params=params, accept=accept)).body

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def pages(self, path: str, params: Params | None = None) -> AsyncIterator[Json]:
        query = {**(params or {}), "limit": str(PAGE_SIZE)}
        while True:
            page = await self.get(path, query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(self, path: str, params: Params | None = None) -> list[Json]:
        return [item async for page in self.pages(path, params) for item in page.get("items") or ()]

    async def metadata(self, path: str, params: Params | None = None, attempts: int = ATTEMPTS) -> list[Json]:
        """A list whose items have nothing but their metadata."""
        return (
            await self.send("GET", path, params=params, accept=_METADATA_ONLY, attempts=attempts)
        ).body.get("items") or []

    async def text(self, path: str, params: Params) -> str:
        """For a log. It is tried once."""
        limit = aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=5)
        async with self._open("GET", path, None, params, {"Accept": "*/*"}, limit) as response:
            return await response.text("utf-8", errors="replace")

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        attempts: int = ATTEMPTS,
    ) -> Reply:
        """Raises ApiError or ClusterUnreachable. A retried write may already have happened."""
        data = None if body is None else orjson.dumps(body)
        headers = {"Accept": accept, "Content-Type": content_type}
        # A plain loop: nearly always there is one attempt, and tenacity would add a quarter to its cost.
        deadline, number = time.monotonic() + RETRY_SECONDS, 0
        while True:
            try:
                return await self._send_once(method, path, data, params or {}, headers)
            except (ApiError, ClusterUnreachable) as error:
                number += 1
                is_known = self._connection.server_date is not None and not isinstance(error, _Unauthorized)
                allowed = attempts if is_known else min(attempts, FIRST_CONTACT_ATTEMPTS)
                if not _worth_repeating(error) or number >= allowed or time.monotonic() >= deadline:
                    raise
                pause = _pause(error, number)
            await asyncio.sleep(pause)

    async def _send_once(
        self, method: str, path: str, data: bytes | None, params: Params, headers: dict[str, str]
    ) -> Reply:
        limit = aiohttp.ClientTimeout(total=REQUEST_SECONDS, sock_connect=5)
        async with (
            self._connection.slots if self._queued else nullcontext(),
            self._open(method, path, data, params, headers, limit) as response,
        ):
            content = await response.read()
            return Reply(
                response.status, orjson.loads(content), tuple(response.headers.getall("Warning", ()))
            )

    async def watch(self, path: str, params: Params, version: str) -> AsyncGenerator[Json]:
        """Events after `version`, until the server ends the watch."""
        query = {
            **params,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        limit = aiohttp.ClientTimeout(sock_connect=5, sock_read=WATCH_SILENCE_SECONDS)
        async with self._open("GET", path, None, query, {"Accept": JSON}, limit) as response:
            unfinished: list[bytes] = []
            async for chunk in response.content.iter_any():
                *lines, rest = chunk.split(b"\n")
                for line in lines:
                    event = orjson.loads(b"".join([*unfinished, line]))
                    unfinished.clear()
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 500), event["object"])
                    yield event
                unfinished.append(rest)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        data: bytes | None,
        params: Params,
        headers: dict[str, str],
        limit: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        login = await self._connection.credentials.current()
        identity = await self._impersonation(login)
        if self._guard and method != "GET" and "dryRun" not in params:
            self._guard()
        try:
            # A server that takes a watch but never answers must not cost the whole silence limit.
            async with asyncio.timeout(REQUEST_SECONDS):
                response = await self._session(login.proxy).request(
                    method,
                    # Paths are quoted already, and parsing them again costs a tenth of a request.
                    URL(f"{login.server}{path}{_query(tuple(params.items()))}", encoded=True),
                    data=data,
                    headers=[*headers.items(), *login.headers, *identity],
                    timeout=limit,
                    ssl=login.tls,
                    allow_redirects=False,
                )
            self._connection.responses.add(response)
            async with response:
                await self._inspect(response, login)
                yield response
        except (aiohttp.ClientError, TimeoutError, OSError, orjson.JSONDecodeError, *SOCKS_ERRORS) as error:
            way = f" through the proxy {login.proxy.with_user(None)}" if login.proxy else ""
            raise ClusterUnreachable(
                f"cannot reach the cluster at {login.server}{way}: {_cause(error)}. "
                "Check that it is up and that the kubeconfig's context is the right one"
            ) from None

    async def _impersonation(self, login: Login) -> Headers:
        if not self.user:
            return login.impersonation
        if login.impersonation:
            connection, pair = self._connection, (login.impersonation, self.user)
            async with connection.reviewing:
                if time.monotonic() >= connection.allowed_until.get(pair, 0):
                    own = self.acting_as(None).urgent()
                    own._guard = None  # A review writes nothing.
                    review = await own.send("POST", REVIEWS, access_review(self.user), attempts=1)
                    if not review.body["status"]["allowed"]:
                        raise not_allowed(*pair)
                    connection.allowed_until[pair] = time.monotonic() + REVIEW_SECONDS
        return (("Impersonate-User", self.user),)

    async def _inspect(self, response: aiohttp.ClientResponse, login: Login) -> None:
        if date := response.headers.get("Date"):
            self._connection.server_date = (date, time.monotonic())
        if response.status == 401:
            self._connection.credentials.rejected(login)
            raise _Unauthorized(f"the cluster at {login.server} refused our credentials. Log in again")
        if response.status >= 300:
            content = await response.read()
            raise ApiError.from_reply(response.status, content, response.headers.get("Retry-After", ""))

    def _session(self, proxy: URL | None) -> aiohttp.ClientSession:
        if proxy not in self._connection.sessions:
            self._connection.sessions[proxy] = open_session(proxy)
        return self._connection.sessions[proxy]


@lru_cache(maxsize=64)
def _query(params: tuple[tuple[str, str], ...]) -> str:
    return f"?{urlencode(params)}" if params else ""


class _Unauthorized(ClusterUnreachable):
    pass


def _worth_repeating(error: BaseException) -> bool:
    # A dead webhook can stay dead for minutes; the sync goes on with other objects meanwhile.
    return is_transient(error) and not (isinstance(error, ApiError) and error.webhook_down)


def _pause(error: Exception, failures: int) -> float:
    asked = min(error.retry_after, RETRY_SECONDS) if isinstance(error, ApiError) else 0
    return max(min(0.05 * 2.0 ** (failures - 1), 3) + random.uniform(0, 0.05), asked)


def _cause(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientConnectorCertificateError():
            return f"its certificate is not trusted ({error.certificate_error})"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error})"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientConnectorDNSError():
            return "its name does not resolve"
        case aiohttp.ClientConnectorError() if isinstance(error.os_error, ConnectionRefusedError):
            return "connection refused"
        case orjson.JSONDecodeError():
            return "the answer is not JSON"
    return str(error) or type(error).__name__
