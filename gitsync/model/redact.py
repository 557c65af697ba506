"""The one place that keeps secrets out of output.

Whatever reads a secret calls `protect`. Whatever shows or stores text calls `redact`, and whatever
shows an object calls `mask_object`. A field that was made from a secret is given to `conceal`.
"""

import base64
import binascii
import hashlib
import json
import re
import threading
from collections import OrderedDict
from typing import Any
from urllib.parse import quote

from gitsync.model.objects import Json, annotations

MASK = "***"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# Shorter values ("true", "8080") are ordinary words; hiding them would garble every message.
# They are still masked by position wherever a Secret is shown.
MIN_LENGTH = 6
# The least recently read values are forgotten past this, so that rotation cannot grow memory for ever.
MAX_VALUES = 100_000

# The rest of a Secret is masked, since a value may be under a misspelt or misplaced key.
_PUBLIC_FIELDS = frozenset({"apiVersion", "kind", "metadata", "type", "immutable"})
_PUBLIC_METADATA = frozenset(
    {"name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"}
)

_URL_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Values:
    """Indexed by their first characters, so a search costs the length of the text, not their number."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._by_start: dict[str, tuple[str, ...]] = {}
        self._lock = threading.Lock()

    def add(self, value: str) -> None:
        with self._lock:
            if value in self._recent:
                self._recent.move_to_end(value)
                return
            self._recent[value] = None
            start = value[:MIN_LENGTH]
            self._by_start[start] = (*self._by_start.get(start, ()), value)
            if len(self._recent) > MAX_VALUES:
                oldest, _ = self._recent.popitem(last=False)
                start = oldest[:MIN_LENGTH]
                if rest := tuple(other for other in self._by_start.pop(start) if other != oldest):
                    self._by_start[start] = rest

    def __contains__(self, value: str) -> bool:
        return value in self._recent

    def hide(self, text: str) -> str:
        if not self._by_start:
            return text
        parts, shown_from = [], 0
        for position in range(len(text) - MIN_LENGTH + 1):
            for value in self._by_start.get(text[position : position + MIN_LENGTH], ()):
                if text.startswith(value, position):
                    if position >= shown_from:
                        parts += [text[shown_from:position], MASK]
                    shown_from = max(shown_from, position + len(value))
        return "".join(parts) + text[shown_from:]


_values = _Values()
_concealed = _Values()


def protect(secret: str) -> None:
    """From now on `redact` hides this value: raw, base64, quoted in JSON or a URL, and line by line."""
    if len(secret.strip()) < MIN_LENGTH:
        return
    encoded = base64.b64encode(secret.encode(errors="replace")).decode()
    forms = {secret.strip(), encoded, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}
    forms.update(line.strip() for line in secret.splitlines() if len(line.strip()) >= 2 * MIN_LENGTH)
    for form in forms:
        _values.add(form)


def conceal(value: Any) -> None:
    """From now on a field with just this value, however short, is hidden in objects that are sensitive."""
    if not isinstance(value, bool | None):
        _concealed.add(_fingerprint(value))


def is_concealed(value: Any) -> bool:
    return _fingerprint(value) in _concealed


def _fingerprint(value: Any) -> str:
    return hashlib.blake2b(str(value).encode(errors="replace"), digest_size=16).hexdigest()


def protect_object(body: Json) -> None:
    """Protects the values of a Secret. Other kinds are left alone."""
    if not is_secret(body):
        return
    for place in (body, body.get("metadata")):
        for section, values in place.items() if isinstance(place, dict) else ():
            for key, value in values.items() if _holds_values(section) and isinstance(values, dict) else ():
                protect(str(value))
                protect(key.partition(":")[2])  # `{pin:1234}`, with no space, is one key.
                if section == "data":
                    protect(_decoded(str(value)))


def _holds_values(section: str) -> bool:
    return section.lower().endswith("data") and section != "metadata"


def _decoded(value: str) -> str:
    try:
        return base64.b64decode(value, validate=True).decode()
    except (binascii.Error, ValueError):
        return ""


def redact(text: str) -> str:
    """Text that is safe to show: no known secret, no credentials in a URL, no terminal escapes."""
    return _CONTROL.sub(" ", _URL_CREDENTIALS.sub(f"{MASK}@", _values.hide(text)))


def is_secret(body: Json) -> bool:
    """Also one that is mistyped: its values are no less secret."""
    group = str(body.get("apiVersion")).rpartition("/")[0]
    return str(body.get("kind")).lower() in ("secret", "secrets") and "." not in group


def mask_object(body: Json, *, sensitive: bool = False) -> Json:
    """A copy to show: a Secret keeps its keys only, and protected values are hidden wherever they are."""
    if is_secret(body):
        body = _masked_but(body, _PUBLIC_FIELDS)
        if isinstance(body.get("metadata"), dict):
            body["metadata"] = _masked_but(body["metadata"], _PUBLIC_METADATA)
        if LAST_APPLIED in annotations(body):
            body["metadata"]["annotations"] = annotations(body) | {LAST_APPLIED: MASK}
    masked: Json = hide_values(body, sensitive=sensitive)
    return masked


def _masked_but(fields: Json, public: frozenset[str]) -> Json:
    return {key: value if key in public or not value else _masked(value) for key, value in fields.items()}


def _masked(values: Any) -> Any:
    return {key.partition(":")[0]: MASK for key in values} if isinstance(values, dict) else MASK


def hide_values(value: Any, *, sensitive: bool = False) -> Any:
    """A copy of a JSON value with every protected string or number hidden."""
    if isinstance(value, dict):
        return {key: hide_values(item, sensitive=sensitive) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_values(item, sensitive=sensitive) for item in value]
    if sensitive and is_concealed(value):
        return MASK
    hidden = _values.hide(str(value))
    return value if hidden == str(value) else hidden
