"""In a preview of a tree, what its other apps would bring before an app needs it."""

from collections.abc import Iterable
from typing import NamedTuple

from gitsync.config.app import App
from gitsync.engine import kinds
from gitsync.model.objects import Json, ObjectId
from gitsync.render.result import Render


class ToCome(NamedTuple):
    namespaces: frozenset[str] = frozenset()
    definitions: tuple[Json, ...] = ()

    @classmethod
    def of(cls, rendered: Iterable[tuple[App, Render]]) -> "ToCome":
        namespaces, definitions = set[str](), []
        for app, render in rendered:
            namespaces.update([app.namespace] if app.create_namespace and app.namespace else [])
            for key, body in ((ObjectId.of(each.body), each.body) for each in render.manifests):
                if key.type == kinds.NAMESPACE:
                    namespaces.add(key.name)
                elif key.type == kinds.CRD:
                    definitions.append(body)
        return cls(frozenset(namespaces), tuple(definitions))
