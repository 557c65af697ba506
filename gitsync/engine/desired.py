"""What Git wants, ready to apply."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gitsync.cluster.discovery import Resource
from gitsync.engine import kinds
from gitsync.engine.digests import digest
from gitsync.model.errors import Problem
from gitsync.model.fields import FieldPath, format_path, with_field
from gitsync.model.hooks import Hook
from gitsync.model.objects import Json, Manifest, ObjectId
from gitsync.model.redact import mask
from gitsync.model.release import Release

MAX_CAUSE = 1000


@dataclass(frozen=True, slots=True)
class Desired:
    id: ObjectId
    resource: Resource  # its plural is empty while nobody knows the kind
    body: Json  # with its namespace and our marks
    manifest: Manifest
    digest: str
    sensitive: bool = False
    wave: int | None = None
    hook: Hook | None = None
    depends_on: tuple[ObjectId, ...] = ()
    restart_on: tuple[ObjectId, ...] = ()
    run_key: str = ""  # a Job runs once for each of these
    unstable: tuple[FieldPath, ...] = ()  # random on each render, so the live values are kept
    probes: tuple[Json, Json] | None = None  # with `unstable`, the body with stand-ins for random values
    recipes: str = ""  # digests of what those fields are made from
    is_plain: bool = False  # it rests on no other manifest and has no notice, so the next commit may reuse it
    note: str = ""  # for whoever reads its change

    # What the configuration and the cluster add. `context` is their digest.
    kept_paths: tuple[FieldPath, ...] = ()
    kept_managers: tuple[str, ...] = ()
    autoscaled: bool = False
    last_seen: tuple[tuple[FieldPath, Any], ...] = ()  # the values of `unstable` when the plan was made
    reload: str = ""
    context: str = ""

    @property
    def applied_digest(self) -> str:
        return f"{self.digest}+{self.context}" if self.context and self.digest else self.digest

    @property
    def keeps_live_values(self) -> bool:
        return bool(self.kept_paths or self.kept_managers or self.autoscaled or self.unstable)

    @property
    def kept_body(self) -> Json:
        """Without the chart's fresh draws, which must not be written even if the live values vanish now."""
        body = self.body
        for path, value in self.last_seen:
            body = with_field(body, path, value)
        return body

    @property
    def is_replaced(self) -> bool:
        """A hook that does work is made anew each time. One that only holds settings is applied."""
        return self.hook is not None and (self.id.type in kinds.RUN_ONCE or kinds.is_custom(self.id.type))

    def with_context(self, fact: str, **changes: Any) -> "Desired":
        return replace(self, context=digest([self.context, fact])[:8], **changes)

    def problem(self, cause: str, fix: str = "", path: FieldPath = ()) -> Problem:
        # Redacted first: a secret that is cut short would no longer be recognised.
        cause = mask(f"{format_path(path)} {cause}" if path else cause)[:MAX_CAUSE]
        return Problem(cause, fix, str(self.manifest.locate(path) if path else self.manifest.origin), self.id)


@dataclass(frozen=True)
class DesiredApp:
    objects: Mapping[ObjectId, Desired]
    digest: str
    notices: tuple[str, ...] = ()
    # Declared, in an API group whose backend does not answer. The namespace is a guess.
    unavailable: Mapping[ObjectId, Manifest] = field(default_factory=dict)
    # In Git, as a hook that no sync runs or marked as never to be applied. The namespace is a guess here too.
    skipped: frozenset[ObjectId] = frozenset()
    # Why there is nothing to sync. None if there is something, or Git says that nothing is meant.
    emptiness: Problem | None = None
    releases: tuple[Release, ...] = ()
    looked_up: frozenset[tuple[str, str, str]] = frozenset()  # the kind, namespace and name of what it found
    declarations: str = ""  # their digests, as in a status

    def skips(self, key: ObjectId) -> bool:
        return key in self.skipped if key.namespace else _in_any_namespace(key, self.skipped)

    def declares(self, key: ObjectId) -> bool:
        return key in self.objects or _in_any_namespace(key, self.unavailable)


def _in_any_namespace(key: ObjectId, others: Iterable[ObjectId]) -> bool:
    return any(other.type == key.type and other.name == key.name for other in others)
