"""Runs a command where it cannot change the machine, and lists what a node would leave on it."""

import os
import re
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.waiting import eventually

CGROUP = "gitsync-e2e"
# The kubelet rewrites these, and no namespace covers them.
SYSCTLS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)
_CGROUPS = Path("/sys/fs/cgroup")
_SHARED_FOLDERS = ("/etc", "/opt", "/run", "/tmp", "/usr/libexec", "/var/lib", "/var/log", "/var/tmp")
# Other programs use those folders meanwhile, so only what a node or a build would name is counted.
_OF_A_NODE = re.compile(rf"{CGROUP}|buildah|cni|container|k8s|kube|netns|pods|runc")


def own_cgroups():
    """This process's folder in each cgroup v1 hierarchy, by the hierarchy's controllers."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {name: _CGROUPS / name.removeprefix("name=") / path[1:] for _, name, path in lines if name}


def run(command, *, visible, writable, online):
    """Returns the exit code. All its processes end with it, and it can write only to `writable`."""
    with ExitStack() as cleanup:
        # Below our own, so that whatever limits this process limits the node too.
        groups = {name: own / f"{CGROUP}-{os.getpid()}" for name, own in own_cgroups().items()}
        for name, group in groups.items():
            group.mkdir()
            cleanup.callback(_remove_cgroup, group)
            for setting in ("cpuset.cpus", "cpuset.mems") if name == "cpuset" else ():
                (group / setting).write_text((group.parent / setting).read_text())
            if "cpu" in name.split(","):  # By default all of its processes together would weigh as one.
                (group / "cpu.shares").write_text("8192")

        def join():
            for group in groups.values():
                (group / "cgroup.procs").write_text("0")

        namespaces = ["--mount", "--pid", "--cgroup", "--ipc", "--uts", *([] if online else ["--net"])]
        unshare = ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, "--kill-child", "--mount-proc"]
        settings = {
            "E2E_CACHE": str(writable),
            "E2E_VISIBLE": os.pathsep.join(map(str, visible)),
            "E2E_CONTROLLERS": " ".join(groups),
            "E2E_SYSCTLS": " ".join(SYSCTLS),
            "TMPDIR": "/tmp",
        }
        script = Path(__file__).with_name("private_mounts.sh")
        process = subprocess.Popen([*unshare, script, *command], env=os.environ | settings, preexec_fn=join)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        return process.wait()


def _remove_cgroup(group):
    def is_removed():
        with suppress(OSError):  # busy, until the kernel has ended the namespace's last process
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()
        return not group.exists()

    with suppress(AssertionError):  # `traces` tells of it
        eventually(is_removed)


def traces():
    """A line for each thing that a node could add to this machine, or change on it."""
    found = {f"mount {line}" for line in Path("/proc/self/mounts").read_text().splitlines()}
    found |= {f"network interface {name}" for _, name in socket.if_nameindex()}
    for name in (*SYSCTLS, "net/ipv4/ip_forward"):
        found.add(f"sysctl {name} = {Path('/proc/sys', name).read_text().strip()}")
    found |= {f"cgroup {folder}" for folder, _, _ in os.walk(_CGROUPS) if _OF_A_NODE.search(folder)}
    files = (path for folder in _SHARED_FOLDERS for path in Path(folder).glob("*"))
    found |= {f"file {path}" for path in files if _OF_A_NODE.match(path.name)}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if CGROUP in (process / "cgroup").read_text():
                found.add(f"process {process.name} {(process / 'comm').read_text().strip()}")
    return found
