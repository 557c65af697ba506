"""A real Gitea on loopback, in offline mode."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx

from gitsync.tools.install import ensure_program
from tests.support.sshd import free_port
from tests.support.waiting import eventually

CONFIG = """\
RUN_USER = {user}
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DOMAIN = 127.0.0.1
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


class Gitea:
    """`with Gitea() as gitea`. Its one user, `owner`, has `token`. The methods block."""

    owner = "acme"

    def __enter__(self):
        with ExitStack() as cleanup:
            self._start(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gitea-"))), cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def create_repo(self, name):
        """An empty private repository. Gives its clone URL."""
        body = {"name": name, "private": True, "default_branch": "main"}
        return self._call("POST", "/user/repos", body)["clone_url"]

    def add_webhook(self, name, url, secret, content_type="json"):
        config = {"url": url, "secret": secret, "content_type": content_type}
        body = {"type": "gitea", "active": True, "events": ["push", "delete"], "config": config}
        self._call("POST", f"/repos/{self.owner}/{name}/hooks", body)

    def push(self, repo, name, refspec="main"):
        """Pushes a tests.support.repo.Repo."""
        url = f"{self.url}/{self.owner}/{name}.git"
        repo.git("-c", f"http.extraHeader=Authorization: token {self.token}", "push", "--force", url, refspec)

    def statuses(self, name, revision):
        """Oldest first. Each has `context`, `status` and `description`."""
        found = self._call("GET", f"/repos/{self.owner}/{name}/statuses/{revision}")
        return sorted(found, key=lambda status: status["id"])

    def _call(self, method, path, body=None):
        headers = {"Authorization": f"token {self.token}"}
        response = httpx.request(method, self.api_url + path, json=body, headers=headers, timeout=60)
        assert response.is_success, response.text
        return response.json()

    def _start(self, home, cleanup):
        program, user = ensure_program("gitea"), pwd.getpwuid(os.geteuid())
        options = {"cwd": home, "env": {"PATH": os.environ["PATH"], "HOME": str(home)}}
        if user.pw_uid == 0:
            # Gitea does not run as root, and another user cannot reach root's tools.
            program, user = shutil.copy(program, home), pwd.getpwnam("nobody")
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        options["env"]["USER"] = user.pw_name
        port, config = free_port(), home / "app.ini"
        self.url = f"http://127.0.0.1:{port}"
        self.api_url = f"{self.url}/api/v1"
        config.write_text(CONFIG.format(user=user.pw_name, home=home, port=port))
        for path in (home, config):
            os.chown(path, user.pw_uid, -1)
        gitea = [program, "--config", config, "--work-path", home]

        def run(*arguments):
            done = subprocess.run(
                [*gitea, *arguments], capture_output=True, text=True, timeout=120, **options
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        run("migrate")
        account = [f"--username={self.owner}", "--email=acme@example.com", "--must-change-password=false"]
        made = run("admin", "user", "create", *account, f"--password={secrets.token_hex()}", "--access-token")
        self.token = next(line.split()[-1] for line in made.splitlines() if "Access token" in line)
        log = home / "log.txt"
        with log.open("w") as output:
            process = subprocess.Popen([*gitea, "web"], stdout=output, stderr=output, **options)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        eventually(lambda: process.poll() is not None or self._is_up(), timeout=90)
        assert process.poll() is None, log.read_text()

    def _is_up(self):
        try:
            return httpx.get(f"{self.url}/api/healthz").is_success
        except httpx.TransportError:
            return False
