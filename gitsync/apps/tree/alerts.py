"""The notifications, webhook secrets and image updates that the trees declare, and why any is not in use."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from gitsync.apps.declared.draft import Draft
from gitsync.apps.declared.flux_alerts import apps_of_alert, from_alert, from_receiver
from gitsync.apps.declared.resource import Part
from gitsync.apps.tree.children import Child, as_problem
from gitsync.apps.tree.contents import Declaration
from gitsync.apps.tree.images import IMAGE_KINDS, Images
from gitsync.apps.tree.resolve import Known, Pass
from gitsync.apps.tree.scope import TreeScope
from gitsync.apps.tree.surroundings import Unread
from gitsync.config.base import SecretRef
from gitsync.config.notifications import Notification
from gitsync.model.objects import Json


@dataclass
class Listeners:
    notifications: list[Notification] = field(default_factory=list)
    webhook_secrets: list[SecretRef] = field(default_factory=list)
    images: Images = field(default_factory=Images)
    notes: defaultdict[str, list[str]] = field(
        default_factory=lambda: defaultdict(list)
    )  # by the app that holds them


def listeners_of(known: Known, done: Pass) -> Listeners:
    """None of them changes an object, so one that cannot be honoured stops no app."""
    found = Listeners()
    for app in (each for each in done.apps.values() if each.children and each.name in known.contents):
        root = done.apps[app.declared.root] if app.declared else app
        for declaration in known.contents[app.name].declarations:
            if declaration.name.kind in ("Alert", "Receiver"):
                with suppress(Unread):
                    scope = known.scope(done.place(root, app, declaration))
                    found.notes[app.name] += _add(found, declaration, scope, done.children)
            elif declaration.name.kind in IMAGE_KINDS:
                with suppress(Unread):
                    place = done.place(root, app, declaration)
                    found.notes[app.name] += found.images.add(known, place, declaration)
    return found


def _add(
    found: Listeners, declaration: Declaration, scope: TreeScope, children: Mapping[str, Child]
) -> list[str]:
    """Returns why it is not in use."""

    def conceal(spec: Part) -> Json:
        held = SecretRef.holding(
            f"the address of {spec.resource.label} in app {declaration.holder}", spec.take("address", "")
        )
        return held.model_dump(exclude_none=True)

    is_alert, above = declaration.name.kind == "Alert", scope.place.above
    draft: Draft = (
        from_alert(scope, declaration.resource(), conceal)
        if is_alert
        else from_receiver(scope, declaration.resource())
    )
    if draft.doubts or draft.lacks or not draft.fields:
        return [
            f"{as_problem(each, declaration, scope)}. {declaration.name} is not in use"
            for each in draft.doubts
        ]
    if not is_alert:
        found.webhook_secrets.append(SecretRef.model_validate(draft.fields["secret"]))
        return []
    # A tenant hears only of apps under its own limits.
    own = {name: each.translated.resources for name, each in children.items() if _is_within(each, above)}
    try:
        if apps := apps_of_alert(draft.resource, own):
            found.notifications.append(Notification.model_validate(draft.fields | {"apps": apps}))
    except ValidationError as error:
        return [f"{declaration.where()}: {declaration.name} is not in use: {error.errors()[0]['msg']}"]
    return []


def _is_within(child: Child, above: tuple[object, ...]) -> bool:
    return (*child.app.limits_above, child.app.limits)[: len(above)] == above
