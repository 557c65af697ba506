"""Where a cluster is and how to prove who we are: a kubeconfig, or the pod's ServiceAccount."""

import asyncio
import logging.handlers
import os
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from gitsync.model.errors import ClusterUnreachable, GitsyncError, UsageError
from gitsync.model.redact import protect

T = TypeVar("T")

SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"
REFRESH_SECONDS = 30
# Long enough for a credential plugin that sends a person through a browser.
LOAD_SECONDS = 120


@dataclass(frozen=True)
class Login:
    server: str
    namespace: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # May run a credential plugin or read a token file, so it blocks.
    authorization: Callable[[], str | None]


class Credentials:
    """Keeps a login fresh. `kubeconfig` and `context` mean what they mean to kubectl."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._login: Login | None = None
        self._authorization: str | None = None
        self._fresh_until = 0.0
        self._lock = asyncio.Lock()

    async def current(self) -> tuple[Login, str | None]:
        async with self._lock:
            if self._login is None:
                self._login = await _in_thread(lambda: _load(self._kubeconfig, self._context))
                self._fresh_until = 0
            if time.monotonic() >= self._fresh_until:
                self._authorization = await _in_thread(self._login.authorization)
                self._fresh_until = time.monotonic() + REFRESH_SECONDS
                protect((self._authorization or "").partition(" ")[2])
            return self._login, self._authorization

    def rejected(self, login: Login) -> None:
        """The server refused this login: read everything again, as a token may have rotated."""
        if self._login is login:
            self._login = None


async def _in_thread(work: Callable[[], T]) -> T:
    # The library runs plugins with no time limit. A daemon thread can be left behind; a pool's cannot.
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except GitsyncError as error:
            result.set_exception(error)
        except Exception as error:
            result.set_exception(UsageError(f"cannot read the cluster's credentials: {_first_line(error)}"))

    threading.Thread(target=run, daemon=True).start()
    try:
        async with asyncio.timeout(LOAD_SECONDS):
            return await asyncio.wrap_future(result)
    except TimeoutError:
        raise ClusterUnreachable(
            f"the kubeconfig's credential plugin gave no answer in {LOAD_SECONDS}s. Try it with kubectl"
        ) from None


def _first_line(error: Exception) -> str:
    # The rest of a YAML error quotes the file, which holds keys.
    return str(error).partition("\n")[0] or type(error).__name__


def _load(kubeconfig: str | None, context: str | None) -> Login:
    from kubernetes.client import Configuration

    settings = Configuration()
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    # kubectl passes over an empty file; the library refuses it.
    files = [Path(path).expanduser() for path in paths.split(os.pathsep)]
    if present := [str(file) for file in files if file.is_file() and file.stat().st_size]:
        namespace = _load_kubeconfig(os.pathsep.join(present), context, settings)
    elif "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig and not context:
        namespace = _load_service_account(settings)
    else:
        raise UsageError(
            f"there is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG; "
            "`gitsync sandbox` starts a cluster to try"
        )

    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Many cluster CAs lack extensions that Python 3.13 demands and kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)

    def authorization() -> str | None:
        return (settings.get_api_key_with_prefix("BearerToken") or "").strip() or None

    return Login(settings.host, namespace, tls, settings.tls_server_name, settings.proxy, authorization)


def _load_kubeconfig(paths: str, context: str | None, settings: Any) -> str:
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    # The library lets the last file choose the context; kubectl lets the first.
    merged = KubeConfigMerger(paths)
    chosen = (file.get("current-context") for file in merged.config_files.values())
    context = context or next(filter(None, chosen), None)
    known = [node["name"] for node in merged.config.value["contexts"]]
    if context not in known:
        problem = f"has no context {context!r}" if context else "chooses no context"
        raise UsageError(f"{paths} {problem}. Pass --context with one of: {', '.join(known) or '(none)'}")
    loader = KubeConfigLoader(merged.config, active_context=context, config_base_path=None)

    # A failing credential plugin is only logged, and would surface later as a bare 401.
    logged = logging.handlers.BufferingHandler(capacity=100)
    logged.addFilter(lambda entry: entry.name == "root" and entry.thread == threading.get_ident())
    logging.getLogger().addHandler(logged)
    try:
        loader.load_and_set(settings)
    finally:
        logging.getLogger().removeHandler(logged)
    if logged.buffer:
        raise ClusterUnreachable(
            f"the credential plugin of context {context!r} failed: {logged.buffer[0].getMessage()}"
        )
    return str(loader.current_context["context"].get("namespace") or "default")


def _load_service_account(settings: Any) -> str:
    from kubernetes.config.incluster_config import InClusterConfigLoader

    folder = Path(os.environ.get("GITSYNC_SERVICE_ACCOUNT_DIR", SERVICE_ACCOUNT_DIR))
    InClusterConfigLoader(str(folder / "token"), str(folder / "ca.crt")).load_and_set(settings)
    return (folder / "namespace").read_text().strip()
