"""One round of image updates for one branch: read the markers, ask the registries, decide, and push."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from gitsync.config.app import App
from gitsync.images import markers, messages
from gitsync.images.access import remote_of
from gitsync.images.clone import TRAILER, Clone, Heads, StartOver
from gitsync.images.decide import Edit, decide
from gitsync.images.history import Step
from gitsync.images.markers import Marker
from gitsync.images.memory import Keeper, Memory
from gitsync.images.offers import Catalogue, Offer, offer_of
from gitsync.images.proposals import Proposal, branch_for, read_proposal
from gitsync.images.pulls import Pulls, pulls_of
from gitsync.images.survey import Followed, Group, Survey, followed_branch, no_policy, survey
from gitsync.images.tags import Reference
from gitsync.model import clock
from gitsync.model.errors import GitsyncError, ManifestError, SourceError
from gitsync.source import urls
from gitsync.source.http import Endpoint
from gitsync.source.mirrors import Mirrors

PUSH_ATTEMPTS = 5


async def _always() -> bool:
    return True


@dataclass(frozen=True)
class Context:
    mirrors: Mirrors
    apps: Sequence[App]  # any of them may follow the branch
    is_anothers: Callable[[Marker], bool]  # for a marker that names no policy of this group
    is_dry_run: bool = False
    may_write: Callable[[], Awaitable[bool]] = _always  # asked before each write


@dataclass(frozen=True)
class Push:
    branch: str
    commit: str  # empty in a dry run
    edits: Sequence[Edit]


@dataclass
class Report:
    pushes: list[Push] = field(default_factory=list)
    news: list[str] = field(default_factory=list)  # of pull requests
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    due: datetime | None = None  # when the next tag becomes old enough


class Stale(Exception):
    """This process no longer leads, or the update has changed under its round."""


class Updater:
    """One for each group. It keeps only what is slow to learn again."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._clone: Clone | None = None

    async def run(self, group: Group, context: Context) -> Report:
        """Whatever goes wrong is a problem in the report. Raises Stale."""
        report = Report()
        try:
            remote = await remote_of(group.settings, context.mirrors)
            if self._clone is None or self._clone.remote != remote:
                self._clone = Clone(remote)
            memory = await self._keeper.load(group.name)
            async with AsyncExitStack() as stack:
                this = _Round(group, context, self._clone, memory, report, stack)
                try:
                    await AsyncRetrying(
                        retry=retry_if_exception_type(StartOver),
                        stop=stop_after_attempt(PUSH_ATTEMPTS),
                        wait=wait_random_exponential(0.1, 2),
                        reraise=True,
                    )(this.attempt)
                except GitsyncError as error:
                    report.problems.append(str(error))
            if this.memory != memory:
                await self._keeper.save(group.name, this.memory)
        except GitsyncError as error:
            report.problems.append(str(error))
        report.notes = list(dict.fromkeys(report.notes))
        report.problems = list(dict.fromkeys(report.problems))
        return report


