"""The repository that updates are written in: bare, with whole history, in the cache."""

import io
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gitsync.config.images import Author, SigningKey
from gitsync.config.source import SignedBy
from gitsync.images import markers, signing
from gitsync.images.history import Step, steps_in
from gitsync.model.errors import SourceError
from gitsync.model.redact import redact
from gitsync.source import failures, objects, signatures
from gitsync.source.process import GitFailed, Job, Setup
from gitsync.source.remote import NAME, Remote
from gitsync.source.repository import Repository
from gitsync.source.threads import in_thread, stop_on_cancel

if TYPE_CHECKING:
    from git import Repo

T = TypeVar("T")

TIMEOUT = 600
MAX_FILE_BYTES = 16 * 2**20
TRAILER = "Gitsync-Image-Update"

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_TIDY = Setup(config=[("gc.auto", "2000"), ("gc.autoDetach", "false"), ("gc.packRefs", "false")])
# Whatever the user's own settings say.
_PLAIN_DIFFS = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--text")
_LOG = ("log", "--no-show-signature", "--no-follow", "--no-notes", "--first-parent", *_PLAIN_DIFFS)
_MARKED_FILES = ("*.yaml", "*.yml", "*Kustomization")
# Git refuses this by default. It moves the checkout along, and only if that has no changes.
_INTO_A_CHECKOUT = "exec git -c receive.denyCurrentBranch=updateInstead receive-pack"


class StartOver(SourceError):
    """What the round has read no longer holds: the branch has moved, or the cache was thrown away."""


@dataclass(frozen=True)
class Heads:
    default: str
    tips: Mapping[str, str]


class Authorship(NamedTuple):
    emails: frozenset[str]  # the author's and the committer's
    trailer: str


