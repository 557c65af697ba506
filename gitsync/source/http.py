"""Requests to chart repositories and registries, within limits of time, size and number for each host."""

import asyncio
import hashlib
import io
import ipaddress
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import urlsplit

from gitsync import __version__
from gitsync.config.base import SecretRef
from gitsync.config.source import Auth
from gitsync.model.errors import SourceError
from gitsync.source import logins, urls
from gitsync.source.logins import Login
from gitsync.source.mirrors import Mirrors
from gitsync.source.remote import STALLED_SECONDS, existing_file
from gitsync.tools.limits import HostLimits

if TYPE_CHECKING:
    import httpx

TIMEOUT = 120
MAX_REDIRECTS = 10
REQUESTS = HostLimits(per_host=8, shared=16)

_PORTS = {"http": 80, "https": 443, "oci": 443}
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class NoTls(SourceError):
    """The host answered, but not in TLS."""


@dataclass(frozen=True)
class Endpoint:
    """An address, with the settings that are meant for its host."""

    url: str
    username: str | None = None
    password: SecretRef | None = None
    docker_config: SecretRef | None = None
    ca_file: str | None = None
    plain_http: bool = False
    in_url: Login | None = field(default=None, repr=False)  # of a mirror

    @classmethod
    def of(cls, url: str, auth: Auth | None, plain_http: bool) -> "Endpoint":
        auth = auth or Auth()
        return cls(url, auth.username, auth.token, auth.docker_config, auth.ca_file, plain_http)

    def to(self, url: str) -> "Endpoint":
        """Another address. A password stays behind unless the scheme, host and port are the same."""
        if _origin(url) == _origin(self.url):
            return replace(self, url=url)
        return Endpoint(url, docker_config=self.docker_config, ca_file=self.ca_file)

    def through(self, mirrors: Mirrors) -> "Endpoint":
        if (called := mirrors.find(self.url)) is None:
            return self
        url = urls.display(called)
        if auth := mirrors.auth_for(called):
            own = Endpoint.of(url, auth, auth.plain_http)
            return replace(own, docker_config=own.docker_config or self.docker_config)
        return replace(self.to(url), in_url=logins.in_url(called))

    def login(self) -> Login | None:
        if self.password:
            return Login.of(self.username or "", self.password.read())
        if self.in_url or not (self.docker_config and self.url.startswith("oci://")):
            return self.in_url
        return logins.in_docker_config(self.docker_config, self.url)

    def cache_name(self) -> str:
        """Differs with the credentials, so that what one app fetched is never read by an app without them."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    url: str  # after redirects
    next_page: str = ""
    digest: str = ""  # of the body
    body: bytes = b""


async def request(
    url: str,
    headers: Mapping[str, str],
    ca_file: str | None,
    max_bytes: int,
    *,
    method: str = "GET",
    form: Mapping[str, str] | None = None,
    into: IO[bytes] | None = None,
) -> Answer:
    """Any status is an answer. The SourceError for no answer holds only the cause and the next step.

    A redirect to another host is followed without the Authorization header, and never with a form.
    """
    import httpx

    headers = {"User-Agent": f"gitsync/{__version__}", "Accept-Encoding": "identity", **headers}
    try:
        trust = _trust(ca_file)
        async with (
            REQUESTS.slot(urls.host_of(url)),
            asyncio.timeout(TIMEOUT),
            _followed(httpx.Request(method, url, headers=headers, data=form), trust) as response,
        ):
            page = response.links.get("next", {}).get("url", "")
            answer = Answer(response.status_code, response.headers, str(response.url), page)
            if answer.status != 200:
                return answer
            body = io.BytesIO()
            digest = await _copy(response, into or body, max_bytes)
            return replace(answer, digest=digest, body=body.getvalue())
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, ssl.SSLError) as error:
        raise _explained(error) from None
    except OSError as error:
        raise SourceError(f"{error.strerror}. Check the temporary folder (TMPDIR).") from None


@asynccontextmanager
async def _followed(asked: "httpx.Request", trust: ssl.SSLContext) -> AsyncIterator["httpx.Response"]:
    """Redirects are followed here, as each host may need another proxy."""
    import httpx

    for _ in range(MAX_REDIRECTS + 1):
        url = str(asked.url)
        async with (
            httpx.AsyncClient(
                verify=trust, timeout=STALLED_SECONDS, proxy=proxy_for(url), trust_env=False
            ) as client,
            aclosing(await client.send(asked, stream=True)) as response,
        ):
            then = response.next_request
            if then is None or (then.method == "POST" and not is_same_origin(url, str(then.url))):
                yield response
                return
        asked = then
    raise httpx.TooManyRedirects("")


def proxy_for(url: str) -> str | None:
    """As Helm chooses it. httpx alone heeds ALL_PROXY, and knows no networks in NO_PROXY."""
    from urllib.request import getproxies_environment

    proxies, (scheme, host, port) = getproxies_environment(), _origin(url)
    if not (proxy := proxies.get(scheme)) or is_loopback(url):
        return None
    for exempt in proxies.get("no", "").split(","):
        name = exempt.strip().lower().lstrip("*.")
        if exempt.strip() == "*" or (
            name and any(each.endswith(f".{name}") for each in (f".{host}", f".{host}:{port}"))
        ):
            return None
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _copy(response: "httpx.Response", target: IO[bytes], max_bytes: int) -> str:
    # Some servers call an archive "encoded" as gzip. Its digest is that of the bytes as they come.
    is_raw = response.request.headers["Accept-Encoding"] == "identity"
    digest, size = hashlib.sha256(), 0
    async for chunk in response.aiter_raw() if is_raw else response.aiter_bytes():
        if (size := size + len(chunk)) > max_bytes:
            raise SourceError(
                f"the answer is over the limit of {max_bytes:,} bytes. Check what is published."
            )
        digest.update(chunk)
        target.write(chunk)
    return f"sha256:{digest.hexdigest()}"


def refusal(status: int) -> SourceError:
    if status in (401, 403):
        return SourceError(f"the host refused access (HTTP {status}). Check the address and the credentials.")
    if status == 404:
        return SourceError("the host does not have it (HTTP 404). Check the address and the version.")
    return SourceError(f"the host answered HTTP {status}. Check its status, and try again.")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_same_origin(one: str, other: str) -> bool:
    return _origin(one) == _origin(other)


def _origin(url: str) -> tuple[str, str, int | None]:
    """Of the host that a request would reach: an `@` after a `?` or `#` ends no user name."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return "", url, None


def _trust(ca_file: str | None) -> ssl.SSLContext:
    if ca_file is None:
        return _context(None, 0)
    file = existing_file(ca_file, "caFile")
    try:
        return _context(file, file.stat().st_mtime_ns)
    except ssl.SSLError:
        raise SourceError(f"{file} holds no certificate. Give caFile a PEM file.") from None


@lru_cache(maxsize=16)
def _context(file: Path | None, _changed_at: int) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # As for Helm, an intermediate authority may be the one that is trusted, under any version of Python.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if file:
        context.load_verify_locations(file)
    return context


def _explained(error: BaseException) -> SourceError:
    """In our own words: a lasting error must read the same each time."""
    import httpx

    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        fix = "Check the host name; for a private authority set caFile."
        return SourceError(f"its TLS certificate is not trusted. {fix}")
    if isinstance(cause, ssl.SSLError) and cause.reason in _NOT_TLS:
        return NoTls("the host does not speak TLS. For a registry without it, set plainHttp.")
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol | httpx.TooManyRedirects | ValueError):
        return SourceError("the address is not valid, or leads to one that is not. Check it.")
    return SourceError("the host does not answer in full. Check that it is up, and the URL and the network.")
