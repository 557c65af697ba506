"""Answers what a render asks of the cluster, with the app's rights and within its confinement."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gitsync.cluster.discovery import SECRETS, Resource
from gitsync.cluster.errors import ApiError
from gitsync.config.app import App
from gitsync.engine import kinds, recipes
from gitsync.engine.context import LookedUp
from gitsync.engine.digests import digest, storable
from gitsync.engine.prepare.trust import is_state
from gitsync.engine.releases import release_for
from gitsync.engine.runtime import Destination, Runtime
from gitsync.model import marks
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.objects import Json, ObjectId, dig, labels
from gitsync.model.release import Release
from gitsync.render.cluster import Answer, Lookup
from gitsync.render.reads import Kind, Reads
from gitsync.state.key import differs
from gitsync.state.record import Record


class AppReader:
    def __init__(
        self,
        runtime: Runtime,
        app: App,
        record: Record | None = None,
        *,
        is_tip: bool = True,
        has_changed: bool = False,
    ) -> None:
        self._runtime, self._app, self._known_record = runtime, app, record
        self._is_tip, self._has_changed = is_tip, has_changed
        self._names = {app.name}  # of the apps whose objects are its own
        self.is_trusted = runtime.setup.is_trusted
        self.must_poll = False  # something that it has read cannot be watched

    async def namespace(self) -> str:
        return (await self._runtime.destination(self._app)).target.namespace

    async def read(self, lookup: Lookup) -> Answer:
        destination = await self._runtime.destination(self._app)
        if (resource := await self._resource(lookup, destination)) is None:
            return Answer(None, None)
        key = _key(lookup, resource)
        if resource.namespaced and not key.namespace and destination.bounds.is_confined:
            raise _refusal(lookup, "a confined app may not read in every namespace", "Name the namespace")
        if cause := destination.bounds.refusal(key):
            raise _refusal(lookup, f"it {cause}", "Ask whoever runs gitsync to allow it")
        try:
            api, path = destination.api, resource.path_of(key)
            found = list(filter(None, [await api.find(path)])) if key.name else await api.items(path)
        except ApiError as error:
            fix = "Give the app that right" if error.code == 403 else "gitsync tries again"
            raise _refusal(lookup, str(error), fix) from None
        bodies = [each | {"apiVersion": resource.api_version, "kind": resource.kind} for each in found]
        visible = [
            each for each in bodies if not is_state(ObjectId.of(each), each, self._runtime.store.namespace)
        ]
        if key.name and bodies and not visible:
            raise _refusal(lookup, "it is part of gitsync's own state", "Name another object")
        if key.type == kinds.SECRET and not self.is_trusted:
            visible = list(map(_without_values, visible))
        others = [each for each in visible if not self._is_own(each)]
        shown, has_own = others if lookup.hides_own else visible, len(others) < len(visible)
        if key.name:
            return Answer(shown[0], _version(shown, lookup.key), has_own) if shown else Answer(None, None)
        listed = {"apiVersion": resource.api_version, "kind": f"{resource.kind}List", "metadata": {}}
        return Answer(listed | {"items": shown}, _version(others, ""), has_own)

    async def release(self, name: str, wanted: Release) -> Release:
        key = await self._runtime.key(create=not self._runtime.setup.is_preview)
        return await self._numbered(name, replace(wanted, values=recipes.sealed(wanted.values, key)))

    async def is_next(self, release: Release) -> bool:
        return (await self._numbered(release.chart.partition("/")[0], release)).number == release.number

    async def _numbered(self, name: str, wanted: Release) -> Release:
        record = await self._record()
        if counted := self._counted(wanted, record):
            return counted
        if (former := await self._former_app(wanted.chart)) and (counted := self._counted(wanted, former)):
            self._names.add(former.name)
            return counted
        return replace(wanted, number=await self._releases_before(name, record) + 1)

    async def still_hold(self, reads: Reads, *, has_failed: bool) -> bool:
        for release in reads.of_kind(Kind.RELEASE).values():
            counted = self._counted(release, await self._record())
            if counted and counted.number != release.number:
                return False
        # A command applies what it first read.
        objects = reads.of_kind(Kind.OBJECT) if self._runtime.daemon or has_failed else {}
        try:
            return await self._all_hold(objects)
        except ManifestError:
            return has_failed and not reads.are_repeatable  # Its retry is timed.

    def looked_up(self, reads: Reads) -> LookedUp:
        found = defaultdict[tuple[str, str], dict[Lookup, str | None]](dict)
        for lookup, version in reads.of_kind(Kind.OBJECT).items():
            if lookup.name and not lookup.key:
                found[lookup.kind, lookup.name][lookup] = version
        return {name: partial(self._all_hold, versions) for name, versions in found.items()}

    async def _all_hold(self, versions: Mapping[Lookup, str | None]) -> bool:
        return all([await self._holds(lookup, version) for lookup, version in versions.items()])

    async def _record(self) -> Record:
        self._known_record = self._known_record or await self._runtime.store.read(self._app.name)
        return self._known_record

    def _counted(self, wanted: Release, record: Record) -> Release | None:
        return release_for(wanted, record.status, is_tip=self._is_tip, has_changed=self._has_changed)

    async def _former_app(self, chart: str) -> Record | None:
        """One that had the same release in the same place, as before a rename."""
        ours = (await self._runtime.destination(self._app)).target
        for record in await self._runtime.store.read_all():
            theirs, charts = record.status.target, (each.chart for each in record.status.releases or ())
            if chart in charts and (theirs.cluster, theirs.namespace) == (ours.cluster, ours.namespace):
                return record
        return None

    async def _releases_before(self, name: str, record: Record) -> int:
        """Helm's own count, where it has installed the chart. One, where the app's record is lost."""
        destination, numbers = await self._runtime.destination(self._app), [0]
        namespace, selector = destination.target.namespace, {"labelSelector": f"owner=helm,name={name}"}
        try:
            found = await destination.api.metadata(SECRETS.path(namespace), selector)
        except ApiError as error:
            if error.code != 403:  # Whoever may not list Secrets cannot have run Helm either.
                raise
            found = []
        for each in map(labels, found):
            if each.get("version", "").isdecimal() and each.get("status") in ("deployed", "superseded"):
                numbers.append(int(each["version"]))
        if record.stored is None or record.damaged:
            await destination.cluster.discovery.refresh(max_age=60)
            numbers.append(await destination.cluster.has_marks_of(self._app.name, namespace))
        return max(numbers)

    async def _resource(self, lookup: Lookup, destination: Destination) -> Resource | None:
        """As under Helm, an API that is not served is an error, and a kind that it lacks has no objects."""
        (group, _, version), discovery = lookup.api_version.rpartition("/"), destination.cluster.discovery
        for max_age in (60, 2):
            await discovery.refresh(max_age=max_age)
            if resource := discovery.versions(group, lookup.kind).get(version):
                return resource
        is_served = any(each.api_version == lookup.api_version for each in discovery.resources())
        if lookup.api_version in discovery.unavailable or not (is_served or lookup.is_to_come):
            state = (
                "does not answer" if lookup.api_version in discovery.unavailable else "is not in this cluster"
            )
            raise _refusal(lookup, f"the API {lookup.api_version} {state}", "Install or repair it")
        return None

    async def _holds(self, lookup: Lookup, version: str | None) -> bool:
        destination = await self._runtime.destination(self._app)
        cluster, (group, _, served) = destination.cluster, lookup.api_version.rpartition("/")
        if (resource := cluster.discovery.versions(group, lookup.kind).get(served)) is None:
            return True
        key, record = _key(lookup, resource), await self._record()
        # What the app wrote itself is no news to it, and a deletion is drift.
        if (entry := record.inventory.get(key)) and not lookup.key:
            live = cluster.marked[self._app.name].get(key)
            if version is None:
                return True
            if live is None:  # It may have been replaced by one without our labels.
                return (await self.read(lookup)).version in (None, version)
            stamp: object = live.version
            if entry.fingerprint and not differs(
                entry.fingerprint,
                storable(live.fingerprint, ":" in entry.fingerprint, self._runtime.known_key),
            ):
                return True
        else:
            stamp = await self._watched(key, resource, destination)
        answers = cluster.answers[self._app.name]
        if stamp is None or lookup not in answers or answers[lookup][0] != stamp:
            answers[lookup] = stamp, (await self.read(lookup)).version
        return answers[lookup][1] == version

    async def _watched(self, key: ObjectId, resource: Resource, destination: Destination) -> object:
        """The versions of the objects, or None where no watch tells of them."""
        if self._runtime.daemon and not destination.bounds.refusal(key):
            with suppress(ApiError):
                informer = await destination.cluster.references.open_as_app(
                    resource, key.namespace, destination.api
                )
                self._runtime.subscriptions.add(
                    self._app.name, key if key.name else key._replace(namespace="")
                )
                found = [informer.get(key)] if key.name else informer.all().values()
                return frozenset(each.version for each in found if each)
            self.must_poll = True
        return None

    def _is_own(self, body: Json) -> bool:
        is_ours = labels(body).get(marks.STATE_NAMESPACE) == self._runtime.store.namespace
        return is_ours and labels(body).get(marks.APP) in self._names


def _key(lookup: Lookup, resource: Resource) -> ObjectId:
    return ObjectId(
        resource.group, resource.kind, lookup.namespace if resource.namespaced else "", lookup.name
    )


def _refusal(lookup: Lookup, cause: str, fix: str) -> ManifestError:
    return ManifestError([Problem(f"cannot read {lookup}: {cause}", fix)])


def _version(bodies: list[Json], key: str) -> str:
    if key:
        return digest([dig(bodies[0], section, key) for section in ("data", "binaryData")])
    unstamped = {"resourceVersion": None, "managedFields": None}
    return digest([each | {"metadata": each["metadata"] | unstamped} for each in bodies])


def _without_values(secret: Json) -> Json:
    """Its annotations may hold them too."""
    metadata = {name: secret["metadata"].get(name) for name in ("name", "namespace", "labels")}
    return secret | {"metadata": metadata, "data": dict.fromkeys(secret.get("data") or (), "")}
