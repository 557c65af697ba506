"""The real Argo CD beside a sandbox, with a network of its own: its controller listens on every address."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import orjson
import pytest

from gitsync.sandbox.sandbox import Sandbox
from gitsync.tools.install import ensure_program
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

HOME = "argocd"
OWN_CLUSTER = "https://kubernetes.default.svc"
TRACKING = "argocd.argoproj.io/tracking-id"

_NEW_NETWORK, _SET_FLAGS, _UP = 0x40000000, 0x8914, 1
_REDIS, _REPOSITORIES, _SERVER = 6379, 8081, 8080


def resource(kind, name, spec):
    metadata = {"name": name, "namespace": HOME}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def application(name, namespace="shop", **spec):
    destination = {"server": OWN_CLUSTER, "namespace": namespace}
    return resource("Application", name, {"project": "default", "destination": destination} | spec)


@contextmanager
def _loopback_alone():
    """For this thread, and for the threads and processes that it starts."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as outer:
        if libc.unshare(_NEW_NETWORK):
            pytest.skip("Argo CD runs only in a network namespace, and making one takes root")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            assert libc.setns(outer.fileno(), _NEW_NETWORK) == 0


@contextmanager
def running_argocd(corpus, folder, flags=(), variables=None):
    """Redis, and the repository server with these flags. The caller starts any other part."""
    programs = {name: ensure_program(name) for name in ("argocd", "redis-server")}
    with (
        _loopback_alone(),
        Sandbox(audit=True) as sandbox,
        closing(Cluster(sandbox)) as cluster,
        ExitStack() as stack,
    ):
        definitions = corpus / "argocd-applicationsets/manifests/crds"
        yield ArgoCd(cluster, programs, folder, stack, definitions, flags, variables or {})


class Refused(Exception):
    pass


class ArgoCd:
    def __init__(self, cluster, programs, folder, stack, definitions, flags, variables):
        self.cluster, self._programs, self._folder, self._stack = cluster, programs, folder, stack
        self._variables, self.pids = variables, []
        self._http = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{_SERVER}/api/v1", trust_env=False, timeout=120)
        )
        self._install(definitions)
        self._start("redis-server", "--bind", "127.0.0.1", "--save", "")
        addresses = ("--address=127.0.0.1", "--metrics-address=127.0.0.1")
        self._start_part("repo-server", *addresses, "--disable-tls", *flags)
        for port in (_REDIS, _REPOSITORIES):
            eventually(lambda port=port: _listens(port), 60)

    def start_server(self):
        self._start_client("server", "--address=127.0.0.1", "--insecure", "--disable-auth")
        eventually(lambda: _listens(_SERVER), 60)

    def start_controller(self, *flags):
        self._start_client("application-controller", "--commit-server=127.0.0.1:8086", *flags)

    def register(self, name, server, labels):
        """A cluster for generators to find. Nothing calls it."""
        labels = labels | {"argocd.argoproj.io/secret-type": "cluster"}
        metadata = {"name": name, "namespace": HOME, "labels": labels}
        data = {"name": name, "server": server, "config": "{}"}
        self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})

    def generate(self, application_set):
        """Its Applications. Raises Refused."""
        answer = self._http.post("/applicationsets/generate", json={"applicationSet": application_set})
        return _answer(answer).get("applications") or []

    def manifests(self, body):
        """The objects of an Application. Raises Refused."""
        self.cluster.create(body)
        name = body["metadata"]["name"]
        eventually(lambda: self._is_listed(name))
        answer = _answer(self._http.get(f"/applications/{name}/manifests"))
        return [_untracked(orjson.loads(text)) for text in answer.get("manifests") or ()]

    def _is_listed(self, name):
        listed = _answer(self._http.get("/applications")).get("items") or ()
        return any(each["metadata"]["name"] == name for each in listed)

    def _install(self, definitions):
        cluster = self.cluster
        cluster.kubectl("apply", "--server-side", "-k", definitions)
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}})
        shared = {"namespace": HOME, "labels": {"app.kubernetes.io/part-of": "argocd"}}
        for kind, name in (("ConfigMap", "cm"), ("ConfigMap", "rbac-cm"), ("Secret", "secret")):
            cluster.apply({"apiVersion": "v1", "kind": kind, "metadata": shared | {"name": f"argocd-{name}"}})
        cluster.patch("Secret", "argocd-secret", HOME, {"stringData": {"server.secretkey": "for tests"}})
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        cluster.apply(resource("AppProject", "default", anything))

    def _start_client(self, part, *arguments):
        repositories = [f"--repo-server=127.0.0.1:{_REPOSITORIES}", "--repo-server-plaintext"]
        self._start_part(
            part, f"--kubeconfig={self.cluster.kubeconfig}", "-n", HOME, *repositories, *arguments
        )

    def _start_part(self, part, *arguments):
        self._start("argocd", f"--redis=127.0.0.1:{_REDIS}", *arguments, name=f"argocd-{part}")

    def _start(self, program, *arguments, name=None):
        variables = self._variables | {
            "ARGOCD_BINARY_NAME": name,
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_PLUGINSOCKFILEPATH": self._folder,
            "KUBECONFIG": self.cluster.kubeconfig,
            "HOME": self._folder,
            "TMPDIR": self._folder,
        }
        with (self._folder / f"{name or program}.log").open("w") as log:
            process = subprocess.Popen(
                [self._programs[program], *arguments],
                env=os.environ | {key: str(value) for key, value in variables.items()},
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )
        self.pids.append(process.pid)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _answer(response):
    if not response.is_success:
        raise Refused(response.text)
    return response.json()


def _untracked(body):
    notes = body["metadata"].pop("annotations", {})
    notes.pop(TRACKING, None)
    body["metadata"] |= {"annotations": notes} if notes else {}
    return body
