"""Decides each field that a chart generates.

It keeps its live value for as long as its recipe is the same. When the recipe changes it gets the new
value, unless that would replace a drawn password or key: then a person decides.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from gitsync.cluster.errors import ApiError
from gitsync.cluster.live import LiveObject
from gitsync.engine import kinds, recipes
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.plan.certificates import is_reissue
from gitsync.engine.plan.draws import Draw, Draws, decoded, encoded, tied_to, ties
from gitsync.engine.plan.random_items import live_places
from gitsync.engine.plan.random_text import could_render_as
from gitsync.engine.recipes import Recipe
from gitsync.engine.rollout import Rollout
from gitsync.model.errors import ManifestError
from gitsync.model.fields import ABSENT, FieldPath, expand, format_path, get_field, is_within, with_field
from gitsync.model.objects import ObjectId
from gitsync.model.redact import protect_in_app, protect_object
from gitsync.state.inventory import Entry, Inventory
from gitsync.state.key import differs

MAX_NAMES = 200  # characters; a stored notice has a limit

_ENCODED_PEM = encoded("-----BEGIN ")[:12]


class Fate(Enum):
    KEEP = auto()
    NEW = auto()  # what the chart has just made, with the live value of any kept field that it repeats
    LOST = auto()  # the cluster had a drawn secret here, and nobody knows it
    HOLD = auto()  # the new value would replace a drawn secret
    REDRAW = auto()


@dataclass(frozen=True)
class Field:
    desired: Desired
    path: FieldPath
    live: Any  # as it is in the cluster, or was last seen there
    is_in_place: bool
    recipe: str
    is_drawn: bool  # from a random value, as opposed to a time or a salt
    fate: Fate
    value: Any = None  # to apply
    is_due: bool = False  # it was to be drawn anew with others, which may have been written by now
    is_exact: bool = False  # each of its random parts is a kept one

    @property
    def is_secret(self) -> bool:
        """An annotation is there to be read, or to restart pods."""
        return self.is_drawn and not {"annotations", "labels"}.intersection(self.path[-2:-1])

    @property
    def is_encoded(self) -> bool:
        is_data = self.path[0] == "binaryData" or (
            self.desired.id.type == kinds.SECRET and self.path[0] == "data"
        )
        value = str(get_field(self.desired.body, self.path))
        return (is_data or value.startswith(_ENCODED_PEM)) and decoded(value) is not None

    @property
    def texts(self) -> Draw:
        assert self.desired.probes
        values = (
            get_field(self.desired.body, self.path),
            get_field(self.desired.probes[0], self.path),
            self.live,
        )
        texts = (each if isinstance(each, str) else "" for each in values)
        return Draw(*(decoded(each) or "" if self.is_encoded else each for each in texts))

    def __str__(self) -> str:
        return f"{format_path(self.path)} of {self.desired.id}"


class _Seen(NamedTuple):
    recipe: str = ""
    value: Any = ABSENT
    is_due: bool = False  # drawn anew, and perhaps waiting for its wave


async def with_generated_values(
    ctx: Context,
    objects: Mapping[ObjectId, Desired],
    inventory: Inventory,
    rollout: Rollout | None,
    *,
    remember: bool,
) -> Mapping[ObjectId, Desired]:
    """Raises ManifestError for a rollout that a person must decide on."""
    fields, last_seen = list[Field](), ctx.cluster.generated[ctx.app.name]
    # An earlier release, or one with stand-ins, draws what the applied one has looked up.
    is_lenient = rollout is None or rollout.options.rollback or not ctx.is_trusted
    for key, desired in objects.items():
        if desired.unstable:
            fields += _fields(desired, inventory.get(key), await _live(ctx, desired), last_seen, is_lenient)
    if not fields:
        return objects
    fields = settled(fields, regenerate=bool(rollout and rollout.options.regenerate))
    if rollout and (held := [each for each in fields if each.fate is Fate.HOLD]):
        command = f"gitsync trigger {ctx.app.name}" if ctx.is_daemon else "gitsync sync"
        cause = "holds a generated password or key, and what it is made from has changed"
        fix = "Set it in the chart's values, keep the live value with `ignore`, or draw a new one"
        raise ManifestError(
            [each.desired.problem(cause, f"{fix} with `{command} --regenerate`", each.path) for each in held]
        )
    _tell(ctx, fields)
    result = dict(objects)
    for field in fields:
        result[field.desired.id] = _with(result[field.desired.id], field)
        is_known = field.fate in (Fate.KEEP, Fate.REDRAW) or (rollout and field.fate is Fate.NEW)
        if remember and is_known and field.desired.id.type not in kinds.RUN_ONCE:
            last_seen[field.desired.id, field.path] = _Seen(
                field.recipe, field.value, field.fate is Fate.REDRAW
            )
        if field.is_secret and field.desired.id.type == kinds.SECRET:
            protect_in_app(replace(field, live=field.value).texts.live)
    return result


def settled(fields: Sequence[Field], regenerate: bool) -> list[Field]:
    """Each with its value. Fields that share a drawn value are kept or drawn anew together. Pure."""
    draws = Draws(
        each.texts for each in fields if each.fate is Fate.KEEP and each.is_drawn and each.texts.live
    )
    fields = [_valued(each, draws) for each in fields]
    anew = (Fate.LOST, Fate.HOLD) if regenerate else (Fate.LOST,)
    if not (is_due := any(each.is_due for each in fields)) and all(each.fate is Fate.KEEP for each in fields):
        return fields
    all_ties = ties([each.texts if each.is_secret else Draw("", "", "") for each in fields])
    # An authority that was drawn at the install may be looked up since, which is no change to what it signs.
    reissued = [
        n
        for n, each in enumerate(fields)
        if each.fate is Fate.HOLD and is_reissue(each.texts.drawn, each.texts.live)
    ]
    for index in tied_to(reissued, all_ties):
        if fields[index].fate is Fate.HOLD:
            fields[index] = replace(fields[index], fate=Fate.KEEP, value=fields[index].live)
    # A new certificate would be signed by the authority that was just drawn, not by the one that is kept.
    kept_ties = set[str]().union(
        *(tie for tie, each in zip(all_ties, fields, strict=True) if each.fate is Fate.KEEP)
    )
    for index, field in enumerate(fields):
        if field.fate is Fate.NEW and not field.is_exact and all_ties[index] & kept_ties:
            fields[index] = replace(field, fate=Fate.HOLD)
    starts = (
        each.fate in anew
        or (is_due and each.is_secret and each.live == get_field(each.desired.body, each.path))
        for each in fields
    )
    group = tied_to([index for index, is_start in enumerate(starts) if is_start], all_ties)
    for index, field in enumerate(fields):
        is_checksum = field.is_drawn and not field.is_secret
        if index in group or (group and is_checksum):
            fate = Fate.LOST if field.fate is Fate.LOST else Fate.REDRAW
            fields[index] = replace(field, fate=fate, value=get_field(field.desired.body, field.path))
    return fields


def _valued(field: Field, draws: Draws) -> Field:
    if field.fate is Fate.KEEP:
        return replace(field, value=field.live)
    value, is_exact, (drawn, stand_in, _) = get_field(field.desired.body, field.path), False, field.texts
    if drawn:
        text, is_exact = draws.filled(drawn, stand_in)
        value = encoded(text) if field.is_encoded else text
    return replace(field, value=value, is_exact=is_exact, fate=Fate.NEW if is_exact else field.fate)


async def _live(ctx: Context, desired: Desired) -> LiveObject | None:
    runs_once = desired.id.type in kinds.RUN_ONCE
    if (runs_once and desired.hook) or not ctx.live.is_served(desired.resource):
        return None
    live = ctx.live.get(desired.resource, desired.id)
    if live is None and not (runs_once or desired.hook):
        with suppress(ApiError):  # The dry run reports it, with its object.
            live = await ctx.live.fetch(desired.resource, desired.id)  # It may be there to take over.
    return live


def _fields(
    desired: Desired,
    entry: Entry | None,
    live: LiveObject | None,
    last_seen: Mapping[Hashable, _Seen],
    is_lenient: bool,
) -> Iterator[Field]:
    assert desired.probes
    protect_object(body := live.body() if live else {})
    places, runs_once = live_places(desired, body), desired.id.type in kinds.RUN_ONCE
    ignored = [path for pattern in desired.kept_paths for path in expand(desired.body, pattern)]
    is_as_applied = entry.manifest_digest == desired.digest if entry else live and live.applied_by_us
    # Git has made a field random that was not, as by taking a password out of the values.
    is_rewritten = entry and not is_lenient and differs(entry.manifest_digest, desired.digest)
    is_spent = entry and entry.digest and desired.hook and not desired.hook.on_upgrade
    compared = recipes.compare(entry.recipes if entry else "", desired.recipes, desired.unstable)
    for path, (recipe, state, was_at) in zip(desired.unstable, compared, strict=True):
        seen = last_seen.get((desired.id, path), _Seen())
        seen = seen if seen.recipe == recipe else _Seen()
        is_in_place = path in places
        value = get_field(body, places[path]) if is_in_place else seen.value
        if (
            was_at
            and was_at != places.get(path)
            and (earlier := get_field(body, was_at)) is not ABSENT
            and not is_as_applied
        ):
            value, is_in_place = earlier, False
        is_drawn = get_field(desired.probes[0], path) != get_field(desired.probes[1], path)
        field = Field(desired, path, value, is_in_place, recipe, is_drawn, Fate.KEEP)
        field = replace(field, is_due=seen.is_due and value != get_field(desired.body, path))
        if value is ABSENT:
            had_it = (
                entry
                and entry.uid
                and (live is None or state is Recipe.SAME)
                and not (runs_once or desired.hook)
            )
            # An item that a commit adds to a list has the recipe of those beside it.
            is_added = not is_as_applied and live and any(isinstance(step, int) for step in path)
            yield replace(field, fate=Fate.LOST if had_it and field.is_secret and not is_added else Fate.NEW)
        elif (
            state is Recipe.SAME
            or is_spent
            or not is_in_place
            or any(is_within(path, each) for each in ignored)
        ):
            yield field
        elif field.is_secret and not runs_once:
            fits = state is Recipe.UNKNOWN and not is_rewritten and could_render_as(*field.texts)
            yield field if fits else replace(field, fate=Fate.HOLD)
        else:
            # With no recipe on record, the value is believed only of an object that is otherwise the same.
            is_believed = is_as_applied or (entry is None and "annotations" in path)
            fits = state is Recipe.UNKNOWN and is_believed and could_render_as(*field.texts)
            yield field if fits else replace(field, fate=Fate.NEW)


def _with(desired: Desired, field: Field) -> Desired:
    """What stays in `unstable` is read from the live object again, just before the write."""
    if field.fate in (Fate.KEEP, Fate.HOLD) and field.is_in_place:
        return replace(desired, last_seen=(*desired.last_seen, (field.path, field.live)))
    notes = {Fate.LOST: "its generated value was lost, so it has a new one", Fate.REDRAW: "generated anew"}
    return replace(
        desired,
        body=with_field(desired.body, field.path, field.value),
        unstable=tuple(each for each in desired.unstable if each != field.path),
        note=notes.get(field.fate, desired.note),
    )


def _tell(ctx: Context, fields: Sequence[Field]) -> None:
    if lost := [each for each in fields if each.fate is Fate.LOST]:
        ctx.notice(
            f"the generated value of {_named(lost)} was lost. A new one is drawn, for each of its uses"
        )
    unsure = [
        each
        for each in fields
        if each.fate is Fate.NEW
        and each.is_secret
        and not (each.is_exact or each.desired.hook or each.desired.id.type in kinds.RUN_ONCE)
    ]
    if unsure and any(each.fate is Fate.KEEP and each.is_secret for each in fields):
        ctx.notice(
            f"a random value is drawn anew for {_named(unsure)}, while the app's others are kept. If the "
            "chart makes it from one of those, they do not match: set them in the chart's values."
        )


def _named(fields: Sequence[Field]) -> str:
    text = ", ".join(sorted(map(str, fields)))
    return text if len(text) <= MAX_NAMES else f"{text[:MAX_NAMES]}..."