class _Round:
    def __init__(
        self,
        group: Group,
        context: Context,
        clone: Clone,
        memory: Memory,
        report: Report,
        stack: AsyncExitStack,
    ) -> None:
        self._group, self._settings, self._context = group, group.settings, context
        self._clone, self._report, self._stack = clone, report, stack
        self._catalogues: dict[Endpoint, Catalogue] = {}
        self._pulls: Pulls | None = None
        self._now, self.memory = clock.now(), memory

    async def attempt(self) -> None:
        """From the branch's head as it is now. Raises StartOver."""
        report, heads = self._report, await self._clone.heads()
        base = await survey(self._clone, self._group, self._base(heads), heads)
        unknown = (no_policy(each) for each in base.strangers if not self._context.is_anothers(each))
        report.notes, report.problems = [], list(map(str, (*base.problems, *unknown)))
        if not (base.markers or report.problems):
            report.notes.append(f"no line on {base.branch} is marked for these policies")
        self._forget_all_but({each.key for each in base.markers})
        by_branch: dict[str, list[Followed]] = {}
        for followed in (each for each in base.markers if not each.policy.suspend):
            by_branch.setdefault(branch_for(self._settings, base.branch, followed), []).append(followed)
        for branch, policies in by_branch.items():
            try:
                if branch == base.branch and not self._settings.pull_request:
                    await self._push_directly(base, policies, heads)
                else:
                    await self._propose(base, policies, branch, heads)
            except StartOver:
                raise
            except GitsyncError as error:
                report.problems.append(str(error))

    def _base(self, heads: Heads) -> str:
        """A branch that something runs from is never rebuilt. It gets commits of its own."""
        branch, settings = self._settings.push_branch, self._settings
        if branch and branch in heads.tips and not settings.pull_request and self._is_followed(branch, heads):
            return branch
        return followed_branch(self._group, heads)

    def _is_followed(self, branch: str, heads: Heads) -> bool:
        return branch == heads.default or bool(self._followers(branch, heads))

    def _followers(self, branch: str, heads: Heads) -> list[App]:
        refs = {branch, f"refs/heads/{branch}", *((None, "HEAD") if branch == heads.default else ())}
        repos = {urls.canonical(self._settings.repo), urls.canonical(str(self._clone.remote))}
        return [
            app for app in self._context.apps if app.followed in refs and urls.canonical(app.repo) in repos
        ]

    async def _push_directly(self, base: Survey, policies: Sequence[Followed], heads: Heads) -> None:
        offers = await self._offers(policies, ())
        edits, files = await self._changes(base, offers, ())
        if edits:
            await self._push(base, base.branch, base.tip, edits, files, self._followers(base.branch, heads))
            if not self._context.is_dry_run:
                last = {each[:2]: each for each in (*self.memory.pushed, *(edit.step for edit in edits))}
                self.memory = self.memory.but(pushed=tuple(last.values()))

    async def _propose(self, base: Survey, policies: Sequence[Followed], branch: str, heads: Heads) -> None:
        if branch == base.branch or (branch in heads.tips and self._is_followed(branch, heads)):
            raise SourceError(f"{branch} is followed, so gitsync does not rebuild it. Change pushBranch.")
        proposal = await read_proposal(self._clone, self._group, base, branch, heads)
        offers = await self._offers(policies, proposal.steps)
        edits, files = await self._changes(base, offers, ())
        if not (edits or proposal.steps):
            return
        if self._settings.pull_request:
            await proposal.read_pulls(await self._host(), base.branch)
            if refusals := proposal.refusals():
                edits, files = await self._changes(base, offers, refusals)
        if not self._may_rebuild(proposal, [each for each in policies if each not in offers], edits):
            return
        if edits and not (proposal.tip and await self._clone.holds(base.tip, proposal.tip, files)):
            await self._push(base, branch, proposal.tip, edits, files, ())
        if self._settings.pull_request and not self._context.is_dry_run:
            await self._check_turn()
            self._report.news += filter(
                None, [await proposal.publish(await self._host(), base.branch, edits)]
            )

    def _may_rebuild(self, proposal: Proposal, unknown: Sequence[Followed], edits: Sequence[Edit]) -> bool:
        if proposal.has_others_work and edits:
            cause = f"someone else has committed to {proposal.branch}, so gitsync leaves it alone"
            self._report.notes.append(f"{cause}. Merge it or delete it")
        # While a registry is down, what is proposed from it stays.
        is_in_doubt = any(each.answers_to(step.policy) for each in unknown for step in proposal.steps)
        return not (proposal.has_others_work or is_in_doubt)

    async def _host(self) -> Pulls:
        if self._pulls is None:
            self._pulls = await pulls_of(self._settings, self._clone.remote)
            self._stack.push_async_callback(self._pulls.api.close)
        return self._pulls

    async def _offers(self, policies: Sequence[Followed], proposed: Sequence[Step]) -> dict[Followed, Offer]:
        """Without the policies whose registries fail."""

        async def ask(followed: Followed) -> Offer | str:
            policy, seen = followed.policy, self.memory.seen.get(followed.key, {})
            tags = [Reference.of(it.new, it.part).tag for it in proposed if followed.answers_to(it.policy)]
            try:
                endpoint = Catalogue.endpoint_of(policy, self._context.mirrors)
                catalogue = self._catalogues.setdefault(endpoint, Catalogue(endpoint))
                return await offer_of(policy, catalogue, tags, seen, self._now)
            except GitsyncError as error:
                return _failure(followed, error)

        answers = dict(zip(policies, await asyncio.gather(*map(ask, policies)), strict=True))
        self._report.problems += (each for each in answers.values() if isinstance(each, str))
        offers = {followed: each for followed, each in answers.items() if isinstance(each, Offer)}
        seen = {followed.key: each.seen for followed, each in offers.items() if each.seen}
        self.memory = self.memory.but(seen=self.memory.seen | seen)
        due = (at for each in offers.values() for at in each.young.values())
        self._report.due = min(filter(None, (self._report.due, *due)), default=None)
        return offers

    def _forget_all_but(self, keys: set[str]) -> None:
        self.memory = self.memory.but(
            seen={key: each for key, each in self.memory.seen.items() if key in keys}
        )

    async def _changes(
        self, base: Survey, offers: dict[Followed, Offer], refusals: Sequence[Step]
    ) -> tuple[list[Edit], dict[str, bytes]]:
        """The edits, and the files with them. A policy whose registry fails now is taken out of `offers`."""
        steps, by_file = [*refusals, *await self._history(base)], dict[str, list[Edit]]()
        for followed, offer in list(offers.items()):
            own = [each for each in steps if followed.answers_to(each.policy)]
            try:
                found = await decide(offer, base.markers[followed], own)
            except GitsyncError as error:
                self._report.problems.append(_failure(followed, error))
                del offers[followed]
                continue
            self._report.notes += found.notes
            self._report.problems += map(str, found.problems)
            for edit in found.edits:
                by_file.setdefault(edit.marker.file, []).append(edit)
        files = {}
        for file, edits in sorted(by_file.items()):
            try:
                values = {each.marker: each.new for each in edits}
                files[file] = await asyncio.to_thread(markers.edited, base.files[file], values)
            except ManifestError as error:
                self._report.problems.append(str(error))
        return [
            edit for file in files for edit in sorted(by_file[file], key=lambda it: it.marker.line)
        ], files

    async def _history(self, base: Survey) -> list[Step]:
        """A push of ours that history no longer shows was taken back as well."""
        steps = await self._clone.history(base.tip)
        written = {(each.policy, each.part, each.new) for each in steps}
        erased = (each for each in self.memory.pushed if (each.policy, each.part, each.new) not in written)
        return [*(Step(it.policy, it.part, it.new, it.old, "a force-push") for it in erased), *steps]

    async def _push(
        self,
        base: Survey,
        branch: str,
        in_place_of: str,
        edits: Sequence[Edit],
        files: Mapping[str, bytes],
        followers: Sequence[App],
    ) -> None:
        settings, clone = self._settings, self._clone
        message = f"{await self._message(edits, files)}\n\n{TRAILER}: {self._group.name}\n"
        commit = await clone.commit(base.tip, files, message, settings.author, settings.signing_key)
        for signed_by, name in {app.signed_by: app.name for app in followers if app.signed_by}.items():
            try:
                await clone.verify(commit, signed_by)
            except SourceError:
                raise SourceError(
                    f"app {name} would refuse the commit, so it is not pushed. "
                    "Set signingKey to a key that its signedBy lists."
                ) from None
        if self._context.is_dry_run:
            self._report.pushes.append(Push(branch, "", edits))
            return
        await self._check_turn()
        options = settings.declared.push_options if settings.declared else ()
        await clone.push(commit, branch, in_place_of, options)
        self._report.pushes.append(Push(branch, commit, edits))
        if settings.declared and settings.declared.also_to not in ("", f"refs/heads/{branch}"):
            await clone.push_also(commit, settings.declared.also_to, options)

    async def _message(self, edits: Sequence[Edit], files: Mapping[str, bytes]) -> str:
        if (automation := self._settings.declared) and automation.template:
            try:
                return await messages.from_template(automation, edits, files) or messages.title(edits)
            except GitsyncError as error:
                self._report.notes.append(
                    f"the commit has gitsync's own message, not messageTemplate: {error}"
                )
        return messages.commit_message(edits)

    async def _check_turn(self) -> None:
        if not await self._context.may_write():
            raise Stale


def _failure(followed: Followed, error: GitsyncError) -> str:
    return f"policy {followed.policy.name} changes nothing: {followed.policy.image}: {error}"
