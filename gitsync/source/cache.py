"""The bare repository on disk that holds what was fetched from one remote."""

import fcntl
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gitsync.model.errors import SourceError
from gitsync.source import failures
from gitsync.source.process import GitFailed, Job
from gitsync.source.remote import NAME, Remote
from gitsync.source.threads import require_host
from gitsync.source.urls import host_of
from gitsync.tools.locations import cache_dir

HISTORY = 200
# Larger files stay on the server until something reads them.
FILTER = "blob:limit=512k"

_CONFIG = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"
_FETCH_CONFIG = (
    # Only a fetch knows of the promisor, so no reader ever goes to the network for a missing object.
    (f"remote.{NAME}.promisor", "true"),
    (f"remote.{NAME}.partialCloneFilter", FILTER),
    ("fetch.unpackLimit", "1"),
    ("fetch.writeCommitGraph", "false"),
    ("fetch.prune", "false"),
    ("core.logAllRefUpdates", "false"),
    # What a power cut damages is fetched again.
    ("core.fsync", "none"),
)
_FETCH = (
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--no-show-forced-updates",
    "--update-shallow",
    "--stdin",
)


class Cache:
    """Whatever changes it holds `locked`. Readers need no lock: objects never change, only vanish."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._home = cache_dir() / "git" / remote.cache_name()
        self.path = self._home / "repository"
        self._set_aside = self._home / "old"
        self.packs = self.path / "objects" / "pack"
        self.tips = self.path / "refs" / "tips"
        self.uses_filter = True

    def readable(self) -> Iterator[Path]:
        """Where to look without the lock. What `afresh` set aside still serves while its fetch hangs."""
        yield self.path
        if self._set_aside.exists():
            yield self._set_aside

    @contextmanager
    def locked(self, job: Job) -> Iterator[None]:
        # Even with nothing to fetch: whoever has the lock now may be waiting for the host.
        require_host(host_of(self.remote.address.url))
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._home / "lock").open("w") as lock:
                while not _try_lock(lock.fileno()):
                    job.pause(0.01)
                self._prepare()
                yield
        except OSError as error:
            raise SourceError(
                f"cannot write {error.filename or self._home}: {error.strerror}. "
                "Set GITSYNC_CACHE_DIR and TMPDIR to writable folders."
            ) from None

    def _prepare(self) -> None:
        if not all(part.exists() for part in (self.path / "HEAD", self.packs, self.tips)):
            shutil.rmtree(self.path, ignore_errors=True)
            self.packs.mkdir(parents=True)
            self.tips.mkdir(parents=True)
            (self.path / "config").write_text(_CONFIG)
            (self.path / "HEAD").write_text("ref: refs/heads/unused\n")
        # We hold the lock, so these were left by a git that was killed.
        for leftover in (*self.path.glob("*.lock"), *self.tips.glob("*.lock"), *self.packs.glob("tmp_*")):
            leftover.unlink(missing_ok=True)

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Starts from an empty repository. If that fails too, the old one was not to blame and returns."""
        old = self._set_aside
        shutil.rmtree(old, ignore_errors=True)
        if self.path.exists():
            self.path.rename(old)
        try:
            self._prepare()
            yield
        except BaseException:
            if old.exists():
                shutil.rmtree(self.path, ignore_errors=True)
                old.rename(self.path)
            raise
        shutil.rmtree(old, ignore_errors=True)

    def fetch(self, job: Job, refspecs: Sequence[str], *options: str, negotiate: bool = True) -> None:
        """Servers offer filters and then refuse ours, each in its own words. So the test is to do without."""
        if self.uses_filter:
            try:
                return self._fetch(job, refspecs, (f"--filter={FILTER}", *options), negotiate)
            except GitFailed as failure:
                if not failures.may_be_a_refused_request(failure):
                    raise
        self._fetch(job, refspecs, ("--no-filter", *options), negotiate)
        self.uses_filter = False
        return None

    def _fetch(self, job: Job, refspecs: Sequence[str], options: Sequence[str], negotiate: bool) -> None:
        with self.remote.connection(job) as setup:
            setup.config += _FETCH_CONFIG
            if not negotiate:
                setup.config.append(("fetch.negotiationAlgorithm", "noop"))
            wanted = "".join(f"{refspec}\n" for refspec in refspecs).encode(errors="replace")
            job.git(self.path, *_FETCH, *options, NAME, setup=setup, stdin=wanted)

    def fetch_tip(self, job: Job, name: str) -> str:
        """Fetches a full ref name or a commit, and gives the object that it names."""
        tip = self.tip(name)
        # With --depth, even a poll that finds nothing new makes the server build a pack.
        depth = [] if tip.exists() else [f"--depth={HISTORY}"]
        try:
            self.fetch(job, [f"+{name}:refs/tips/{tip.name}"], *depth)
        except SourceError:
            # A merge of a very old branch brings all history with it. The next try has a depth again.
            tip.unlink(missing_ok=True)
            raise
        return tip.read_text(errors="replace").strip()

    def has_tip(self, name: str, target: str) -> bool:
        try:
            return self.tip(name).read_text(errors="replace").strip() == target
        except OSError:
            return False

    def tip(self, name: str) -> Path:
        return self.tips / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
