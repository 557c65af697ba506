"""Which requests are answered, and what a browser may do with the answer."""

import ipaddress
from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache, private",
    "Server": "gitsync",
}


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def refusal(request: web.Request, status: int, line: str) -> web.Response:
    if "/api/" in request.path:
        return web.json_response({"error": line}, status=status)
    return web.Response(text=line + "\n", status=status)


def guard(hosts: Iterable[str], *, has_actions: bool) -> Middleware:
    """Checks Host, as any web site can point its own name at loopback and then read what is served there."""
    allowed = {"localhost", *map(_host_name, hosts)} - {""}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = _host_name(request.headers.get("Host", ""))
        if host not in allowed and not _is_loopback(host):
            line = "the dashboard is not served under this host name. Add it to dashboard.allowedHosts"
            return refusal(request, 403, f"{line}, or give it to `gitsync ui --allow-host`")
        is_action = has_actions and request.method == "POST" and request.path.startswith("/api/ui/")
        if request.method not in ("GET", "HEAD") and not is_action:
            response = refusal(request, 405, "this address is read-only: it answers GET and HEAD")
            response.headers["Allow"] = "GET, HEAD"
            return response
        if _is_from_another_site(request):
            return refusal(request, 403, "other sites may link to the dashboard, but not load from it")
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return refusal(
                request, 404, "there is nothing at this address. The apps are at / and /api/v1/apps"
            )

    return check


def _host_name(authority: str) -> str:
    try:
        return (URL(f"//{authority}").host or "").lower().removesuffix(".")
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_from_another_site(request: web.Request) -> bool:
    """Such a page could read nothing, but it could use up the streams."""
    foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return foreign and (request.method == "POST" or request.headers.get("Sec-Fetch-Dest") != "document")
