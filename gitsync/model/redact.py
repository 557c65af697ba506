"""Keeps secrets out of output.

gitsync's own credentials are given to `protect`, and `redact` hides them in all that the process puts out.
An app's secrets are hidden in that app's text alone, where the text enters: work for an app runs under
`masking`, and passes what a program or the cluster says through `mask`, and objects through `mask_object`.
"""

import base64
import binascii
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from gitsync.model.errors import GitsyncError, ManifestError
from gitsync.model.masks import MASK as MASK
from gitsync.model.masks import MIN_LENGTH, Masks
from gitsync.model.objects import Json, annotations

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# The rest of a Secret is masked, since a value may be under a misspelt or misplaced key.
_PUBLIC_FIELDS = frozenset({"apiVersion", "kind", "metadata", "type", "immutable"})
_PUBLIC_METADATA = frozenset(
    {"name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"}
)

_URL_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


_process = Masks()
_in_force: ContextVar[Masks | None] = ContextVar("masks", default=None)
_of_all_apps: WeakSet[Masks] = WeakSet()


@contextmanager
def masking(masks: Masks) -> Iterator[None]:
    """Puts an app's masks in force, also in the tasks and threads started meanwhile."""
    _of_all_apps.add(masks)
    token = _in_force.set(masks)
    try:
        yield
    except GitsyncError as error:
        error.args = (mask(str(error)),)
        raise
    finally:
        _in_force.reset(token)


def masks_in_force() -> Masks:
    """Empty ones outside any app."""
    return _in_force.get() or Masks()


def protect(credential: str) -> None:
    """From now on `redact` hides this value: raw, base64, quoted in JSON or a URL, and line by line."""
    if len(credential.strip()) >= MIN_LENGTH:
        _process.add_secret(credential)


def protect_in_app(secret: str) -> None:
    """From now on `mask` hides this value for the app in force. With no app, it is hidden everywhere."""
    if masks := _in_force.get():
        masks.add_secret(secret)
    else:
        protect(secret)


def protect_object(body: Json) -> None:
    """Protects the values of a Secret. Other kinds are left alone."""
    if not is_secret(body):
        return
    for place in (body, body.get("metadata")):
        for section, values in place.items() if isinstance(place, dict) else ():
            for key, value in values.items() if _holds_values(section) and isinstance(values, dict) else ():
                protect_in_app(str(value))
                protect_in_app(key.partition(":")[2])  # `{pin:1234}`, with no space, is one key.
                if section == "data":
                    protect_in_app(_decoded(str(value)))


def _holds_values(section: str) -> bool:
    return section.lower().endswith("data") and section != "metadata"


def _decoded(value: str) -> str:
    try:
        return base64.b64decode(value, validate=True).decode()
    except (binascii.Error, ValueError):
        return ""


def redact(text: str) -> str:
    """Text that is safe to show: no known credential, none in a URL, no terminal escapes."""
    return _CONTROL.sub(" ", _URL_CREDENTIALS.sub(f"{MASK}@", _process.hide(text)))


def mask(text: str) -> str:
    """Redacted, and without the secrets of the app in force. Mask first, then cut or rewrap."""
    return redact(masks_in_force().hide(_process.hide(text)))


def masked(error: GitsyncError) -> GitsyncError:
    """The same error, with its text and its problems masked."""
    error.args = (mask(str(error)),)
    if isinstance(error, ManifestError):
        error.problems = [replace(each, cause=mask(each.cause)) for each in error.problems]
    return error


def mask_for_any_app(text: str) -> str:
    """For an unexpected exception, which may quote anything."""
    for masks in list(_of_all_apps):
        text = masks.hide(text)
    return redact(text)


def is_secret(body: Json) -> bool:
    """Also one that is mistyped: its values are no less secret."""
    group = str(body.get("apiVersion")).rpartition("/")[0]
    return str(body.get("kind")).lower() in ("secret", "secrets") and "." not in group


def mask_object(body: Json, *, sensitive: bool = False) -> Json:
    """A copy to show: a Secret keeps its keys only, and protected values are hidden wherever they are."""
    masked: Json = hide_values(without_secret_values(body), sensitive=sensitive)
    return masked


def without_secret_values(body: Json) -> Json:
    if is_secret(body):
        body = _masked_but(body, _PUBLIC_FIELDS)
        if isinstance(body.get("metadata"), dict):
            body["metadata"] = _masked_but(body["metadata"], _PUBLIC_METADATA)
        if LAST_APPLIED in annotations(body):
            body["metadata"]["annotations"] = annotations(body) | {LAST_APPLIED: MASK}
    return body


def _masked_but(fields: Json, public: frozenset[str]) -> Json:
    return {key: value if key in public or not value else _masked(value) for key, value in fields.items()}


def _masked(values: Any) -> Any:
    return {key.partition(":")[0]: MASK for key in values} if isinstance(values, dict) else MASK


def hide_values(value: Any, *, sensitive: bool = False, key: str = "") -> Any:
    """A copy of a JSON value, found under `key`, with every protected string or number hidden."""
    masks = masks_in_force()
    if isinstance(value, dict):
        return {masks.hide(at): hide_values(item, sensitive=sensitive, key=at) for at, item in value.items()}
    if isinstance(value, list):
        return [hide_values(item, sensitive=sensitive, key=key) for item in value]
    if sensitive and masks.is_concealed(value, key):
        return MASK
    hidden = masks.hide(_process.hide(str(value)))
    return value if hidden == str(value) else hidden
