"""`make e2e`: gitsync in its own pods, on a real node. Arguments go to pytest."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from gitsync.tools.install import ensure_program
from gitsync.tools.locations import tools_dir
from tests.e2e import isolation
from tests.e2e.folders import CACHE, CHECKOUT, DEBIAN, LOGS
from tests.support.programs import provided

# The Debian package of each program that must be on PATH.
NEEDED = {"buildah": "buildah", "debootstrap": "debootstrap", "ip": "iproute2", "unshare": "util-linux"}
# Only unpacked: installing containerd would start a service, or displace Docker's.
UNPACKED = ("containerd", "runc", "containernetworking-plugins", "busybox-static")


def check_machine():
    if sys.platform != "linux" or os.geteuid() != 0:
        sys.exit("make e2e needs root on Linux, to run a kubelet.")
    if not shutil.which("apt-get"):
        sys.exit("make e2e needs Debian 12, from which it takes containerd.")
    if missing := [package for program, package in NEEDED.items() if not shutil.which(program)]:
        sys.exit(f"make e2e needs more programs. Run: apt-get install {' '.join(missing)}")
    if "memory" not in isolation.own_cgroups():
        sys.exit("make e2e needs cgroup v1. Boot with systemd.unified_cgroup_hierarchy=0.")


def install_programs():
    provided()
    for name in ("etcd", "kube-apiserver", "gitea", "oras"):
        ensure_program(name)
    if not DEBIAN.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", *UNPACKED]
            if subprocess.run(download, cwd=folder).returncode:
                sys.exit(f"Cannot download {', '.join(UNPACKED)}. Run apt-get update, then try again.")
            for package in list(Path(folder).glob("*.deb")):
                subprocess.run(["dpkg", "--extract", package, "root"], cwd=folder, check=True)
            shutil.move(f"{folder}/root", DEBIAN)


def build_and_test(arguments):
    build = [sys.executable, "-m", "tests.e2e.images"]
    test = [sys.executable, "-m", "pytest", "tests/e2e/scenarios.py", "-v", "--tb=short"]
    test += ["-p", "no:cacheprovider", "-p", "no:hypothesispytest", "--timeout=600", *arguments]
    folders = {"visible": [CHECKOUT, tools_dir()], "writable": CACHE}
    return isolation.run(build, **folders, online=True) or isolation.run(test, **folders, online=False)


def main():
    check_machine()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        install_programs()
        shutil.rmtree(LOGS, ignore_errors=True)
        LOGS.mkdir()
        before = isolation.traces()
        try:
            code = build_and_test(sys.argv[1:])
        except KeyboardInterrupt:
            code = 130
        left = sorted(isolation.traces() - before)
    print(f"The logs are in {LOGS}.")
    print("\n  ".join(["The run left this behind:", *left]) if left else "The run left nothing behind.")
    return code or int(bool(left))


if __name__ == "__main__":
    sys.exit(main())
