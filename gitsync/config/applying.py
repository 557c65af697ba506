"""Rules for applying and judging an app's objects."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from gitsync.config.base import Duration, Section
from gitsync.model.fields import parse_path
from gitsync.model.objects import ObjectId


def _readable_path(text: str) -> str:
    parse_path(text)
    return text


class Selector(Section):
    """Each part may hold `*`. A part that is left out matches everything."""

    group: str = "*"
    kind: str = "*"
    namespace: str = "*"
    name: str = "*"

    def matches(self, object_id: ObjectId) -> bool:
        return all(map(fnmatchcase, object_id, (self.group, self.kind, self.namespace, self.name)))


class IgnoreRule(Selector):
    paths: tuple[Annotated[str, AfterValidator(_readable_path)], ...] = ()
    """Fields whose live value is kept, as dotted paths or JSON pointers."""
    managers: tuple[str, ...] = ()
    """Field managers whose fields are kept."""
    jq: tuple[str, ...] = ()
    """Path expressions, which jq evaluates on each rendered object."""

    @model_validator(mode="after")
    def _ignores_something(self) -> Self:
        if not (self.paths or self.managers or self.jq):
            raise ValueError("give paths, managers or jq")
        return self


class HealthCheck(Selector):
    ready_when: str | None = None
    """A CEL expression."""
    failed_when: str | None = None
    """A CEL expression."""


class Window(Section):
    kind: Literal["allow", "deny"] = "allow"
    schedule: str
    """When the window opens, in cron's five fields. Sunday is 0 or 7."""
    duration: Duration
    time_zone: str = "UTC"


class ClusterRef(Section):
    kubeconfig: str | None = None
    """The path of a kubeconfig; by default the daemon's own."""
    context: str | None = None


class Cluster(Section):
    name: str
    labels: dict[str, str] = {}
    kubeconfig: str | None = None
    """The path of a kubeconfig. With neither this nor `context`, it is the daemon's own cluster."""
    context: str | None = None

    @property
    def ref(self) -> ClusterRef | None:
        return (
            ClusterRef(kubeconfig=self.kubeconfig, context=self.context)
            if self.kubeconfig or self.context
            else None
        )