class Clone:
    """Keep it between rounds, and history is read only once."""

    def __init__(self, remote: Remote) -> None:
        self.remote, self._repository = remote, Repository(remote, self._new_job)
        self._cache = self._repository.cache
        self._history: tuple[str, list[Step]] = "", []

    async def heads(self) -> Heads:
        return await self._run(self._heads)

    async def fetch(self, branch: str, tip: str) -> str:
        """Gives the tip that came, which may be later than the one that was listed."""
        ref = f"refs/tips/{self._cache.tip(branch).name}"

        def fetched(job: Job) -> str:
            with objects.reading(job, self._cache.path) as reader:
                if (known := reader.read([ref])[0]) and known.id == tip:
                    return tip
            with self.remote.connection(job) as setup:
                job.git(self._cache.path, *_FETCH, NAME, f"+refs/heads/{branch}:{ref}", setup=setup)
            self._git(job, "gc", "--auto", "--quiet", setup=_TIDY)
            return self._git(job, "rev-parse", ref).decode().strip()

        return await self._run(fetched)

    async def marked_files(self, tip: str, path: str) -> dict[str, bytes]:
        def read(job: Job) -> dict[str, bytes]:
            with objects.reading(job, self._cache.path) as reader:
                if not reader.read([f"{tip}:{'' if path == '.' else path}"])[0]:
                    raise SourceError(f"{self.remote} has no {path} on that branch. Correct path.")
                signs = (f"-e{sign}" for sign in markers.SIGNS)
                try:
                    found = self._git(
                        job, "grep", "-lzaF", "--no-color", *signs, tip, "--", f":(literal){path}"
                    )
                except GitFailed as failure:
                    if str(failure):  # Finding nothing is a failure without words.
                        raise
                    return {}
                names = [each[len(tip) + 1 :] for each in found.decode(errors="replace").split("\0")]
                names = [each for each in names if markers.is_read(each) and each.isprintable()]
                blobs = reader.read([f"{tip}:{each}" for each in names], MAX_FILE_BYTES)
            return {name: blob.data for name, blob in zip(names, blobs, strict=True) if blob}

        return await self._run(read)

    async def history(self, tip: str) -> list[Step]:
        """The newest first. Only first parents count: what a merged branch tried on its way never ran."""

        def read(job: Job) -> list[Step]:
            known, steps = self._history
            is_continued = known and known.encode() in self._git(job, "rev-list", "--first-parent", tip)
            return [*self._steps(job, tip, known), *steps] if is_continued else self._steps(job, tip, "")

        if self._history[0] != tip:
            self._history = tip, await self._run(read)
        return self._history[1]

    async def steps_beyond(self, base: str, tip: str) -> list[Step]:
        return await self._run(lambda job: self._steps(job, tip, base))

    async def authors_beyond(self, base: str, tip: str) -> list[Authorship]:
        form = f"--format=%ae%x01%ce%x01%(trailers:key={TRAILER},valueonly)"
        log = await self._run(
            lambda job: self._git(job, "log", "--no-show-signature", "-z", form, tip, f"^{base}")
        )
        rows = (each.split("\x01") for each in log.decode(errors="replace").split("\0")[:-1])
        return [Authorship(frozenset(row[:2]), row[-1].strip()) for row in rows]

    async def holds(self, base: str, tip: str, files: Mapping[str, bytes]) -> bool:
        """Whether merging `tip` would give exactly these files this content."""

        def compare(job: Job) -> bool:
            listed = self._git(job, "diff", *_PLAIN_DIFFS, "--name-only", "-z", f"{base}...{tip}")
            if set(listed.decode(errors="replace").split("\0")[:-1]) != files.keys():
                return False
            with objects.reading(job, self._cache.path) as reader:
                blobs = reader.read([f"{tip}:{name}" for name in files], MAX_FILE_BYTES)
            return [blob and blob.data for blob in blobs] == list(files.values())

        return await self._run(compare)

    async def commit(
        self, parent: str, files: Mapping[str, bytes], message: str, author: Author, key: SigningKey | None
    ) -> str:
        def write(job: Job) -> str:
            with objects.reading(job, self._cache.path) as reader:
                from git import Actor, Commit, Repo, Tree  # Once a job has told it where git is.

                with Repo(path := self._cache.path) as repo:
                    # In a Git hook, these would name the user's own repository.
                    repo.git.update_environment(GIT_DIR=str(path), GIT_OBJECT_DIRECTORY=str(path / "objects"))
                    tree = Tree(repo, _store_tree(repo, reader, f"{parent}:", files))
                    made = Actor(author.name, author.email), int(time.time()), 0
                    parents = [Commit(repo, bytes.fromhex(parent))]
                    draft = Commit(
                        repo, Commit.NULL_BIN_SHA, tree, *made, *made, message, parents, "UTF-8", ""
                    )
                    commit = draft.replace()  # which stores it
                    if key:
                        commit = commit.replace(gpgsig=signing.signature(job, key, commit.data_stream.read()))
                    return commit.hexsha

        return await self._run(write)

    async def verify(self, commit: str, signed_by: SignedBy) -> None:
        await self._run(lambda job: signatures.verify(job, self._repository, commit, signed_by))

    async def push(self, commit: str, branch: str, in_place_of: str, options: Sequence[str]) -> None:
        """Only while the branch is at `in_place_of`, which is empty for a new one. Raises StartOver.

        For a child of that commit this is a fast-forward, and stricter than a plain push, which would
        bring back what someone has just dropped from the branch.
        """
        ref = f"refs/heads/{branch}"

        def send(job: Job) -> None:
            try:
                self._push(job, options, f"--force-with-lease={ref}:{in_place_of}", NAME, f"{commit}:{ref}")
            except GitFailed as failure:
                tip = self._heads(job).tips.get(branch, "")
                if tip == in_place_of:
                    raise _refusal(self.remote, branch, failure) from None
                if tip != commit:  # If it is, only the answer was lost.
                    raise StartOver(
                        f"{branch} of {self.remote} keeps moving. gitsync will try again."
                    ) from None

        await self._run(send)

    async def push_also(self, commit: str, ref: str, options: Sequence[str]) -> None:
        def send(job: Job) -> None:
            try:
                self._push(job, options, NAME, f"{commit}:{ref}")
            except GitFailed as failure:
                raise _refusal(self.remote, ref, failure) from None

        await self._run(send)

    def _push(self, job: Job, options: Sequence[str], *arguments: str) -> None:
        command = (*_PUSH, *(f"--push-option={each}" for each in options), *arguments)
        with self.remote.connection(job) as setup:
            try:
                self._git(job, *command, setup=setup)
            except GitFailed as failure:
                if self.remote.address.scheme != "file" or "receive.denyCurrentBranch" not in str(failure):
                    raise
                setup.config.append((f"remote.{NAME}.receivepack", _INTO_A_CHECKOUT))
                self._git(job, *command, setup=setup)

    def _heads(self, job: Job) -> Heads:
        try:
            with self.remote.connection(job) as setup:
                listed = self._git(job, "ls-remote", "--symref", NAME, "HEAD", "refs/heads/*", setup=setup)
        except GitFailed as failure:  # The cache has no part in it.
            raise failures.explain(self.remote, failure) from None
        text = listed.decode(errors="replace")
        default = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", text, re.MULTILINE)
        tips = re.findall(r"^([0-9a-f]{40})\trefs/heads/(\S+)$", text, re.MULTILINE)
        return Heads(default[1] if default else "", {name: tip for tip, name in tips})

    def _steps(self, job: Job, tip: str, after: str) -> list[Step]:
        signs = "-G" + "|".join(map(re.escape, markers.SIGNS))
        commits = [tip, f"^{after}"] if after else [tip]
        shown = ("--diff-merges=first-parent", "--patch", "--unified=0", "--abbrev=7", "--format=%x00%h")
        return list(steps_in(self._git(job, *_LOG, *shown, signs, *commits, "--", *_MARKED_FILES)))

    def _git(self, job: Job, *arguments: str, setup: Setup | None = None) -> bytes:
        return job.git(self._cache.path, *arguments, setup=setup)

    def _new_job(self) -> Job:
        stop_on_cancel(job := Job(str(self.remote), TIMEOUT))
        return job

    async def _run(self, work: Callable[[Job], T]) -> T:
        def locked() -> T:
            with self._new_job() as job, self._cache.locked(job):
                try:
                    return work(job)
                except GitFailed as failure:
                    error = failures.explain(self.remote, failure)
                    if failures.known_cause(failure):
                        raise error from None
                    with self._cache.afresh():  # It may be damaged.
                        self._history = "", []
                    raise StartOver(str(error)) from None

        return await in_thread(locked)


