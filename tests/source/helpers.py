import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from gitsync.config.app import App
from gitsync.model.errors import SourceError

needs_proc = pytest.mark.skipif(not Path("/proc/self").exists(), reason="there is no /proc")


def app(repo, **fields):
    return App(name="shop", repo=str(getattr(repo, "url", repo)), **fields)


def text(snapshot, path="a.yaml"):
    return snapshot.tree.read([path], 2**24)[0].decode()


async def refusal(call):
    with pytest.raises(SourceError) as caught:
        await call
    return str(caught.value)


def add_commits(repo, contents, path="a.yaml"):
    """Many commits on main, quickly. The work tree is left behind."""
    script = b""
    for number, content in enumerate(contents):
        script += b"commit refs/heads/main\ncommitter tests <tests@example.com> 1700000000 +0000\ndata 0\n"
        script += b"" if number else b"from refs/heads/main^0\n"
        script += b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input=script, check=True)
    return repo.git("rev-parse", "main")


def disk_use(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def git_processes(cache):
    """The command lines of every process that works on this cache, helpers included."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(f"GIT_DIR={cache}") in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text())
    return found


def add_submodule(repo, path, url, revision):
    for key, value in {"path": path, "url": url}.items():
        repo.git("config", "--file=.gitmodules", f"submodule.{path}.{key}", value)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{revision},{path}")
    repo.git("add", ".gitmodules")
    repo.git("commit", "-m", f"Add {path}")
    return repo.git("rev-parse", "HEAD")
