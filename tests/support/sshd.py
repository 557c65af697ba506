"""A real OpenSSH server on loopback that lets one key in, as the current user."""

import getpass
import os
import socket
import subprocess
from pathlib import Path

from tests.support.programs import need
from tests.support.waiting import eventually

CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey {home}/host
AuthorizedKeysFile {home}/client.pub
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
DisableForwarding yes
PermitUserRC no
AcceptEnv GIT_PROTOCOL
"""


def new_key(path):
    """Writes a private key, and gives the public one."""
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """`with Sshd(folder) as server`."""

    def __init__(self, home):
        # As root, sshd wants an account and a folder that only the system's package makes.
        self._program = os.path.realpath(need("sshd", path="/usr/sbin" if os.geteuid() == 0 else None))
        self.home, self.port = Path(home), free_port()
        self.key, self.known_hosts = self.home / "client", self.home / "known hosts"
        new_key(self.key)
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {new_key(self.home / 'host')}\n")
        (self.home / "config").write_text(CONFIG.format(port=self.port, home=self.home))

    def url(self, path):
        return f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}{path}"

    def __enter__(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # its service would make this
        log = self.home / "log"
        log.touch()
        self._process = subprocess.Popen([self._program, "-D", "-f", self.home / "config", "-E", log])
        eventually(lambda: "Server listening" in log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, log.read_text()
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
