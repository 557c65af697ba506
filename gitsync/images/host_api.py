"""Calls to a Git host's API, whose answers matter."""

import asyncio
from collections.abc import Mapping
from typing import Any

import orjson
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from gitsync.model.errors import SourceError
from gitsync.model.objects import Json
from gitsync.notify.http import Client, Refused, Reply, Unavailable

ATTEMPTS = 3
REQUEST_SECONDS = 30
MAX_REPLY_BYTES = 16 * 2**20


class HostRefused(SourceError):
    """The host answered, and said no."""


class HostApi(Client):
    def __init__(self, url: str, login: Mapping[str, str], ca_file: str | None) -> None:
        super().__init__(ca_file)
        self.url, self._login = url.rstrip("/"), login

    async def aclose(self) -> None:
        await self.close()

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
        client = self._client = self._client or await asyncio.to_thread(self._new_client)
        import httpx

        request, content = orjson.dumps(body) if body else None, bytearray()
        try:
            async with (
                asyncio.timeout(REQUEST_SECONDS),
                client.stream(method, self.url + path, content=request, headers=self._login) as response,
            ):
                async for chunk in response.aiter_bytes():
                    if len(content := content + chunk) > MAX_REPLY_BYTES:
                        raise Refused(f"its answer is over {MAX_REPLY_BYTES >> 20} MiB. Check apiUrl.")
        except (httpx.InvalidURL, httpx.LocalProtocolError, ValueError):
            raise Refused("its URL or token is malformed. Give each on one line.") from None
        except (httpx.HTTPError, TimeoutError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused("its certificate is not trusted. Set auth.caFile.") from None
            raise Unavailable("does not answer") from None
        status = response.status_code
        if status in (408, 429) or status >= 500:
            raise Unavailable(f"answered HTTP {status}")
        if not response.is_success:
            reply = Reply(status, content.decode(errors="replace"), 0)
            raise Refused(f"{reply}. Check that the token may write this repository and its pull requests.")
        try:
            return orjson.loads(content)
        except ValueError:
            raise Refused("its answer is not JSON. Check provider and apiUrl.") from None
