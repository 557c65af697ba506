"""A real Git repository for a test to commit to."""

import subprocess
from pathlib import Path

from gitsync.model.yamltext import dump_yaml


class Repo:
    """Its branch is main."""

    def __init__(self, path):
        self.path = Path(path)
        self.url = self.path.as_uri()
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *args):
        """Standard output, stripped."""
        identity = ["-c", "user.name=gitsync tests", "-c", "user.email=tests@example.com"]
        done = subprocess.run(["git", *identity, *args], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files, message="change"):
        """Returns the SHA. A dict is written as YAML, a list as several documents, and None deletes."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                self.git("rm", "-rf", "--", name)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_encoded(content))
        self.git("add", "--all", "--force")
        self.git("commit", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")


def _encoded(content):
    if isinstance(content, dict):
        content = [content]
    if isinstance(content, list):
        content = "---\n".join(map(dump_yaml, content))
    return content.encode() if isinstance(content, str) else content
