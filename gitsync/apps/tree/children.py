"""A child, and the translation of one declaration into children."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from gitsync.apps.declared.draft import Doubt, Draft, Name
from gitsync.apps.declared.resource import Resource
from gitsync.apps.declared.translate import TRANSLATIONS
from gitsync.apps.tree.contents import Declaration
from gitsync.apps.tree.inherit import SOURCE, child_app
from gitsync.apps.tree.scope import Place, TreeScope
from gitsync.config.app import App
from gitsync.config.limits import Declared
from gitsync.model.errors import Problem
from gitsync.model.fields import FieldPath, format_path
from gitsync.model.masks import Masks
from gitsync.model.redact import mask, masking
from gitsync.render.sops import scalars
from gitsync.state.record import Lineage, Record


class Need(NamedTuple):
    name: Name  # with no kind, that of an app
    path: FieldPath


@dataclass
class Translated:
    """One app of a declaration, before it has a name."""

    part: int = 1
    app: App | None = None
    problems: Sequence[Problem] = ()
    missing: Sequence[Name] = ()  # the problems all end when these exist
    notes: Sequence[str] = ()
    needs: Sequence[Need] = ()
    awaits: frozenset[Name] | None = None
    resources: Sequence[Resource] = ()  # its own, and its sources
    is_unread: bool = False  # it rests on something that only a cluster or another source holds
    lacks_login: bool = False
    named: dict[str, App] = field(default_factory=dict)

    def under(self, name: str) -> App:
        assert self.app
        if name not in self.named:
            self.named = {name: self.app.model_copy(update={"name": name})}
        return self.named[name]


@dataclass
class Child:
    app: App
    lineage: Lineage
    declaration: Declaration | None = None  # None for one that is known only from its record
    translated: Translated = field(default_factory=Translated)
    uses: Sequence[Declaration] = ()  # its own and those that it names; each must be in force
    needs: Sequence[str] = ()
    waits: str = ""  # why it is not known what to do with it
    is_pending: bool = False  # that will be known once the renders under way have ended
    is_unsure: bool = False  # they may bring something that it would use

    @property
    def problems(self) -> Sequence[Problem]:
        return self.app.declared.problems if self.app.declared else ()

    @property
    def declared_by(self) -> Name:
        return Name(self.lineage.kind, self.lineage.namespace, self.lineage.name)


def translate(declaration: Declaration, scope: TreeScope, masks: Masks) -> list[Translated]:
    """Raises Unread. `masks` are those of the app that holds the declaration."""
    if declaration.problems or declaration.unread:
        return [
            Translated(
                problems=declaration.problems,
                notes=[declaration.unread] if declaration.unread else (),
                is_unread=bool(declaration.unread),
            )
        ]
    with masking(masks):
        drafts = TRANSLATIONS[declaration.name.kind](scope, declaration.resource())
        return [_finished(draft, declaration, scope, masks) for draft in drafts]


def _finished(draft: Draft, declaration: Declaration, scope: TreeScope, masks: Masks) -> Translated:
    app = None if draft.doubts else child_app(draft, scope)
    problems = list(dict.fromkeys(as_problem(each, declaration, scope) for each in draft.doubts))
    resources = [draft.resource, *draft.sources]
    notes = [mask(f"{Name.of(each)}: {note}") for each in resources for note in each.notes]
    missing = [each.missing for each in draft.doubts if each.missing]
    found = Translated(draft.part, app, problems, missing if len(missing) == len(draft.doubts) else (), notes)
    found.needs = [Need(name, part.path) for part, name in draft.needs]
    found.awaits, found.resources, found.lacks_login = draft.awaits, resources, "auth" in draft.lacks
    is_filled_in_later = scope.reads is None and any(
        each.rendered is None for each in scope.place.parent.substitute_from
    )
    place = orjson.dumps([draft.fields.get(key) for key in ("repo", "ref", "path")])
    if is_filled_in_later and b"${" in (
        orjson.dumps([each.body for each in resources]) if problems else place
    ):
        found.app, found.problems, found.is_unread = None, (), True
        found.notes = [*notes, "it holds a ${VARIABLE} that only the cluster can fill in"]
    elif app and any(each.manifest.sensitive for each in (declaration, *scope.found.values())):
        found.app = app.model_copy(update={"secrets": tuple(sorted(set(_secrets_in(app, masks))))})
    return found


def as_problem(doubt: Doubt, declaration: Declaration, scope: TreeScope) -> Problem:
    written = scope.found.get(doubt.resource, declaration)
    cause = f"{Name.of(doubt.resource)}: {format_path(doubt.path)}: {doubt.text}"
    return Problem(mask(cause), where=written.where(doubt.path))


def _secrets_in(app: App, masks: Masks) -> Iterator[str]:
    settings = app.model_dump(
        mode="json",
        include={
            "helm": {"values", "parameters"},
            "substitute": True,
            "patches": True,
            "kustomize": {"edits"},
        },
    )
    values = [
        value
        for _, value in scalars([settings, app.model_dump(mode="json", include={"stages"})])
        if not isinstance(value, bool | None)
    ]
    text = "\0".join(map(str, values))
    yield from (each for each in masks.secrets() if each in text)
    yield from (str(each) for each in values if masks.is_concealed(each))


def stand_in(name: str, place: Place, last: App | None, record: Record | None, **state: object) -> App:
    """For a child that cannot run as it is declared. It keeps the target and the account that it has had."""
    parent = place.parent
    declared = Declared(parent=parent.name, root=place.root.name, above=place.above).model_copy(update=state)
    if last and not (declared.is_gone or (last.declared and last.declared.is_gone)):
        return last.model_copy(update={"declared": declared})
    settings = {key: getattr(parent, key) for key in (*SOURCE, "interval", "timeout", "namespace", "cluster")}
    if record and record.status.target.source:
        settings |= record.status.target.as_settings()
    prune = "never" if place.root.prune == "never" else "guarded"
    return App(name=name, repo="").model_copy(
        update=settings | {"drift": "report", "prune": prune, "declared": declared}
    )
