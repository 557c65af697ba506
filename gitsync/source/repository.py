"""One remote repository: from a ref to a snapshot, through a cache that mends itself."""

import re
import shutil
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from gitsync.model.errors import SourceError
from gitsync.source import compaction, failures, objects
from gitsync.source.cache import HISTORY, Cache
from gitsync.source.listing import Directories, ListedTree, check_size
from gitsync.source.objects import Damaged, TooLarge
from gitsync.source.peek import Peeker
from gitsync.source.process import GitFailed, Job
from gitsync.source.readers import Readers
from gitsync.source.remote import NAME, Remote
from gitsync.source.threads import require_host
from gitsync.source.tree import Snapshot
from gitsync.source.urls import check_ref, host_of

T = TypeVar("T")
NewJob = Callable[[], AbstractContextManager[Job]]
Reading = Callable[[Job, Path], AbstractContextManager[objects.Reader | None]]

FULL_COMMIT = re.compile(r"[0-9a-f]{40}")
_SHORT_COMMIT = re.compile(r"[0-9a-f]{4,39}")
_ALL_HISTORY = 2**31 - 1
# These outlive a force-push in the cache, for rollbacks.
_RECENT_COMMITS = 20


class Repository:
    """Its methods block. `new_job` serves reads of a tree, which come later and from other threads."""

    def __init__(
        self, remote: Remote, new_job: NewJob, readers: Readers | None = None, peeker: Peeker | None = None
    ) -> None:
        self.remote = remote
        self.cache = Cache(remote)
        self.new_job = new_job
        self._readers, self._peeker = readers or Readers(), peeker or Peeker()
        self._tips: dict[str | None, tuple[str, Snapshot]] = {}
        self._full_names: dict[str, str] = {}
        self._pinned: dict[str, str] = {}
        self._last: Snapshot | None = None
        self._recent: deque[str] = deque(maxlen=_RECENT_COMMITS)

    def latest(self, job: Job, ref: str | None) -> Snapshot:
        if ref is not None:
            check_ref(ref)
        if ref and FULL_COMMIT.fullmatch(ref.lower()):
            return self.commit(job, ref.lower())
        if ref in self._pinned:
            return self.commit(job, self._pinned[ref])
        return self._unmoved(job, ref) or self._update(job, lambda: self._fetch_ref(job, ref))

    def host_to_ask(self, ref: str | None) -> str | None:
        """None for a ref that is a commit, which the cache can answer alone."""
        is_commit = ref in self._pinned or (ref and FULL_COMMIT.fullmatch(ref.lower()))
        return None if is_commit else host_of(self.remote.address.url)

    def tags(self, job: Job) -> list[str]:
        def listed() -> bytes:
            with self.remote.connection(job) as setup:
                return job.git(self.cache.path, "ls-remote", "--tags", "--refs", NAME, setup=setup)

        return re.findall(r"\trefs/tags/(\S+)", self._update(job, listed).decode(errors="replace"))

    def default_branch(self, job: Job) -> list[str]:
        def listed() -> bytes:
            with self.remote.connection(job) as setup:
                return job.git(self.cache.path, "ls-remote", "--symref", NAME, "HEAD", setup=setup)

        return re.findall(r"ref: refs/heads/(\S+)\tHEAD", self._update(job, listed).decode(errors="replace"))

    def commit(self, job: Job, revision: str) -> Snapshot:
        for place in self.cache.readable():
            with suppress(Damaged):
                if snapshot := self._load(job, revision, place):
                    return snapshot
        return self._update(job, lambda: self._load_fetched(job, self._fetch_commit(job, revision)))

    def blobs(self, job: Job, revision: str, ids: Sequence[str], max_bytes: int) -> dict[str, bytes]:
        found: dict[str, bytes] = {}

        def missing(place: Path, reading: Reading = self._readers.new) -> list[str]:
            wanted = [blob_id for blob_id in dict.fromkeys(ids) if blob_id not in found]
            if wanted:
                with reading(job, place) as reader:
                    if reader:
                        found.update(blob for blob in reader.read(wanted, max_bytes) if blob)
            return [blob_id for blob_id in wanted if blob_id not in found]

        def fetch_missing() -> None:
            self._fetch_commit(job, revision)
            if wanted := missing(self.cache.path):
                try:
                    self.cache.fetch(job, wanted, negotiate=False)
                except GitFailed as failure:
                    if not failures.known_cause(failure):
                        self.cache.uses_filter = False  # The next try, on an empty cache, brings every file.
                    raise
            if wanted := missing(self.cache.path):
                raise Damaged(f"the file {wanted[0]} is missing")

        with suppress(Damaged):
            missing(self.cache.path, self._readers.idle)
        for place in self.cache.readable():
            with suppress(Damaged):
                if not missing(place):
                    return found
        self._update(job, fetch_missing)
        return found

    def compact(self, job: Job) -> None:
        def work() -> None:
            if compaction.is_due(self.cache):
                compaction.compact(job, self.cache, list(self._recent))

        self._update(job, work)

    def _update(self, job: Job, work: Callable[[], T]) -> T:
        """Runs `work` under the lock. A failure with no known cause gets one try on an empty cache."""
        with self.cache.locked(job):
            try:
                try:
                    return work()
                except GitFailed as failure:
                    if not isinstance(failure, Damaged) and failures.known_cause(failure):
                        raise
                except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    pass  # the cache was deleted under us
                with self.cache.afresh():
                    return work()
            except GitFailed as failure:
                if self.remote.auth and self.remote.auth.github_app:
                    from gitsync.source.github_app import forget_token

                    forget_token(self.remote.auth.github_app)
                raise failures.explain(self.remote, failure) from None

    def _unmoved(self, job: Job, ref: str | None) -> Snapshot | None:
        """The last snapshot, if the ref still points at it, both in the cache and at the remote."""
        name = "HEAD" if ref is None or ref == "HEAD" else self._full_names.get(ref)
        if name is None or ref not in self._tips:
            return None
        require_host(host_of(self.remote.address.url))
        tip, snapshot = self._tips[ref]
        is_unmoved = self.cache.has_tip(name, tip) and self._peeker.target_of(job, self.remote, name) == tip
        return snapshot if is_unmoved else None

    def _fetch_ref(self, job: Job, ref: str | None) -> Snapshot:
        tip = self._resolve(job, ref)
        if ref not in self._tips or self._tips[ref][0] != tip:
            self._tips[ref] = tip, self._load_fetched(job, tip)
        return self._tips[ref][1]

    def _resolve(self, job: Job, ref: str | None) -> str:
        if ref is None or ref == "HEAD":
            if tip := self._fetch_if_present(job, "HEAD"):
                return tip
            raise SourceError(
                f"{self.remote} is empty, or its default branch does not exist. Push a commit, or set ref."
            )
        # Git would prefer the tag, and so let whoever may push tags stand in for a protected branch.
        names = [ref] if ref.startswith("refs/") else [f"refs/heads/{ref}", f"refs/tags/{ref}"]
        for name in [self._full_names[ref]] if ref in self._full_names else names:
            if tip := self._fetch_if_present(job, name):
                self._full_names[ref] = name
                return tip
        if ref not in self._full_names and _SHORT_COMMIT.fullmatch(ref.lower()):
            self._pinned[ref] = self._search(job, ref.lower())
            return self._pinned[ref]
        raise SourceError(
            f"{self.remote} has no branch or tag named {ref!r}. Check its spelling, or restore it if deleted."
        )

    def _fetch_if_present(self, job: Job, name: str) -> str | None:
        try:
            return self.cache.fetch_tip(job, name)
        except GitFailed as failure:
            if failures.is_absent(failure):
                return None
            raise

    def _fetch_commit(self, job: Job, revision: str) -> str:
        try:
            if self._find(job, revision) or self._fetch_if_present(job, revision):
                return revision
        except GitFailed as failure:
            if isinstance(failure, Damaged) or not failures.may_be_a_refused_request(failure):
                raise
        return self._search(job, revision)

    def _find(self, job: Job, name: str) -> str | None:
        with objects.reading(job, self.cache.path) as reader:
            commit = reader.read([f"{name}^{{commit}}"])[0]
        return commit.id if commit else None

    def _search(self, job: Job, name: str) -> str:
        """Looks through every branch and tag, for a commit that cannot be asked for by name."""
        everything = [f"+refs/{kind}/*:refs/search/{kind}/*" for kind in ("heads", "tags")]
        found = self._find(job, name)
        for depth in (HISTORY, _ALL_HISTORY):
            if found is None:
                try:
                    self.cache.fetch(job, everything, f"--depth={depth}")
                finally:
                    shutil.rmtree(self.cache.path / "refs" / "search", ignore_errors=True)
                found = self._find(job, name)
        if found is None:
            raise SourceError(
                f"{self.remote} has no commit {name}, or more than one. "
                "Check that it is pushed, and give all 40 characters."
            )
        self.cache.tip(found).write_text(f"{found}\n")
        return found

    def _load_fetched(self, job: Job, tip: str) -> Snapshot:
        if snapshot := self._load(job, tip, self.cache.path):
            return snapshot
        raise Damaged(f"{tip} is not a commit")

    def _load(self, job: Job, tip: str, place: Path) -> Snapshot | None:
        last = self._last
        if last and last.commit.revision == tip:
            return last
        with self._readers.new(job, place) as reader:
            if not (commit := reader.read([f"{tip}^{{commit}}"])[0]):
                return None
            root_id = objects.root_of(commit)
            previous = last.tree if last and isinstance(last.tree, ListedTree) else None
            tree = GitTree(self, commit.id, root_id, objects.read_directories(reader, root_id, previous))
            history = objects.read_history(reader, commit, last.parents if last else {})
        with suppress(ValueError):  # One that a stage still polls for stays among them.
            self._recent.remove(commit.id)
        self._recent.append(commit.id)
        snapshot = self._last = Snapshot(objects.describe(commit), tree, history)
        return snapshot


class GitTree(ListedTree):
    def __init__(self, repository: Repository, revision: str, root_id: str, directories: Directories) -> None:
        super().__init__(root_id, directories)
        self.repository = repository
        self._revision = revision

    def read(self, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        with self.repository.new_job() as job:
            return self.read_within(job, paths, max_bytes)

    def read_within(self, job: Job, paths: Sequence[str], max_bytes: int) -> list[bytes]:
        ids = [self.file(path).id for path in paths]
        try:
            found = self.repository.blobs(job, self._revision, ids, max_bytes)
        except TooLarge as error:
            if error.object_id in ids:
                check_size(paths[ids.index(error.object_id)], error.size, max_bytes)
            raise
        return [found[blob_id] for blob_id in ids]
