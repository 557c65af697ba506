"""Gives each app the files of its source: a Git ref, an artifact, a given revision, or a directory."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from gitsync.config.app import App
from gitsync.config.names import is_artifact
from gitsync.config.source import Auth, SignedBy
from gitsync.model import versions
from gitsync.model.commit import short
from gitsync.model.errors import GitsyncError, SourceError
from gitsync.model.events import Fetched, Listener
from gitsync.model.redact import redact
from gitsync.source import clones, compaction, signatures, submodules, urls
from gitsync.source.artifacts import Artifacts
from gitsync.source.directory import read_directory
from gitsync.source.http import Endpoint
from gitsync.source.mirrors import Mirrors
from gitsync.source.peek import Peeker
from gitsync.source.process import Job
from gitsync.source.readers import Readers
from gitsync.source.remote import Remote
from gitsync.source.repository import FULL_COMMIT, GitTree, Repository
from gitsync.source.single_flight import SingleFlight
from gitsync.source.threads import in_thread, stop_on_cancel
from gitsync.source.tree import Snapshot

T = TypeVar("T")

MIN_TIMEOUT = 60
# For directories and the cache. They are our own, so that a fetch does not queue behind renders.
LOCAL_THREADS = 16
KEPT_REVISIONS = 4
COMPACTION_GRACE = 2


@dataclass(frozen=True)
class _Key:
    repo: str = field(repr=False)  # may hold credentials
    ref: str | None
    auth: Auth | None
    submodules: bool
    signed_by: SignedBy | None
    plain_http: bool


def source_key(app: App) -> Hashable:
    """Apps with equal keys share one fetch."""
    return _Key(app.repo, app.followed, app.auth, app.submodules, app.signed_by, app.plain_http)


@dataclass
class _Source:
    fetches: SingleFlight[Snapshot] = field(default_factory=SingleFlight)
    latest: Snapshot | None = None
    polled_host: str | None = None
    lookups: dict[str, SingleFlight[Snapshot]] = field(default_factory=lambda: defaultdict(SingleFlight))
    older: dict[str, Snapshot] = field(default_factory=dict)

    def known(self, revision: str, tag: str = "") -> Snapshot | None:
        latest = self.latest
        found = latest if latest and latest.commit.revision == revision else self.older.get(revision)
        return found if found and tag in ("", found.commit.tag) else None


class Sources:
    """A call may take the app's `timeout` (at least a minute), or else the `timeout` given here."""

    def __init__(
        self,
        listener: Listener | None = None,
        *,
        timeout: float | None = None,
        mirrors: Mirrors | None = None,
    ) -> None:
        self._mirrors = mirrors or Mirrors()
        self._artifacts: dict[Endpoint, Artifacts] = {}
        self._listener = listener or (lambda _: None)
        self._timeout = timeout
        self._sources: dict[Hashable, _Source] = defaultdict(_Source)
        self._threads = ThreadPoolExecutor(LOCAL_THREADS, "gitsync-git")
        self._compactions: dict[Repository, asyncio.Task[None]] = {}
        self._lock = threading.Lock()
        self._repositories: dict[Remote, Repository] = {}
        self._readers, self._peeker = Readers(), Peeker()
        self._jobs: set[Job] = set()
        self._crowded: set[Repository] = set()

    async def fetch(self, app: App) -> Snapshot:
        """The ref as it is now; the identical Snapshot if it has not moved."""
        source = self._sources[source_key(app)]
        return await source.fetches.join(lambda: self._fetch(app, source))

    async def at(self, app: App, revision: str) -> Snapshot:
        """A given commit, from the cache; fetched if it is missing."""
        source = self._sources[source_key(app)]
        if snapshot := source.known(revision):
            return await self._read_artifact(app, source, revision) if is_artifact(app.repo) else snapshot
        flights = source.lookups[revision]
        try:
            return await flights.join(lambda: self._look_up(app, source, revision))
        finally:
            if all(task.done() for task in flights.tasks):
                source.lookups.pop(revision, None)

    async def default_branch(self, app: App) -> list[str]:
        """Empty where the remote's HEAD names none."""
        written = Remote(urls.parse(app.repo), app.auth)
        repository = self._repository(app, written.towards(written.address, self._mirrors))
        return await self._in_thread(app, repository.default_branch)

    async def checkout_of(self, app: App) -> clones.Clone:
        return await self._in_thread(app, lambda job: clones.describe(job, Path(app.repo)))

    async def close(self) -> None:
        """Ends every git process."""
        tasks = [
            task
            for source in self._sources.values()
            for flights in (source.fetches, *source.lookups.values())
            for task in flights.tasks
        ]
        for task in tasks:
            task.cancel()
        # A cache that only one-shot commands use would otherwise never be compacted.
        if compactions := list(self._compactions.values()):
            await asyncio.wait(compactions, timeout=COMPACTION_GRACE)
        for compacting in compactions:
            compacting.cancel()
        with self._lock:
            for job in self._jobs:
                job.stop()
        await asyncio.gather(*tasks, *compactions, return_exceptions=True)
        self._threads.shutdown(wait=False)
        self._readers.close()
        self._peeker.close()

    async def _fetch(self, app: App, source: _Source) -> Snapshot:
        started, repo = time.monotonic(), urls.display(app.repo)
        try:
            snapshot = await self._read(app, source, None)
        except GitsyncError as error:
            self._listener(Fetched(repo, time.monotonic() - started, str(error)))
            raise
        source.latest = snapshot
        self._listener(Fetched(repo, time.monotonic() - started))
        self._start_compactions(app)
        return snapshot

    async def _look_up(self, app: App, source: _Source, revision: str) -> Snapshot:
        snapshot = source.known(revision) or await self._read(app, source, revision)
        source.older[revision] = snapshot
        if len(source.older) > KEPT_REVISIONS:
            del source.older[next(iter(source.older))]
        return snapshot

    async def _read(self, app: App, source: _Source, revision: str | None) -> Snapshot:
        if is_artifact(app.repo):
            return await self._read_artifact(app, source, revision)
        # Two steps, so that a submodule on another host does not fetch its parent again.
        host = None if revision else source.polled_host
        repository, snapshot = await self._in_thread(app, lambda job: self._find(job, app, revision), host)
        if repository and not revision:
            source.polled_host = repository.host_to_ask(app.ref)
        if known := source.known(snapshot.commit.revision, snapshot.commit.tag):
            return known
        if repository is None:
            return snapshot
        return await self._in_thread(app, lambda job: self._complete(job, app, repository, snapshot))

    async def _read_artifact(self, app: App, source: _Source, revision: str | None) -> Snapshot:
        endpoint = Endpoint.of(app.repo.rstrip("/"), app.auth, app.plain_http).through(self._mirrors)
        if endpoint not in self._artifacts:
            self._artifacts[endpoint] = Artifacts(endpoint)
        artifacts = self._artifacts[endpoint]
        digest, tag = (revision, "") if revision else await artifacts.resolve(app)
        return await artifacts.load(digest, tag, app.signed_by, source.known(digest, tag))

    def _find(self, job: Job, app: App, revision: str | None) -> tuple[Repository | None, Snapshot]:
        if (url := _git_url(app)) is None:
            return None, _read_directory(app, revision)
        written = Remote(urls.parse(url), app.auth)
        repository = self._repository(app, written.towards(written.address, self._mirrors))
        if revision is None:
            return repository, _newest_tag(job, repository, app) if app.semver else repository.latest(
                job, app.ref
            )
        if not FULL_COMMIT.fullmatch(revision):
            raise SourceError(f"{revision[:80]!r} is not a commit of {repository.remote}. Give a full SHA.")
        return repository, repository.commit(job, revision)

    def _complete(self, job: Job, app: App, repository: Repository, snapshot: Snapshot) -> Snapshot:
        if app.signed_by:
            signatures.verify(job, repository, snapshot.commit.revision, app.signed_by)
        used = [repository]
        if app.submodules:

            def repository_of(parent: Remote, address: urls.Address) -> Repository:
                used.append(self._repository(app, parent.towards(address, self._mirrors)))
                return used[-1]

            assert isinstance(snapshot.tree, GitTree)
            written = Remote(urls.parse(_git_url(app) or ""), app.auth)
            tree = submodules.with_submodules(job, snapshot.tree, written, repository_of)
            snapshot = replace(snapshot, tree=tree)
        self._crowded.update([each for each in used if compaction.is_due(each.cache)])
        return snapshot

    def _repository(self, app: App, remote: Remote) -> Repository:
        with self._lock:
            if remote not in self._repositories:
                self._repositories[remote] = Repository(
                    remote, lambda: self._running(self._job(app)), self._readers, self._peeker
                )
            return self._repositories[remote]

    def _job(self, app: App) -> Job:
        return Job(urls.display(app.repo), self._timeout or max(app.timeout, MIN_TIMEOUT))

    @contextmanager
    def _running(self, job: Job) -> Iterator[Job]:
        with self._lock:
            self._jobs.add(job)
        stop_on_cancel(job)
        try:
            with job:
                yield job
        except GitsyncError as error:
            raise SourceError(redact(str(error))) from None
        except OSError as error:
            place = error.filename or "the source"
            raise SourceError(f"cannot use {place}: {error.strerror}. Check it and try again.") from None
        finally:
            with self._lock:
                self._jobs.discard(job)

    async def _in_thread(self, app: App, work: Callable[[Job], T], host: str | None = None) -> T:
        def run() -> T:
            with self._running(self._job(app)) as job:
                return work(job)

        return await in_thread(run, self._threads, host)

    def _start_compactions(self, app: App) -> None:
        while self._crowded:
            if (repository := self._crowded.pop()) not in self._compactions:
                self._compactions[repository] = asyncio.create_task(self._compact(app, repository))

    async def _compact(self, app: App, repository: Repository) -> None:
        try:
            with suppress(SourceError):  # the next new commit tries again
                await self._in_thread(app, repository.compact)
        finally:
            del self._compactions[repository]


