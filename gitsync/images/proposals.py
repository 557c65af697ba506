"""A branch that gitsync rebuilds from its base, and the pull request for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gitsync.config.images import ImageUpdate
from gitsync.images import messages
from gitsync.images.clone import Clone, Heads
from gitsync.images.decide import Edit
from gitsync.images.history import Step
from gitsync.images.pulls import Pull, Pulls, State
from gitsync.images.survey import Followed, Group, Survey

_WITHDRAWN = "gitsync has nothing left to propose here."


@dataclass
class Proposal:
    branch: str
    tip: str = ""  # empty if there is no such branch
    steps: list[Step] = field(default_factory=list)  # what it changes now
    has_others_work: bool = False
    pulls: list[Pull] = field(default_factory=list)

    @property
    def open(self) -> Pull | None:
        return next((each for each in self.pulls if each.state is State.OPEN), None)

    def refusals(self) -> list[Step]:
        refused = (each for each in self.pulls if each.state is State.REFUSED)
        return [
            step
            for each in refused
            for step in messages.refusals_in(each.body, f"closing pull request {each.number}")
        ]

    async def read_pulls(self, pulls: Pulls, base: str) -> None:
        self.pulls = await pulls.of_branch(self.branch, base)
        if any(each.state is State.MERGED and each.tip == self.tip for each in self.pulls):
            self.has_others_work = False  # It was squashed into the base, so nothing can be lost.

    async def publish(self, pulls: Pulls, base: str, edits: Sequence[Edit]) -> str:
        """Brings the pull request into line with the branch. Says what it did, if anything."""
        if not edits:
            if not (pull := self.open):
                return ""
            await pulls.change(pull, pull.title, _WITHDRAWN, close=True)
            return f"Closed {pull.url}, as nothing is left to propose"
        title, body = messages.title(edits), messages.description(edits)
        if not (pull := self.open):
            return f"Opened {(await pulls.open(self.branch, base, title, body)).url}"
        # What people have changed in its words stays for as long as it proposes the same.
        if set(messages.refusals_in(pull.body, "")) == set(messages.refusals_in(body, "")):
            return ""
        await pulls.change(pull, title, body)
        return f"Updated {pull.url}"


def branch_for(update: ImageUpdate, base: str, followed: Followed) -> str:
    """Where that policy's changes are pushed."""
    branch = update.push_branch or (f"gitsync/images-{base}" if update.pull_request else base)
    return f"{branch}-{followed.policy.name.replace(':', '-')}" if update.per_policy else branch


async def read_proposal(clone: Clone, group: Group, base: Survey, branch: str, heads: Heads) -> Proposal:
    if branch not in heads.tips:
        return Proposal(branch)
    tip, settings = await clone.fetch(branch, heads.tips[branch]), group.settings
    # An automation's commits from the time that Flux ran it have no trailer.
    trailers = (group.name, "") if settings.declared else (group.name,)
    are_ours = all(
        each.emails == {settings.author.email} and each.trailer in trailers
        for each in await clone.authors_beyond(base.tip, tip)
    )
    return Proposal(branch, tip, await clone.steps_beyond(base.tip, tip), not are_ours)
