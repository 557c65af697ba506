"""Pinned charts from HTTP and OCI repositories, pulled by Helm once and kept in the cache."""

import asyncio
import base64
import hashlib
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import orjson

from gitsync.config.rendering import Helm
from gitsync.model.errors import ManifestError, ToolError
from gitsync.model.redact import protect
from gitsync.render.archive import unpack_chart
from gitsync.render.checkout import MAX_FILE_BYTES, refusal
from gitsync.render.job import Job
from gitsync.render.reads import Kind, Subject
from gitsync.render.workspace import Layout, network_settings, workspace
from gitsync.source.urls import host_of
from gitsync.tools.locations import cache_dir, find_program

TIMEOUT = 120
UNUSED_DAYS_KEPT = 30

_EXACT = re.compile(r"v?\d+\.\d+\.\d+(?:-[\w.-]+)?(?:\+[\w.-]+)?", re.ASCII)
_pulling: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class Pinned(NamedTuple):
    repository: str
    name: str
    version: str


def is_exact(version: str) -> bool:
    return bool(_EXACT.fullmatch(version))


async def download(job: Job, chart: Pinned, where: str) -> bytes:
    """The chart's archive."""
    chart = chart._replace(repository=chart.repository.rstrip("/"))
    if not re.fullmatch(r"(?:https?|oci)://[^\s/]+\S*", chart.repository):
        fix = "Write its https:// or oci:// address; names from `helm repo add` are not known here."
        raise refusal(where, f"{chart.repository!r} is not a chart repository", fix)
    if "@" in chart.repository.split("/")[2]:
        fix = "Give `helm.repo`, `helm.username` and `helm.password` on the app."
        raise refusal(where, "the chart repository's address holds credentials", fix)
    if not re.fullmatch(r"\w[\w./-]*", chart.name) or not is_exact(chart.version):
        fix = "Pin it, as in `version: 1.2.3`, so that a commit always gives the same objects."
        raise refusal(where, f"the chart {chart.name} needs a plain name and an exact version", fix)
    # Credentials go only to the repository that they are for, and only their holder gets its cached charts.
    own = (job.app.helm.repo or "").rstrip("/") == chart.repository
    access = job.app.helm if own else Helm()
    key = repr((chart, access.username, access.password))
    cached = cache_dir() / "charts" / f"{hashlib.sha256(key.encode()).hexdigest()}.tgz"
    subject = Subject(Kind.CHART, f"{chart.repository}/{chart.name}:{chart.version}")
    with job.reads.reading(subject, version=chart.version):
        async with _pulling.setdefault(cached, asyncio.Lock()):
            if archive := await asyncio.to_thread(_recall, cached):
                return archive
            archive = await _pull(chart, access, where)
            await asyncio.to_thread(unpack_chart, archive, where)  # Helm saves a proxy's error page too.
            await asyncio.to_thread(_store, cached, archive)
            return archive


async def _pull(chart: Pinned, access: Helm, where: str) -> bytes:
    helm, env, layout = str(find_program("helm")), network_settings(), Layout()
    password = access.password.read() if access.password else ""
    trust = ["--ca-file", str(Path(access.ca_file).expanduser().absolute())] if access.ca_file else []
    pull = [helm, "pull", f"--version={chart.version}", *trust]
    # The password goes by file or standard input: arguments are visible to every user of the machine.
    if chart.repository.startswith("oci://"):
        login = f"{access.username or ''}:{password}"
        protect(login if password else "")
        auths = {urlsplit(chart.repository).netloc: {"auth": base64.b64encode(login.encode()).decode()}}
        layout.files["registry.json"] = orjson.dumps({"auths": auths if password else {}})
        pull += ["--registry-config=registry.json", *(["--plain-http"] if access.plain_http else [])]
        steps = [[*pull, f"{chart.repository}/{chart.name}"]]
    else:
        login_flags = [f"--username={access.username}", "--password-stdin"] if password else []
        add = [helm, "repo", "add", "source", chart.repository, *trust, *login_flags]
        steps = [add, [*pull, f"source/{chart.name}"]]
    async with workspace(layout, in_memory=bool(password), hosts=[host_of(chart.repository)]) as space:
        for argv in steps:
            done = await space.run(argv, env=env, stdin=password.encode(), timeout=TIMEOUT)
            if done.returncode:
                cause = f"cannot pull {chart.name} {chart.version} from {chart.repository}"
                fix = "Check the address, the version and the credentials."
                raise refusal(where, f"{cause}: {space.complaint(done)}", fix)
        pulled = [path for path in space.root.iterdir() if path.name not in layout.files]
        if len(pulled) != 1 or pulled[0].stat().st_size > MAX_FILE_BYTES:
            cause = f"the chart {chart.name} is not one archive of at most {MAX_FILE_BYTES >> 20} MiB"
            raise refusal(where, cause, "Check what the repository serves.")
        return await asyncio.to_thread(pulled[0].read_bytes)


def _recall(cached: Path) -> bytes | None:
    with suppress(OSError, ManifestError):
        unpack_chart(archive := cached.read_bytes(), "")
        cached.touch()
        return archive
    return None


def _store(cached: Path, archive: bytes) -> None:
    try:
        cached.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=cached.parent, delete=False) as file:
            file.write(archive)
        Path(file.name).replace(cached)
    except OSError as error:
        fix = "Set GITSYNC_CACHE_DIR to a writable folder."
        raise ToolError(f"Cannot keep a chart in {cached.parent}: {error.strerror}. {fix}") from None
    for other in cached.parent.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - UNUSED_DAYS_KEPT * 86400:
                other.unlink()