def _newest_tag(job: Job, repository: Repository, app: App) -> Snapshot:
    tags, wanted = repository.tags(job), app.semver or ""
    if (tag := versions.newest(wanted, tags, app.tag_filter)) is None:
        raise SourceError(versions.no_match(str(repository.remote), wanted, tags, app.tag_filter))
    snapshot = repository.latest(job, f"refs/tags/{tag}")
    return replace(snapshot, commit=replace(snapshot.commit, tag=tag))


def _git_url(app: App) -> str | None:
    """None for a directory that is read as it is. With a ref, or if bare, a directory is a repository."""
    if urls.is_git_url(app.repo) or "://" in app.repo:
        return app.repo
    if app.repo == "-":
        raise SourceError("standard input can be read only once. Give a directory or a Git URL.")
    path = Path(app.repo).expanduser().absolute()
    if not path.is_dir():
        raise SourceError(
            f"{app.repo} is neither a directory nor a Git URL. "
            "Check the path, or write https://HOST/PATH or git@HOST:PATH."
        )
    is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
    return path.as_uri() if app.followed or is_bare else None


def _read_directory(app: App, revision: str | None) -> Snapshot:
    if app.signed_by:
        raise SourceError(
            f"{app.repo} is a directory, so signedBy cannot be checked. Give a Git URL or a ref."
        )
    snapshot = read_directory(Path(app.repo).expanduser())
    if revision not in (None, snapshot.commit.revision):
        raise SourceError(
            f"{app.repo} has changed since revision {short(revision)}, and a directory keeps no history. "
            "Sync it as it is now, or use a Git URL."
        )
    return snapshot
