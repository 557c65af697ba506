"""Starting, restarting and ending a sandbox, and what it may dial."""

import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gitsync.model.errors import ToolError
from gitsync.sandbox.sandbox import CONTROL_PLANE_PROGRAMS, Sandbox
from gitsync.sandbox.scheduling import NODE_NAME
from gitsync.tools.catalog import PROGRAMS
from gitsync.tools.locations import completion_mark, package_dir
from tests.support.manifests import config_map
from tests.support.waiting import eventually

COMMAND = "import typer; from gitsync.cli.sandbox import sandbox; typer.run(sandbox)"


def processes_using(directory):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if bytes(directory) in command_line.read_bytes():
                found.append(command_line.parent.name)
    return found


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_the_command_leaves_nothing_behind(stop_signal, exit_code):
    with subprocess.Popen([sys.executable, "-c", COMMAND], stdout=subprocess.PIPE, text=True) as command:
        try:
            kubeconfig = Path(command.stdout.readline().strip())
            assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600
            assert stat.S_IMODE(kubeconfig.parent.stat().st_mode) == 0o700
            assert len(processes_using(kubeconfig.parent)) == len(CONTROL_PLANE_PROGRAMS) + 1
        finally:
            command.send_signal(stop_signal)
    assert command.returncode == exit_code
    eventually(lambda: not processes_using(kubeconfig.parent) and not kubeconfig.parent.exists())


def test_a_program_that_dies_is_named_with_its_last_words(tmp_path, monkeypatch):
    monkeypatch.setenv("GITSYNC_TOOLS_DIR", str(tmp_path))
    for name in CONTROL_PLANE_PROGRAMS:
        program = package_dir(PROGRAMS[name].package) / "bin" / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text("#!/bin/sh\necho no space left >&2\nexit 3\n")
        program.chmod(0o700)
        completion_mark(PROGRAMS[name].package).touch()
    sandbox = Sandbox()
    with pytest.raises(ToolError, match=r"exited with code 3 \(no space left\)"), sandbox:
        pass
    assert not sandbox.directory.exists()


def test_objects_and_the_node_survive_a_restart(fresh_cluster):
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main", "image": "web:1"}]}}
    fresh_cluster.create(pod | {"metadata": {"name": "before"}})
    fresh_cluster.sandbox.restart_api_server()
    fresh_cluster.create(pod | {"metadata": {"name": "after"}})
    eventually(lambda: [pod["status"]["phase"] for pod in fresh_cluster.list("Pod")] == ["Running"] * 2)


def test_a_restore_takes_objects_and_versions_back_and_the_node_goes_on(fresh_cluster):
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main", "image": "web:1"}]}}
    fresh_cluster.create(pod | {"metadata": {"name": "before"}})
    fresh_cluster.sandbox.back_up_etcd()
    for number in range(200):
        lost = fresh_cluster.create(config_map(f"lost-{number}"))
    fresh_cluster.sandbox.restore_etcd()
    after = fresh_cluster.create(pod | {"metadata": {"name": "after"}})
    assert fresh_cluster.get("ConfigMap", "lost-0") is None
    assert int(after["metadata"]["resourceVersion"]) < int(lost["metadata"]["resourceVersion"])
    eventually(lambda: [pod["status"]["phase"] for pod in fresh_cluster.list("Pod")] == ["Running"] * 2)


def test_the_api_server_dials_nothing_in_the_cluster(cluster, namespace):
    """Services, pods and nodes share one route, and only a node may have a loopback address."""
    spec = {"nodeName": NODE_NAME, "containers": [{"name": "main", "image": "web:1"}]}
    cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": namespace}, "spec": spec}
    )
    with socket.create_server(("127.0.0.1", 0)) as kubelet:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.getsockname()[1]}},
        }
        cluster.patch("Node", NODE_NAME, None, {"status": status}, subresource="status")
        try:
            logs = cluster.request("GET", cluster.path("Pod", "a", namespace) + "/log")
        finally:
            cluster.patch("Node", NODE_NAME, None, {"status": {"addresses": None}}, subresource="status")
        assert "no-cluster-network" in logs.text
        kubelet.setblocking(False)
        with pytest.raises(BlockingIOError):
            kubelet.accept()
