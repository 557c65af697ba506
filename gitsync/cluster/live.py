"""An object as it is in the cluster, held compactly."""

import sys
import zlib

import orjson

from gitsync.cluster import managed_fields
from gitsync.model import marks
from gitsync.model.objects import Json, labels
from gitsync.model.status import Verdict

# Most objects are smaller. CRDs and dashboards are far larger, and shrink tenfold.
_COMPRESS_ABOVE = 16_384


class LiveObject:
    """Never changes: each new version of the object is a new one of these."""

    __slots__ = (
        "_compressed",
        "_content",
        "_fingerprint",
        "app",
        "applied_by_us",
        "judged",
        "managers",
        "state_namespace",
        "terminating",
        "uid",
        "version",
    )

    def __init__(self, body: Json) -> None:
        metadata, entries = body["metadata"], managed_fields.entries(body)
        self.uid: str = metadata.get("uid", "")
        self.version: str = metadata.get("resourceVersion", "")
        self.terminating = "deletionTimestamp" in metadata
        self.app = sys.intern(labels(body).get(marks.APP, ""))
        self.state_namespace = sys.intern(labels(body).get(marks.STATE_NAMESPACE, ""))
        self.applied_by_us = any(map(managed_fields.is_ours, entries))
        self.managers = tuple(
            sys.intern(entry.get("manager", ""))
            for entry in entries
            if not managed_fields.is_ours(entry) and not entry.get("subresource")
        )
        # The last verdict, with the rules it was reached under.
        self.judged: tuple[object, Verdict] | None = None
        self._fingerprint: str | None = None
        content = orjson.dumps(body)
        self._compressed = len(content) > _COMPRESS_ABOVE
        # The copy drops the spare room in orjson's buffer.
        self._content = zlib.compress(content, 1) if self._compressed else bytes(memoryview(content))

    def body(self) -> Json:
        """A fresh copy, decoded on each call."""
        body: Json = orjson.loads(zlib.decompress(self._content) if self._compressed else self._content)
        return body

    @property
    def fingerprint(self) -> str:
        if self._fingerprint is None:
            self._fingerprint = managed_fields.fingerprint(self.body())
        return self._fingerprint
