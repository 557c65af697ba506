"""Builds the images of a run into archives. One whose sources are unchanged is kept."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.e2e.folders import CACHE, CHECKOUT, DEBIAN, IMAGES, LOGS

RELEASE = "e6f3351"
CURRENT, RELEASED, PAUSE = "localhost/gitsync:current", f"localhost/gitsync:{RELEASE}", "localhost/pause:1"
BUSYBOX = "localhost/busybox:1"
_BUSYBOX = 'FROM scratch\nCOPY busybox /bin/\nRUN ["/bin/busybox", "--install", "-s", "/bin"]\n'
_SOURCES = (
    "Dockerfile",
    "scripts/image.sh",
    ".dockerignore",
    "README.md",
    "constraints.txt",
    "pyproject.toml",
    "gitsync",
)


def archive_of(image):
    return IMAGES / f"{image.removeprefix('localhost/').replace(':', '-')}.tar"


def export_release(folder, *paths):
    folder.mkdir()
    done = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE, *paths], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"The upgrade starts from commit {RELEASE}. If this clone is shallow: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", folder], input=done.stdout, check=True)
    return folder


def _run(*command, **variables):
    settings = {"STORAGE_DRIVER": "overlay", "BUILDAH_ISOLATION": "chroot", "BUILDAH_LAYERS": "true"}
    log = LOGS / "build.log"
    with log.open("a") as output:
        done = subprocess.run(command, env=os.environ | settings | variables, stdout=output, stderr=output)
    if done.returncode:
        sys.exit(f"{log.read_text()[-3000:]}\nThe build failed. All of its output is in {log}.")


def _digest(context, names):
    files = (path for name in names for path in (context / name, *sorted((context / name).rglob("*"))))
    digest = hashlib.sha256()
    for path in files:
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(context)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _provide(image, digest, build, transport="docker-archive"):
    archive = archive_of(image)
    stamp = archive.with_suffix(".sources")
    if not (stamp.exists() and archive.exists() and stamp.read_text() == digest):
        print(f"Building {image}", flush=True)
        for stale in (stamp, archive):
            stale.unlink(missing_ok=True)
        _run(*build, IMAGE=image)
        name = image if transport == "docker-archive" else image.rpartition(":")[2]
        _run("buildah", "push", image, f"{transport}:{archive}:{name}")
        stamp.write_text(digest)


def build(work):
    released = export_release(work / "released")
    shutil.copy(CHECKOUT / "scripts/image.sh", released / "scripts")  # this one can keep layers
    for image, context in ((CURRENT, CHECKOUT), (RELEASED, released)):
        _provide(image, _digest(context, _SOURCES), [context / "scripts/image.sh", "build"])

    shutil.copy(DEBIAN / "bin/busybox", work)
    for image, command, transport in (
        (PAUSE, '["/bin/sleep", "inf"]', "docker-archive"),
        (BUSYBOX, '["/bin/sh"]', "oci-archive"),
    ):
        (work / "Dockerfile").write_text(f"{_BUSYBOX}CMD {command}\n")
        digest = _digest(work, ["Dockerfile", "busybox"])
        _provide(image, digest, ["buildah", "bud", "--tag", image, work], transport)
    _run("buildah", "rmi", "--prune")


if __name__ == "__main__":
    for folder in (IMAGES, CACHE / "buildah"):
        folder.mkdir(exist_ok=True)
    # Buildah keeps its layers below /var/lib, which is private here.
    Path("/var/lib/containers").mkdir()
    subprocess.run(["mount", "--bind", CACHE / "buildah", "/var/lib/containers"], check=True)
    with tempfile.TemporaryDirectory() as name:
        build(Path(name))
