"""Gives each child a name. One that is recorded keeps its own, whatever is declared beside it later."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, count

from gitsync.apps.declared.draft import Name
from gitsync.config.app import App
from gitsync.config.names import as_dns_label
from gitsync.source.urls import canonical
from gitsync.state.record import Lineage, Record

# The root, the resource, and which of its sources.
Identity = tuple[str, Name, int]


def identity_of(lineage: Lineage) -> Identity:
    return lineage.root, Name(lineage.kind, lineage.namespace, lineage.name), lineage.part


class Names:
    def __init__(
        self, configured: Collection[str], records: Mapping[str, Record], earlier: Mapping[str, Lineage]
    ) -> None:
        """`earlier` are the children that this process has named, some of which have no record yet."""
        self._taken, self._records = set(configured), records
        recorded = {
            name: each.status.lineage
            for name, each in records.items()
            if each.status.lineage and not each.is_spent
        }
        self._holders = {name: identity_of(each) for name, each in {**earlier, **recorded}.items()}
        self._known: dict[Identity, list[str]] = {}
        for name in sorted(
            self._holders, key=lambda name: (name not in records or not records[name].inventory, len(name))
        ):
            self._known.setdefault(self._holders[name], []).append(name)

    def give(self, identity: Identity, app: App | None) -> str:
        known = [] if identity[1].kind == "App" else self._known.get(identity, [])
        name = next(
            each for each in chain(known, _candidates(identity)) if self._is_free(each, identity, app)
        )
        self._taken.add(name)
        return name

    def _is_free(self, name: str, identity: Identity, app: App | None) -> bool:
        """Another's record is taken only if it is of the same files in the same place, as after an import."""
        holder, record = self._holders.get(name), self._records.get(name)
        if name in self._taken or holder == identity:
            return name not in self._taken
        if record is None or not (record.inventory or record.damaged):
            return True
        target = record.status.target
        is_same_place = app and target.path == app.path and app.namespace in (None, target.namespace)
        return bool(app and is_same_place and (app.helm.chart or target.source == canonical(app.repo)))


def _candidates(identity: Identity) -> Iterator[str]:
    root, (kind, namespace, name), part = identity
    own = f"{name}-{part}" if part > 1 else name
    release = f"{own}-release" if kind == "HelmRelease" else f"{own}-set" if kind == "ApplicationSet" else own
    yield from filter(None, map(as_dns_label, (own, release, f"{namespace}-{release}", f"{root}-{release}")))
    for attempt in count():
        mark = hashlib.sha256(repr((*identity, attempt)).encode()).hexdigest()[:6]
        yield as_dns_label(f"{as_dns_label(own)[:56]}-{mark}")
