"""The image updates that the trees declare. Each pushes with its GitRepository's Secret, or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from gitsync.apps.declared.draft import Doubt, Name
from gitsync.apps.declared.flux_images import from_automation
from gitsync.apps.tree.children import as_problem
from gitsync.apps.tree.contents import Declaration
from gitsync.apps.tree.inherit import MIN_INTERVAL
from gitsync.apps.tree.resolve import Known
from gitsync.apps.tree.scope import Place, TreeScope
from gitsync.config.app import App
from gitsync.config.images import ImageUpdate
from gitsync.model.durations import parse_duration

IMAGE_KINDS = ("ImageUpdateAutomation", "ImagePolicy")


class DeclaredUpdate(NamedTuple):
    update: ImageUpdate
    uses: Sequence[Declaration]  # its own first. It may write only while each is in force


class Stopped(NamedTuple):
    """An automation that cannot run."""

    root: App
    declaration: Declaration
    problems: Sequence[str]


@dataclass
class Images:
    updates: list[DeclaredUpdate] = field(default_factory=list)
    stopped: list[Stopped] = field(default_factory=list)
    # Also those that are not in use: each automation with its root, and each policy as markers spell it.
    automations: set[tuple[str, Name]] = field(default_factory=set)
    policies: set[str] = field(default_factory=set)

    def add(self, known: Known, place: Place, declaration: Declaration) -> list[str]:
        """Returns why it is not in use. Raises Unread."""
        name = declaration.name
        if name.kind == "ImagePolicy":
            self.policies.add(f"{name.namespace}:{name.name}")
            return []
        if (place.root.name, name) in self.automations:
            return [
                f"{declaration.where()}: {name} is declared twice, and this one is not in use. Remove one"
            ]
        self.automations.add((place.root.name, name))
        scope = _WriteScope(place, known.index, known.reads, known.surroundings)
        update, doubts = _translated(scope, declaration, _policy_names(known))
        if update:
            self.updates.append(DeclaredUpdate(update, (declaration, *scope.found.values())))
        problems = list(dict.fromkeys(str(as_problem(each, declaration, scope)) for each in doubts))
        if problems:
            self.stopped.append(Stopped(place.root, declaration, problems))
        return [f"{each}. {name} is not in use" for each in problems]


class _WriteScope(TreeScope):
    def is_root(self, url: str | None, ref: str | None) -> bool:
        """What is the root's source is read with the root's credentials, and those are not for pushing."""
        return False


def _policy_names(known: Known) -> list[Name]:
    names = {each.name for contents in known.contents.values() for each in contents.declarations}
    return sorted(name for name in names if name.kind == "ImagePolicy")


def _translated(
    scope: TreeScope, declaration: Declaration, names: list[Name]
) -> tuple[ImageUpdate | None, list[Doubt]]:
    place, automation = scope.place, declaration.resource()
    draft, policies = from_automation(scope, automation, names)
    if draft.doubts or draft.lacks or not draft.fields:
        return None, draft.doubts
    if not policies:
        return None, [Doubt(automation, ("spec",), "nothing declares an ImagePolicy for it in its namespace")]
    repo = draft.fields.get("repo", "")
    if repo.lower().startswith("file:") and (place.above or not place.home.has_repository(repo)):
        cause = "only an app without limits may write to a file:// repository, and only to the root's"
        return None, [Doubt(automation, ("spec", "sourceRef"), cause)]
    draft.update("declared", root=place.root.name, namespace=automation.id.namespace, name=automation.id.name)
    draft.update("declared", isLimited=bool(place.above))
    try:
        update = ImageUpdate.model_validate(draft.fields)
    except ValidationError as error:
        details = error.errors()[0]
        location, cause = details["loc"], details["msg"].removeprefix("Value error, ")
        is_of_a_policy = location[:1] == ("policies",) and len(location) > 1
        resource = policies[int(location[1])] if is_of_a_policy else automation
        setting = "".join(f"{each}: " for each in location[-1:] if isinstance(each, str))
        return None, [Doubt(resource, ("spec",), setting + cause)]
    # In Flux a new tag starts an automation at once, so the pace is that of its most eager ImageRepository.
    scans = [each.spec.peek("interval") for each in scope.found if each.id.kind == "ImageRepository"]
    floor = min(place.root.interval, MIN_INTERVAL)
    return update.model_copy(update={"interval": max(min(update.interval, *map(_seconds, scans)), floor)}), []


def _seconds(interval: object) -> float:
    try:
        return parse_duration(str(interval))
    except ValueError:
        return float("inf")
