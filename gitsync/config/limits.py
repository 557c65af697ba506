"""What an app may touch, and what a parent hands down to the apps that it declares."""

from gitsync.config.applying import Selector
from gitsync.config.base import Section
from gitsync.model.errors import Problem


class Limits(Section):
    namespace: str | None = None
    service_account: str | None = None
    allowed_namespaces: tuple[str, ...] | None = None
    allow_cluster_scoped: bool = True
    allowed_objects: tuple[Selector, ...] | None = None
    denied_objects: tuple[Selector, ...] = ()

    @property
    def are_none(self) -> bool:
        return self == Limits(namespace=self.namespace)


class Declared(Section):
    """What an app that is declared in Git has besides its settings."""

    parent: str
    root: str
    above: tuple[Limits, ...] = ()  # of its ancestors, the root's first. All of them hold
    problems: tuple[Problem, ...] = ()  # they stop it
    is_gone: bool = False  # it has left Git, so it renders nothing
    lacks_keys: bool = False  # they are in a cluster, and there is none to ask

    @property
    def is_stopped(self) -> bool:
        return self.is_gone or bool(self.problems)
