"""Calls to a Git host's API, whose answers matter."""

from collections.abc import Mapping
from typing import Any

import orjson
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from gitsync.model.errors import SourceError
from gitsync.model.objects import Json
from gitsync.notify.http import Client, Refused, Unavailable

ATTEMPTS = 3
REQUEST_SECONDS = 30
MAX_REPLY_BYTES = 16 * 2**20


class HostRefused(SourceError):
    """The host answered, and said no."""


class HostApi(Client):
    def __init__(self, url: str, login: Mapping[str, str], ca_file: str | None) -> None:
        super().__init__(ca_file)
        self.url, self._login = url.rstrip("/"), login

    async def call(self, method: str, path: str, body: Json | None = None) -> Any:
        """A POST is sent once: it may have worked though its answer was lost, and the next round looks."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_attempt(1 if method == "POST" else ATTEMPTS),
            wait=wait_exponential(0.2),
            reraise=True,
        )
        try:
            return await retrying(self._call_once, method, path, body)
        except Unavailable as error:
            raise SourceError(f"the API at {self.url} {error}. Check its status and the network.") from None
        except Refused as error:
            raise HostRefused(f"the API at {self.url} cannot be used: {error}") from None

    async def _call_once(self, method: str, path: str, body: Json | None) -> Any:
        """A lasting error must read the same each time, so only a refusal of the request itself is quoted."""
        request = orjson.dumps(body) if body else None
        try:
            reply = await self.send(
                method, self.url + path, request, self._login, REQUEST_SECONDS, MAX_REPLY_BYTES
            )
        except Unavailable:
            raise Unavailable("does not answer") from None
        if reply.status in (408, 429) or reply.status >= 500 or reply.retry_after:
            raise Unavailable(f"answered HTTP {reply.status}")
        if not 200 <= reply.status < 300:
            said = reply if reply.status in (400, 409, 422) else f"HTTP {reply.status}"
            raise Refused(f"{said}. Check that the token may write this repository and its pull requests.")
        try:
            return orjson.loads(reply.text)
        except ValueError:
            raise Refused("its answer is not JSON. Check provider and apiUrl.") from None
