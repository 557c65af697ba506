"""Short digests of JSON values."""

import hashlib
from collections.abc import Iterable
from typing import Any

import orjson

from gitsync.model.fields import FieldPath, with_field
from gitsync.model.objects import Json, Manifest, ObjectId
from gitsync.state.key import DigestKey


def digest(value: Any) -> str:
    return hashlib.blake2b(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), digest_size=10).hexdigest()


def without_unstable(body: Json, unstable: Iterable[FieldPath]) -> Json:
    """What a digest is taken of, since a chart's random fields differ on each render."""
    for path in unstable:
        body = with_field(body, path, None)
    return body


def storable(plain: str, sensitive: bool, key: DigestKey | None) -> str:
    """A digest of a secret is stored keyed. Without the key it is empty, which equals nothing."""
    if not sensitive:
        return plain
    return key.seal(plain) if key else ""


def declaration_digest(manifest: Manifest, key: DigestKey | None) -> str:
    """Short, as a parent's record holds thousands. With no key, one with secrets goes by its name."""
    sealed = storable(digest(manifest.body), manifest.sensitive, key)
    return digest([sealed, *ObjectId.of(manifest.body)])[:10]
