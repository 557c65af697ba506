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
    """A selector chooses objects. Each key may hold `*`, and one that is left out matches everything."""

    group: str = "*"
    """The API group."""
    kind: str = "*"
    """The kind."""
    namespace: str = "*"
    """The namespace."""
    name: str = "*"
    """The object's name."""

    def matches(self, object_id: ObjectId) -> bool:
        return all(map(fnmatchcase, object_id, (self.group, self.kind, self.namespace, self.name)))


class IgnoreRule(Selector):
    paths: tuple[Annotated[str, AfterValidator(_readable_path)], ...] = ()
    """Fields whose live value is kept, as dotted paths or JSON pointers."""
    managers: tuple[str, ...] = ()
    """Names or patterns of field managers whose fields keep their live value."""
    jq: tuple[str, ...] = ()
    """Path expressions, which jq evaluates on each rendered object to find such fields."""

    @model_validator(mode="after")
    def _ignores_something(self) -> Self:
        if not (self.paths or self.managers or self.jq):
            raise ValueError("give paths, managers or jq")
        return self


class HealthCheck(Selector):
    ready_when: str | None = None
    """A CEL expression that is true once the object is ready."""
    failed_when: str | None = None
    """A CEL expression that is true if the object has failed for good."""


class Window(Section):
    kind: Literal["allow", "deny"] = "allow"
    """A `deny` window wins. With any `allow` window, the time outside them is closed."""
    schedule: str
    """When the window opens, in cron's five fields. Sunday is 0 or 7."""
    duration: Duration
    """How long the window lasts."""
    time_zone: str = "UTC"
    """The schedule's time zone, such as Europe/Berlin."""


class ClusterRef(Section):
    kubeconfig: str | None = None
    """The path of a kubeconfig; by default the daemon's own."""
    context: str | None = None
    """A context in that kubeconfig."""


class Cluster(Section):
    name: str
    """The cluster's name in targets and in `{cluster}`."""
    labels: dict[str, str] = {}
    """Apps and stages select the cluster by these."""
    kubeconfig: str | None = None
    """The path of a kubeconfig. With neither this nor `context`, it is the daemon's own cluster."""
    context: str | None = None
    """A context in that kubeconfig."""

    @property
    def ref(self) -> ClusterRef | None:
        return (
            ClusterRef(kubeconfig=self.kubeconfig, context=self.context)
            if self.kubeconfig or self.context
            else None
        )
