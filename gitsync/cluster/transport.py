"""The way to a server: TLS, and the proxy that kubectl would choose."""

import asyncio.sslproto
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

import aiohttp
import aiohttp_socks
from yarl import URL

from gitsync import __version__
from gitsync.model.errors import UsageError
from gitsync.model.redact import protect

SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)

_SOCKS = ("socks5", "socks5h")

# asyncio gives each connection a buffer of 256 KiB, and a fleet has about twenty for each cluster.
asyncio.sslproto.SSLProtocol.max_size = 32 * 1024


class _Tls(ssl.SSLContext):
    """Carries the name to expect itself, because the SOCKS connector drops a request's."""

    server_name: str | None = None

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*arguments, **options)


# Connections are pooled by context: the same one keeps them, and a new certificate gets new ones.
@lru_cache(maxsize=256)
def tls_context(
    authority: bytes | None, certificate: bytes = b"", server_name: str | None = None, insecure: bool = False
) -> ssl.SSLContext:
    """`certificate` is the client's, followed by its key."""
    tls = _Tls(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = server_name
    # As in Go, the authority need not be a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif authority is None:
        tls.load_default_certs()
    else:
        try:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise UsageError("the certificate-authority holds no PEM certificate. Correct it") from None
    if certificate:
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # OpenSSL takes a key only from a file.
            file.write(certificate)
            try:
                tls.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise UsageError(
                    "the client's certificate and key are no pair of unencrypted PEM blocks. Correct them"
                ) from None
    return tls


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def choose_proxy(server: URL, proxy_url: str | None, environment: Mapping[str, str]) -> URL | None:
    """A kubeconfig's `proxy-url` always holds. The variables are read by the rules of Go's net/http."""
    if proxy_url:
        return _proxy(proxy_url, "the kubeconfig's proxy-url")

    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    name = f"{server.scheme.upper()}_PROXY"
    exceptions = variable("NO_PROXY").lower().split(",")
    if not (address := variable(name)) or is_loopback(server.host or ""):
        return None
    if any(_covers(each.strip(), server) for each in exceptions):
        return None
    return _proxy(address if "://" in address else f"http://{address}", name)


def _covers(exception: str, server: URL) -> bool:
    host = server.raw_host or ""
    name = exception.removesuffix(f":{server.port}").strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        name = name[1:] if name.startswith("*.") else name
        return name in ("*", host) or (bool(name) and host.endswith(f".{name.removeprefix('.')}"))
    with suppress(ValueError):
        return address in ip_network(name, strict=False)
    return name == "*"


def _proxy(address: str, origin: str) -> URL:
    with suppress(ValueError):
        url = URL(address)
        protect(url.password or "")
        if url.host and url.scheme in ("http", "https", *_SOCKS):
            return url
    raise UsageError(f"{origin} is no http://, https:// or socks5:// address. Correct it")


def open_session(proxy: URL | None) -> aiohttp.ClientSession:
    pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": 90}
    connector: aiohttp.TCPConnector
    if proxy and proxy.scheme in _SOCKS:
        connector = aiohttp_socks.ProxyConnector(
            proxy.host or "",
            proxy.port or 1080,
            username=proxy.user,
            password=proxy.password,
            rdns=True,
            **pool,
        )
        proxy = None
    else:
        connector = aiohttp.TCPConnector(**pool)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        headers={"User-Agent": f"gitsync/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )
