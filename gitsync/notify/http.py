"""One receiver's HTTP client: bounded retries, and errors that never quote a URL."""

import asyncio
import logging
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from gitsync.model.errors import GitsyncError
from gitsync.model.redact import redact

if TYPE_CHECKING:
    import httpx

ATTEMPTS = 5
REQUEST_SECONDS = 10
FIRST_PAUSE = 1.0
MAX_PAUSE = 120
_MAX_REPLY_BYTES = 256 * 2**10

# httpx logs every request's URL at INFO, and a Slack URL is a secret.
logging.getLogger("httpx").addFilter(lambda record: record.levelno > logging.INFO)


class Refused(GitsyncError):
    """Sending it again would not help."""


class Unavailable(GitsyncError):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    headers: Mapping[str, str]

    @property
    def retry_after(self) -> float:
        return seconds_in(self.headers.get("Retry-After", ""))

    def __str__(self) -> str:
        return f"HTTP {self.status} {' '.join(redact(self.text).split())[:200]}".rstrip(". ")

    def check(self, next_step: str) -> None:
        if 200 <= self.status < 300:
            return
        if self.status in (408, 429) or self.status >= 500 or self.retry_after:
            raise Unavailable(f"{self}. Check the receiver's status.", self.retry_after)
        raise Refused(f"{self}. {next_step}")


class Client:
    def __init__(self, ca_file: str | None) -> None:
        self._ca_file = ca_file
        self._client: httpx.AsyncClient | None = None

    async def post(
        self, url: str, body: bytes, headers: Mapping[str, str], check: Callable[[Reply], None]
    ) -> None:
        """`check` raises Unavailable to ask for another attempt."""
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_pause,
            reraise=True,
        ):
            with attempt:
                check(await self.send("POST", url, body, headers, REQUEST_SECONDS, _MAX_REPLY_BYTES))

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def _new_client(self) -> "httpx.AsyncClient":
        import httpx

        try:
            authority = self._ca_file and ssl.create_default_context(cafile=Path(self._ca_file).expanduser())
        except OSError:
            raise Refused(f"{self._ca_file} holds no readable certificate. Check caFile.") from None
        headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "gitsync"}
        return httpx.AsyncClient(verify=authority or True, headers=headers, timeout=None)

    async def send(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: Mapping[str, str],
        within: float,
        max_bytes: int,
    ) -> Reply:
        """Once. A longer reply is cut short."""
        # Importing httpx and loading certificates would hold up the event loop.
        client = self._client = self._client or await asyncio.to_thread(self._new_client)
        import httpx

        try:
            async with (
                asyncio.timeout(within),
                client.stream(method, url, content=body, headers=headers) as response,
            ):
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > max_bytes:
                        break
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, ValueError):
            raise Refused("its URL or token is malformed. Give an https:// URL, each on one line.") from None
        except TimeoutError:
            raise Unavailable(f"no answer in {within}s. Check the receiver's status.") from None
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused("its certificate is not trusted. For a private authority set caFile.") from None
            raise Unavailable(f"{type(error).__name__}. Check its address and the network.") from None
        return Reply(response.status_code, content.decode(errors="replace"), response.headers)


def seconds_in(header: str) -> float:
    return float(header) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header) else 0


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, Unavailable) else 0
    return min(asked or FIRST_PAUSE * 2.0 ** (state.attempt_number - 1), MAX_PAUSE)
