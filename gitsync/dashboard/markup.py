"""Templates, set up so that whatever they print is redacted and then escaped."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import Enum
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gitsync import __version__
from gitsync.model.commit import short
from gitsync.model.durations import format_duration
from gitsync.model.redact import redact
from gitsync.model.status import Health, SyncStatus
from gitsync.view.advice import fate_of
from gitsync.view.tones import TONE_OF, Tone, stage_tone


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def macro(template: str, name: str, *arguments: Any) -> Markup:
    return Markup(getattr(_environment().get_template(template).module, name)(*arguments).strip())


def element_id(*identity: object) -> Markup:
    """The same for the same thing in every frame, so that the browser can keep its focus and folds."""
    return Markup("x" + hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest())


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_redacted,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        element_id=element_id,
        Tone=Tone,
        SyncStatus=SyncStatus,
        Health=Health,
        spans=_spans,
        version=Markup(__version__),
    )
    environment.filters.update(
        prose=_prose,
        with_code=_with_code,
        short=short,
        duration=_duration,
        utc=_utc,
        count=_count,
        tone=TONE_OF.__getitem__,
        stage_tone=stage_tone,
        sentence=lambda text: text[:1].upper() + text[1:],
        fate=fate_of,
        redacted=redact,
        # For app names, addresses and our own words, which a Secret may happen to hold too.
        unredacted=escape,
    )
    return environment


def _redacted(value: object) -> object:
    return value if isinstance(value, Markup | Enum | int | float) else redact(str(value))


def _prose(text: str, limit: int | None = None) -> Markup:
    """Cuts after redacting, as half a secret would go unnoticed."""
    text = redact(text)
    return _with_code(text[:limit] + "…" if limit and len(text) > limit else text)


def _with_code(text: str) -> Markup:
    """Sets `commands` as code."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0:
        return escape(text)
    forms = itertools.cycle((Markup("{}"), Markup("<code>{}</code>")))
    return Markup().join(form.format(piece) for form, piece in zip(forms, pieces, strict=False))


def _duration(seconds: float) -> str:
    return f"{max(seconds, 0) * 1000:.0f}ms" if seconds < 0.9995 else format_duration(seconds)


def _utc(moment: datetime | str) -> Markup:
    return escape(moment if isinstance(moment, str) else f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _spans(sizes: Mapping[Any, float], least: float) -> Iterator[tuple[Any, float, float]]:
    """Each key with its start and width, in percent of a bar. None is much thinner than `least`."""
    total = sum(sizes.values()) or 1
    widths = [max(100 * size / total, least) for size in sizes.values()]
    scale, start = 100 / (sum(widths) or 1), 0.0
    for key, width in zip(sizes, widths, strict=True):
        yield key, round(start, 2), round(width * scale, 2)
        start += width * scale
