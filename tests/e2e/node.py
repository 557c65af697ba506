"""A cluster of one real node: the sandbox's control plane, with a scheduler, a kubelet and containerd.

It runs only inside the namespaces of isolation.py, and ends with them.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from gitsync.model.objects import dig
from gitsync.sandbox.commands import ADMIN, Commands
from gitsync.sandbox.folder import Folder
from gitsync.tools.install import ensure_program
from tests.e2e.folders import DEBIAN, LOGS
from tests.e2e.images import CURRENT, PAUSE, RELEASED, archive_of
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

# The API server listens at the address of the Service `kubernetes` itself, so no kube-proxy is needed.
ADDRESS = "10.96.0.1"
_SOCKET = "/run/containerd/containerd.sock"
_CONTAINERD = """\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{debian}/usr/lib/cni"
conf_dir = "{folder}/cni"
"""
_POD_NETWORK = {
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "failSwapOn": False,
    "resolvConf": "",
    "clusterDNS": [ADDRESS],  # nothing answers there, but without one every pod gets a warning Event
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "syncFrequency": "10s",  # how soon a mounted ConfigMap follows a change
}


class Node:
    """Has the attributes of a Sandbox, so that `cluster` is the usual admin client."""

    def __init__(self, directory):
        self.directory, self._folder = directory, Folder(directory)
        self._commands = Commands(self._folder, audit=True)
        self.server, self.token = f"https://{ADDRESS}", self._commands.tokens[ADMIN]
        self.kubeconfig, self.ca_file = self._folder.kubeconfig, self._folder.ca_file
        self.audit_log = self._folder.audit_log
        self._processes = {}
        self._path = {"PATH": f"{DEBIAN}/usr/bin:{DEBIAN}/usr/sbin:{os.environ['PATH']}"}

    def start(self):
        self._start_containerd()
        images = [self._import(image) for image in (PAUSE, CURRENT, RELEASED)]
        self._start_control_plane()
        assert [each.wait() for each in images] == [0] * len(images), f"See {LOGS}/ctr.log"
        config = self._folder.write("kubelet.json", json.dumps(_KUBELET))
        flags = [f"--config={config}", f"--kubeconfig={self.kubeconfig}", f"--node-ip={ADDRESS}"]
        self._spawn(_kubernetes("kubelet"), *flags, "--hostname-override=node")
        self._wait(lambda: (node := self.cluster.get("Node", "node")) and not dig(node, "spec", "taints"))

    def _start_containerd(self):
        (self.directory / "cni").mkdir()
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [_POD_NETWORK]}
        self._folder.write("cni/pods.conflist", json.dumps(network))
        config = _CONTAINERD.format(pause=PAUSE, debian=DEBIAN, folder=self.directory)
        self._spawn(
            DEBIAN / "usr/bin/containerd", f"--config={self._folder.write('containerd.toml', config)}"
        )
        self._wait(Path(_SOCKET).exists)
        # The kubelet manages no cgroup for all pods here, so it does not give them their share of the CPU.
        for hierarchy in Path("/sys/fs/cgroup").glob("*/cpu.shares"):
            (hierarchy.parent / "k8s.io").mkdir()
            (hierarchy.parent / "k8s.io/cpu.shares").write_text("8192")

    def _import(self, image):
        with (LOGS / "ctr.log").open("a") as log:
            command = [DEBIAN / "usr/bin/ctr", "--namespace=k8s.io", "images", "import", archive_of(image)]
            return subprocess.Popen(command, stdout=log, stderr=log)

    def _start_control_plane(self):
        commands = self._commands
        self._spawn(ensure_program("etcd"), *commands.etcd())
        # Of a flag that is given twice, the later one counts.
        reachable = [f"--bind-address={ADDRESS}", f"--advertise-address={ADDRESS}", "--secure-port=443"]
        reachable.append(f"--service-cluster-ip-range={ADDRESS}/16")
        self._spawn(_kubernetes("kube-apiserver"), *commands.api_server(), *reachable)
        self.kubeconfig.write_text(self.kubeconfig.read_text().replace(commands.server, self.server))
        commands.server = self.server
        self._wait(self._is_serving)
        flags = [each for each in commands.controller_manager() if not each.startswith("--controllers=")]
        self._spawn(_kubernetes("kube-controller-manager"), *flags)
        alone = ["--secure-port=0", "--leader-elect=false"]
        self._spawn(_kubernetes("kube-scheduler"), f"--kubeconfig={self.kubeconfig}", *alone)

    def _is_serving(self):
        with suppress(OSError, httpx.TransportError):  # it writes its certificate first
            self.cluster = Cluster(self)
            return self.cluster.request("GET", "/readyz").is_success

    def _spawn(self, program, *arguments):
        with (LOGS / f"{program.name}.log").open("w") as log:
            self._processes[program.name] = subprocess.Popen(
                [program, *arguments], env=self._path, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _wait(self, condition):
        def holds():
            for name, process in self._processes.items():
                assert process.poll() is None, f"{name} ended:\n{(LOGS / f'{name}.log').read_text()[-2000:]}"
            return condition()

        eventually(holds, timeout=90)


def set_up_network():
    is_private = "E2E_CACHE" in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]
    assert is_private, "Run this with make e2e, which gives it namespaces of its own."
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{ADDRESS}/32", "dev", "lo"], check=True)


def keep_pod_logs():
    """The kubelet removes a pod's logs with the pod, perhaps during the copy."""
    with suppress(shutil.Error, FileNotFoundError):
        shutil.copytree("/var/log/pods", LOGS / "pods", dirs_exist_ok=True)
    return LOGS / "pods"


def _kubernetes(name):
    return ensure_program("kube-apiserver").with_name(name)
