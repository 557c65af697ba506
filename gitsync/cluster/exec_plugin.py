"""Runs a kubeconfig's credential plugin, by the protocol client.authentication.k8s.io."""

import base64
import json
import math
import os
import subprocess
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from gitsync.cluster.kubeconfig import Cluster, Context, Exec
from gitsync.model.errors import ClusterUnreachable
from gitsync.model.objects import Json
from gitsync.model.redact import protect, redact

# Long enough for a plugin that sends a person through a browser.
PLUGIN_SECONDS = 300


@dataclass(frozen=True)
class ExecCredential:
    token: str = field(repr=False)
    certificate: bytes = field(repr=False)  # followed by its key
    expires: float


def run_plugin(plugin: Exec, context: Context) -> ExecCredential:
    """Blocks. What the plugin says on standard error is shown at once: it may be waiting for a person."""
    subject = f"the credential plugin of context {context.name!r}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ClusterUnreachable(f"{subject} has interactiveMode: Always. Run this in a terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": json.dumps(request)}
    command = context.user_file.parent / plugin.command if os.sep in plugin.command else plugin.command

    said: deque[str] = deque(maxlen=4)
    reader, writer = os.pipe()
    relay = threading.Thread(target=_relay, args=(reader, said), daemon=True)
    relay.start()
    try:
        done = subprocess.run(
            [command, *plugin.args],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else writer,
            timeout=PLUGIN_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ClusterUnreachable(
            f"{subject} gave no answer in {PLUGIN_SECONDS}s. Try it with kubectl"
        ) from None
    except OSError as error:
        hint = plugin.install_hint.strip() or "Install it, or correct the kubeconfig"
        raise ClusterUnreachable(
            f"{subject} failed: cannot run {command}: {error.strerror}. {hint}"
        ) from None
    finally:
        os.close(writer)
        relay.join(timeout=1)  # A browser that the plugin started may keep the pipe open.
    if done.returncode:
        words = " ".join("".join(said).split())[-500:] or f"exit status {done.returncode}"
        raise ClusterUnreachable(f"{subject} failed: {words}")
    try:
        return _credential(json.loads(done.stdout), plugin.api_version)
    except (ValueError, TypeError) as error:
        raise ClusterUnreachable(
            f"{subject} failed: cannot decode its answer ({error}). Try it with kubectl"
        ) from None


def _relay(pipe: int, said: deque[str]) -> None:
    with open(pipe, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            said.append(text := redact(chunk.decode(errors="replace")))
            print(text, end="", file=sys.stderr, flush=True)


def _cluster_info(cluster: Cluster) -> Json:
    settings = {each.name: each.extension for each in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(cluster.authority() or b"").decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = {"config": settings.get("client.authentication.k8s.io/exec")}
    return {key: value for key, value in info.items() if value} | config


def _credential(answer: object, version: str) -> ExecCredential:
    match answer:
        case {"apiVersion": given, "status": dict(status)} if given == version:
            token, certificate, key, expiry = (
                str(status.get(name) or "")
                for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
            )
        case _:
            raise ValueError(f"it is no ExecCredential of {version} with a status")
    protect(token)
    protect(key)
    if bool(certificate) != bool(key) or not (token or certificate):
        raise ValueError("it needs a token, or a certificate with its key")
    expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    if not certificate:
        return ExecCredential(token, b"", expires)
    from cryptography.x509 import load_pem_x509_certificate

    # A load balancer may answer an expired certificate with a broken handshake, and never with a 401.
    valid_until = load_pem_x509_certificate(certificate.encode()).not_valid_after_utc.timestamp()
    return ExecCredential(token, f"{certificate}\n{key}".encode(), min(expires, valid_until))
