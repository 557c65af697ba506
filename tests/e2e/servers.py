"""The Git server, the registry and Slack, where pods can reach them."""

import subprocess
import threading
from http.server import ThreadingHTTPServer
from unittest.mock import patch

from gitsync.tools.install import ensure_program
from tests.e2e.images import BUSYBOX, archive_of
from tests.e2e.node import ADDRESS
from tests.support import gitea, slack

SSH_PORT = 2222
_SSH = f"""\
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = {ADDRESS}
SSH_PORT = {SSH_PORT}
SSH_SERVER_HOST_KEYS = ssh/gitea.ed25519"""


class Gitea(gitea.Gitea):
    """Also serves SSH, and holds the image `registry`/busybox:1."""

    def __enter__(self):
        config = (
            gitea.CONFIG.replace("HTTP_ADDR = 127.0.0.1", "HTTP_ADDR = 0.0.0.0")
            .replace("\nROOT_URL = http://127.0.0.1", f"\nROOT_URL = http://{ADDRESS}")
            .replace("DISABLE_SSH = true", _SSH)
            .replace("ALLOWED_HOST_LIST = loopback", "ALLOWED_HOST_LIST = private")
        )
        with patch.object(gitea, "CONFIG", config):
            super().__enter__()
        self.registry = f"{self.url.removeprefix('http://')}/{self.owner}"
        copy = [ensure_program("oras"), "copy", "--from-oci-layout", f"{archive_of(BUSYBOX)}:1"]
        login = ["--to-plain-http", f"--to-username={self.owner}", f"--to-password={self.token}"]
        done = subprocess.run([*copy, *login, f"{self.registry}/busybox:1,2"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return self

    def set_webhook(self, name, url, secret):
        """In place of the repository's other webhooks."""
        hooks = f"/repos/{self.owner}/{name}/hooks"
        for each in self._call("GET", hooks):
            self._call("PATCH", f"{hooks}/{each['id']}", {"active": False})
        self.add_webhook(name, url, secret)

    def ssh_url(self, name):
        return f"ssh://git@{ADDRESS}:{SSH_PORT}/{self.owner}/{name}.git"

    def ssh_login(self, folder):
        """A private key that may fetch, and the text of a known_hosts file."""
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
        self._call("POST", "/user/keys", {"title": "gitsync", "key": (folder / "key.pub").read_text()})
        scan = ["ssh-keyscan", "-p", str(SSH_PORT), ADDRESS]
        return (folder / "key").read_text(), subprocess.check_output(scan, text=True)


class Slack(slack.Slack):
    def __init__(self):
        super().__init__()
        server = ThreadingHTTPServer((ADDRESS, self._server.server_port), self._server.RequestHandlerClass)
        server.answer = self._answer
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = self.url.replace("127.0.0.1", ADDRESS)
