"""Where a cluster is and how to prove who we are: a kubeconfig, or the pod's ServiceAccount."""

import asyncio
import base64
import math
import os
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from yarl import URL

from gitsync.cluster.exec_plugin import run_plugin
from gitsync.cluster.impersonation import Headers, impersonation_headers
from gitsync.cluster.kubeconfig import Cluster, Context, User, content, load_context
from gitsync.cluster.oidc import id_token
from gitsync.cluster.transport import choose_proxy, is_loopback, tls_context
from gitsync.model.errors import GitsyncError, UsageError
from gitsync.model.redact import protect

T = TypeVar("T")

SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"
# How often the files of a token or a certificate are read again.
REFRESH_SECONDS = 30


@dataclass(frozen=True)
class Login:
    server: str
    namespace: str
    tls: ssl.SSLContext
    proxy: URL | None
    headers: Headers = field(repr=False)
    # The kubeconfig's `as` and its kin.
    impersonation: Headers
    expires: float


class Credentials:
    """Keeps a login fresh. `kubeconfig` and `context` mean what they mean to kubectl."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context_name = kubeconfig, context
        self._context: Context | None = None
        self._login: Login | None = None
        self._lock = asyncio.Lock()

    async def current(self) -> Login:
        async with self._lock:
            if not self._context or not self._login:
                self._context = await _in_thread(self._load)
            if not self._login or time.time() >= self._login.expires:
                context = self._context
                self._login = await _in_thread(lambda: _log_in(context))
            return self._login

    def rejected(self, login: Login) -> None:
        """The server refused this login: read everything again, as a token may have rotated."""
        if self._login is login:
            self._login = None

    def _load(self) -> Context:
        if not (before := self._context):
            return _find_context(self._kubeconfig, self._context_name)
        # `kubectl config use-context` in another terminal must not move work that is under way.
        context = _find_context(self._kubeconfig, before.name)
        if context.cluster.server != before.cluster.server:
            raise UsageError(
                f"context {before.name!r} now names another server than {before.cluster.server}. "
                "Start gitsync again if it is to work there"
            )
        return context


async def _in_thread(work: Callable[[], T]) -> T:
    # A plugin may wait for a person. On Ctrl-C a daemon thread can be left behind; a pool's cannot.
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except GitsyncError as error:
            result.set_exception(error)
        except Exception as error:
            cause = str(error).partition("\n")[0] or type(error).__name__  # The rest may quote a key.
            result.set_exception(UsageError(f"cannot read the cluster's credentials: {cause}"))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def server_in(kubeconfig: str | None, context: str | None) -> str:
    """Without logging in."""
    return _server(_find_context(kubeconfig, context))


def _find_context(kubeconfig: str | None, name: str | None) -> Context:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [Path(path).expanduser().absolute() for path in paths.split(os.pathsep)]
    if present := [file for file in files if file.is_file() and file.stat().st_size]:
        return load_context(present, name)
    if "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig and not name:
        return _service_account()
    raise UsageError(
        f"there is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG; "
        "`gitsync sandbox` starts a cluster to try"
    )


def _service_account() -> Context:
    from kubernetes.client import Configuration
    from kubernetes.config.incluster_config import InClusterConfigLoader

    folder = Path(os.environ.get("GITSYNC_SERVICE_ACCOUNT_DIR", SERVICE_ACCOUNT_DIR)).absolute()
    token, settings = folder / "token", Configuration()
    InClusterConfigLoader(str(token), str(folder / "ca.crt")).load_and_set(settings)
    cluster = {"server": settings.host, "certificate-authority": settings.ssl_ca_cert}
    return Context(
        name="",
        namespace=(folder / "namespace").read_text().strip(),
        cluster=Cluster.model_validate(cluster, context=token),
        user=User.model_validate({"tokenFile": token}, context=token),
        user_name="",
        user_file=token,
    )


def _log_in(context: Context) -> Login:
    """Blocks. As with kubectl, a plugin runs only for a user who has no other credentials."""
    cluster, user = context.cluster, context.user
    server = _server(context)
    proxy = choose_proxy(URL(server), cluster.proxy_url, os.environ)
    token = user.token_file.read_text().strip() if user.token_file else user.token.strip()
    certificate, expires = b"", math.inf
    if user.has_certificate:
        key = content(user.client_key, user.client_key_data) or b""
        certificate = (content(user.client_certificate, user.client_certificate_data) or b"") + b"\n" + key
    if user.token_file or user.client_certificate or cluster.certificate_authority:
        expires = time.time() + REFRESH_SECONDS
    in_the_clear = server.startswith("http:") and (proxy or not is_loopback(URL(server).host or ""))
    if in_the_clear and (token or certificate or user.username or user.exec or user.auth_provider):
        raise UsageError(
            f"context {context.name!r} would send credentials to {server} without TLS. "
            "Use https://, or a user with no credentials"
        )
    if user.auth_provider and not (token or user.username):
        token, expires = id_token(context)
    elif user.exec and not (token or user.username or certificate):
        credential = run_plugin(user.exec, context)
        token, certificate, expires = credential.token, credential.certificate, credential.expires

    headers = {"Accept-Encoding": "identity"} if cluster.disable_compression else {}
    if user.username:
        protect(user.password)
        token = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if token:
        protect(token)
        headers["Authorization"] = f"{'Basic' if user.username else 'Bearer'} {token}"
    tls = tls_context(
        cluster.authority(), certificate, cluster.tls_server_name, cluster.insecure_skip_tls_verify
    )
    return Login(
        server, context.namespace, tls, proxy, tuple(headers.items()), impersonation_headers(user), expires
    )


def _server(context: Context) -> str:
    server = context.cluster.server.rstrip("/")
    server = server if "://" in server else f"https://{server}"
    url = URL(server)
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query_string or url.fragment:
        raise UsageError(
            f"the server of context {context.name!r} is not https://HOST[:PORT][/PATH]. Correct it"
        )
    return server