def _store_tree(repo: "Repo", reader: objects.Reader, name: str, files: Mapping[str, bytes]) -> bytes:
    """That tree with other content for these files. Only their ids change, so modes and order stay."""
    below: dict[str, dict[str, bytes]] = {}
    for path, content in files.items():
        first, _, rest = path.partition("/")
        below.setdefault(first, {})[rest] = content
    tree, *entries = reader.read([name, *(name + first for first in below)])
    assert tree
    data = tree.data
    for (first, inside), entry in zip(below.items(), entries, strict=True):
        assert entry
        new = (
            _store(repo, b"blob", inside[""])
            if "" in inside
            else _store_tree(repo, reader, f"{name}{first}/", inside)
        )
        label = re.escape(b" %b\0%b" % (first.encode(), bytes.fromhex(entry.id)))
        found = re.match(rb"(?:\d+ [^\0]+\0.{20})*?\d+%b" % label, data, re.DOTALL)
        assert found
        data = data[: found.end() - 20] + new + data[found.end() :]
    return _store(repo, b"tree", data)


def _store(repo: "Repo", kind: bytes, data: bytes) -> bytes:
    from gitdb import IStream

    return bytes(repo.odb.store(IStream(kind, len(data), io.BytesIO(data))).binsha)


def _refusal(remote: Remote, ref: str, failure: GitFailed) -> SourceError:
    if re.search(
        r"Authentication failed|error: 40[13]|could not read Username|ermission.* denied", str(failure)
    ):
        cause = "the host wants credentials that may write. Give this update its own `auth`"
    elif rejected := re.search(r"rejected\] .*\((.+)\)", redact(str(failure))):
        cause = f"it was refused ({rejected[1][:200]}). If the branch is protected, set pullRequest: true"
    else:
        cause = str(failures.explain(remote, failure)).removeprefix(f"cannot fetch {remote}: ").rstrip(".")
    return SourceError(f"cannot push to {ref} of {remote}: {cause}.")
