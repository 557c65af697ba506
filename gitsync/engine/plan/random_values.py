"""Keeps a chart's new random fields in step with those whose live value is kept, or says that it cannot."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gitsync.cluster.errors import ApiError
from gitsync.engine import kinds
from gitsync.engine.context import Context
from gitsync.engine.desired import Desired
from gitsync.engine.plan.random_items import live_places
from gitsync.engine.plan.random_text import MIN_RANDOM, could_render_as, is_time
from gitsync.model.fields import FieldPath, format_path, get_field, with_field
from gitsync.model.objects import Json, ObjectId
from gitsync.model.redact import protect_object

MAX_NAMES = 200  # characters; a stored notice has a limit

NOT_APPLIED = "a change from Git is not applied to "


@dataclass(frozen=True)
class _Field:
    """Its text in each of two renders, and in the cluster."""

    desired: Desired
    path: FieldPath
    drawn: str
    redrawn: str
    live: str | None


class _Draw(NamedTuple):
    drawn: str
    redrawn: str
    live: str


async def with_live_draws(ctx: Context, objects: Mapping[ObjectId, Desired]) -> Mapping[ObjectId, Desired]:
    """The objects, with the live value wherever a new field repeats a kept one."""
    fields: list[_Field] = []
    for desired in objects.values():
        if desired.unstable:
            fields += _fields(desired, await _live_body(ctx, desired))
    kept = [each for each in fields if each.live is not None]
    _note_dropped_changes(ctx, kept)
    if len(kept) in (0, len(fields)):
        return objects
    result, anew = dict(objects), []
    sources = _by_start(kept)
    for field in (_filled(each, sources) for each in fields if each.live is None):
        desired = result[field.desired.id]
        value = _base64(field.drawn) if _is_encoded(desired, field.path) else field.drawn
        result[desired.id] = replace(desired, body=with_field(desired.body, field.path, value))
        if field.drawn != field.redrawn and not (desired.hook or desired.id.type in kinds.RUN_ONCE):
            anew.append(field)
    if anew:
        ctx.notice(
            f"a random value is drawn anew for {_named(anew)}, while the app's others are kept. If the chart "
            "makes it from one of those, they do not match: set them in the chart's values."
        )
    return result


async def _live_body(ctx: Context, desired: Desired) -> Json:
    runs_once = desired.id.type in kinds.RUN_ONCE
    if (runs_once and desired.hook) or not ctx.live.is_served(desired.resource):
        return {}
    live = ctx.live.get(desired.resource, desired.id)
    if live is None and not (runs_once or desired.hook):
        with suppress(ApiError):  # The dry run reports it, with its object.
            live = await ctx.live.fetch(desired.resource, desired.id)  # It may be there to take over.
    body = live.body() if live else {}
    protect_object(body)
    return body


def _fields(desired: Desired, live: Json) -> Iterator[_Field]:
    places = live_places(desired, live)
    for path in desired.unstable:
        encoded = _is_encoded(desired, path)
        drawn, redrawn = (_text(get_field(body, path), encoded) for body in (desired.body, desired.redrawn))
        found = _text(get_field(live, places[path]), encoded) if path in places else None
        if drawn and redrawn and (found is not None or path not in places):
            yield _Field(desired, path, drawn, redrawn, found)


def _by_start(kept: list[_Field]) -> Mapping[str, list[_Draw]]:
    """What a new field may repeat, by its first characters. Not a time: a hook is to get that of its run."""
    sources = defaultdict(list)
    for each in kept:
        if len(each.drawn) >= MIN_RANDOM and not is_time(each.drawn, each.redrawn):
            plain = _Draw(each.drawn, each.redrawn, each.live or "")
            for draw in (plain, _Draw(*map(_base64, plain))):
                sources[draw.drawn[:MIN_RANDOM]].append(draw)
    return sources


def _filled(field: _Field, sources: Mapping[str, list[_Draw]]) -> _Field:
    """A long random text that is in both renders of both fields is there by no chance."""
    drawn, redrawn = field.drawn, field.redrawn
    found = {draw for at in range(len(drawn)) for draw in sources.get(drawn[at : at + MIN_RANDOM], ())}
    for one, other, live in sorted(found, key=lambda draw: (-len(draw.drawn), draw)):
        if one in drawn and other in redrawn:
            drawn, redrawn = drawn.replace(one, live), redrawn.replace(other, live)
    return replace(field, drawn=drawn, redrawn=redrawn)


def _note_dropped_changes(ctx: Context, kept: list[_Field]) -> None:
    if stale := [each for each in kept if not could_render_as(each.drawn, each.redrawn, each.live or "")]:
        cause = f"{NOT_APPLIED}{_named(stale)}: a field with a random part keeps its whole live value"
        ctx.notice(
            f"{cause}. Set the random part in the chart's values, or remove the live field to draw it anew."
        )


def _named(fields: list[_Field]) -> str:
    text = ", ".join(sorted(f"{format_path(each.path)} of {each.desired.id}" for each in fields))
    return text if len(text) <= MAX_NAMES else f"{text[:MAX_NAMES]}..."


def _is_encoded(desired: Desired, path: FieldPath) -> bool:
    return path[0] == "binaryData" or (desired.id.type == kinds.SECRET and path[0] == "data")


def _text(value: Any, encoded: bool) -> str | None:
    if not isinstance(value, str):
        return None
    try:
        return base64.b64decode(value).decode() if encoded else value
    except ValueError:
        return None


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
