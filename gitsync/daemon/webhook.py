"""POST /webhook. A delivery only wakes a poll: nothing in it decides what is synced."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gitsync.config.base import SecretRef
from gitsync.daemon import webhook_hosts as hosts
from gitsync.model.errors import UsageError
from gitsync.source.urls import canonical, is_git_url

MAX_BODY = 25 * 2**20
# Gitea's form must be decoded before its signature can be checked, and decoding is slow.
MAX_UNCHECKED_FORM = 2**20
READ_SECONDS = 10
# Bodies larger than SMALL_BODY share this much memory, so a flood of them cannot shut out ordinary ones.
SHARED_BYTES = 2 * MAX_BODY
SMALL_BODY = 128 * 2**10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Push:
    repos: frozenset[str]  # canonical
    refs: frozenset[str]  # short names; empty if unknown


def webhook_handler(
    secrets: Callable[[], Sequence[SecretRef]], wake: Callable[[Push], None]
) -> Callable[[web.Request], Awaitable[web.Response]]:
    bodies = _Bodies()

    async def handle(request: web.Request) -> web.Response:
        keys, headers = _read_secrets(secrets()), request.headers
        if hosts.is_unsigned_ping(headers):
            return web.Response(text="Ignored.\n")
        host = hosts.identify(headers)
        decodes_first = bool(host and host.signs_decoded_form and hosts.is_form(headers))
        limit = MAX_UNCHECKED_FORM if decodes_first else MAX_BODY
        if (request.content_length or 0) > limit:
            raise _too_large(limit)
        proofs = [proof for key in keys if host and (proof := host.proof(headers, key))]
        if host is None or not proofs:
            raise _unauthorized()

        def understand(body: bytes) -> Push | None:
            signed = hosts.json_text(headers, body) if decodes_first else body
            if not any(proof(signed) for proof in proofs):
                raise _unauthorized()
            return _push(host, headers[host.event_header], hosts.json_text(headers, body))

        async with bodies.read(request, limit) as body:
            push = await asyncio.to_thread(understand, body) if len(body) > SMALL_BODY else understand(body)
        if push is None:
            return web.Response(text="Ignored.\n")
        wake(push)
        return web.Response(status=202, text="Accepted.\n")

    return handle


def _read_secrets(secrets: Sequence[SecretRef]) -> list[str]:
    if not secrets:
        raise web.HTTPNotFound(text="Webhooks are off. Set webhook.secret in gitsync's configuration.\n")
    keys = []
    for secret in dict.fromkeys(secrets):
        try:
            keys.append(secret.read())
        except UsageError as error:
            _log.warning("A webhook's secret is unreadable: %s. Check webhook.secret.", error)
    if not keys:
        raise web.HTTPServiceUnavailable(text="The webhook secret is unreadable. See the log.\n")
    return keys


class _Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise web.HTTPBadRequest(text="The body is compressed. Send it as it is.\n")
        chunks, size, charged = [], 0, 0
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.content.iter_any():
                    chunks.append(chunk)
                    size += len(chunk)
                    if size > limit:
                        raise _too_large(limit)
                    if size > SMALL_BODY:
                        self._held, charged = self._held + size - charged, size
                        if self._held > SHARED_BYTES:
                            raise web.HTTPServiceUnavailable(text="Too many large bodies. Try again.\n")
            body = b"".join(chunks)
            chunks.clear()
            yield body
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"The body took over {READ_SECONDS}s. Try again.\n") from None
        except (ConnectionError, web.RequestPayloadError, HttpProcessingError):
            raise web.HTTPBadRequest(text="The body is incomplete. Try again.\n") from None
        finally:
            # A refusal's traceback keeps this frame alive until the next garbage collection.
            chunks.clear()
            self._held -= charged


def _push(host: hosts.Host, event: str, text: bytes) -> Push | None:
    try:
        payload = orjson.loads(text)
    except orjson.JSONDecodeError:
        payload = None
    if not isinstance(payload, dict):
        raise web.HTTPBadRequest(
            text="The body is not a JSON object. Use the content type application/json.\n"
        )
    if (moved := host.moved(event, payload)) is None:
        return None
    urls, refs = moved
    repos = frozenset(canonical(url) for url in urls if isinstance(url, str) and is_git_url(url))
    if not repos:
        raise web.HTTPBadRequest(text="The push names no repository URL. Send the host's own payload.\n")
    known = all(isinstance(ref, str) and ref for ref in refs)
    return Push(repos, frozenset(map(short_ref, refs if known else ())))


def short_ref(ref: str) -> str:
    """A ref as `Push.refs` spells it."""
    return ref.split("/", 2)[2] if ref.startswith(("refs/heads/", "refs/tags/")) else ref


def _unauthorized() -> web.HTTPException:
    return web.HTTPUnauthorized(text="The signature is missing or wrong. Give the hook gitsync's secret.\n")


def _too_large(limit: int) -> web.HTTPException:
    text = f"The body is over {limit // 2**20} MiB. The next poll will find the push.\n"
    return web.HTTPRequestEntityTooLarge(limit, 0, text=text)
