"""Addresses, marks and digests each manifest, and refuses what the app may not touch."""

from collections.abc import Iterable
from functools import partial

from gitsync.cluster.discovery import Discovery, Resource
from gitsync.config.app import App
from gitsync.engine import annotations, kinds, policies, recipes
from gitsync.engine.desired import Desired, DesiredApp
from gitsync.engine.digests import declaration_digest, digest, storable, without_unstable
from gitsync.engine.plan import order
from gitsync.engine.prepare import health_checks, own_configuration, trust
from gitsync.engine.prepare.emptiness import why_empty
from gitsync.engine.prepare.normalise import normalise
from gitsync.engine.prepare.unknown_kinds import explain_unknown_kind
from gitsync.health.rules import check_rule, rule_from_annotations
from gitsync.model import marks
from gitsync.model.errors import ManifestError, Problem
from gitsync.model.fields import FieldPath, parse_path
from gitsync.model.hooks import hook_of, likely_meant
from gitsync.model.objects import Json, Manifest, ObjectId, dig, labels
from gitsync.render.probes import probed
from gitsync.render.reads import Kind
from gitsync.render.renderer import Render
from gitsync.state.key import DigestKey


class Refused(ManifestError):
    def __init__(self, problems: list[Problem], rest: list[Desired], unknown_kinds: bool) -> None:
        super().__init__(problems)
        self.rest = rest
        self.unknown_kinds = unknown_kinds  # a fresh discovery may cure it


def needs_key(app: App, render: Render) -> bool:
    return app.reload or any(
        each.sensitive
        or each.unstable
        or each.body["kind"] == "Secret"
        or annotations.is_set(each.body, marks.RELOAD)
        or annotations.restart_targets(each.body)
        for each in (*render.manifests, *render.declarations)
    )


class Preparation:
    def __init__(
        self,
        app: App,
        bounds: trust.Bounds,
        state_namespace: str,
        discovery: Discovery,
        key: DigestKey | None,
        definitions: Iterable[Json] = (),
    ) -> None:
        """`definitions` are those of kinds that count as served, besides the render's own."""
        self._app, self._namespace, self._state_namespace = app, bounds.namespace, state_namespace
        self._bounds = bounds
        self._discovery, self._key = discovery, key
        self._marks = {marks.APP: app.name, marks.STATE_NAMESPACE: state_namespace}
        self._declared: dict[tuple[str, str, str], Resource] = {}
        self._objects: dict[ObjectId, Desired] = {}
        self._unavailable: dict[ObjectId, Manifest] = {}
        self._skipped: set[ObjectId] = set()
        self._problems: list[Problem] = []
        self._notices: list[str] = []
        self._unknown_kinds, self._release = False, 0
        for body in definitions:
            self._learn_kinds(body)

    def of(self, render: Render, revision: str, earlier: DesiredApp | None = None) -> DesiredApp:
        """Raises Refused with everything that is wrong. `earlier` is of the same app, key and kinds."""
        known = (
            {id(each.manifest): each for each in earlier.objects.values() if each.is_plain} if earlier else {}
        )
        releases = tuple(render.reads.of_kind(Kind.RELEASE).values())
        self._release = sum(each.number for each in releases)
        self._problems += health_checks.invalid(self._app)
        for manifest in render.manifests:
            self._learn_kinds(manifest.body)
        for manifest in render.manifests:
            if (same := known.get(id(manifest))) and same.id not in self._objects:
                self._objects[same.id] = same
                continue
            try:
                self._add(manifest)
            except annotations.BadAnnotation as error:
                self._refuse(manifest, f"annotation {error.path[-1]} {error.cause}", error.fix, error.path)
        self._problems += order.impossible_dependencies(self._objects)
        if self._problems:
            raise Refused(self._problems, list(self._objects.values()), self._unknown_kinds)
        # Without the key a Secret has no digest, so any commit that is rendered may have changed it.
        whole = digest(sorted([*key, each.digest or revision] for key, each in self._objects.items()))
        if made_from := sorted([*key, each.recipes] for key, each in self._objects.items() if each.recipes):
            whole += f".{digest(made_from)[:8]}"
        if declared := " ".join(sorted(declaration_digest(each, self._key) for each in render.declarations)):
            whole += f"+{digest(declared)[:8]}"
        notices = (*render.notices, *self._notices, *health_checks.near_misses(self._app, self._objects))
        skipped = frozenset(
            key._replace(namespace=key.namespace or self._namespace)
            for key in (*self._skipped, *render.tests)
        )
        looked_up = frozenset(
            (each.kind, each.namespace, each.name)
            for each, found in render.reads.of_kind(Kind.OBJECT).items()
            if found
        )
        emptiness = why_empty(render, self._app.repo)
        return DesiredApp(
            self._objects,
            whole,
            notices,
            self._unavailable,
            skipped,
            emptiness,
            releases,
            looked_up,
            declared,
        )

    def _learn_kinds(self, body: Json) -> None:
        if body["kind"] != kinds.CRD[1] or not isinstance(versions := dig(body, "spec", "versions"), list):
            return
        group, kind, plural = (
            str(dig(body, "spec", *keys)) for keys in (["group"], ["names", "kind"], ["names", "plural"])
        )
        for version in (str(dig(each, "name")) for each in versions if dig(each, "served")):
            namespaced = dig(body, "spec", "scope") != "Cluster"
            self._declared[group, version, kind] = Resource(group, version, kind, plural, namespaced)

    def _add(self, manifest: Manifest) -> None:
        policies.verify(manifest.body)
        notices = len(self._notices)
        if (wish := policies.stated_in(manifest.body)).policy is policies.Policy.NEVER:
            self._skipped.add(ObjectId.of(manifest.body))
            self._notice(manifest, f"is neither applied nor pruned, as it has {wish.mark}")
            return
        hook = hook_of(manifest.body)
        for name in hook.names if hook else ():
            if meant := likely_meant(name):
                self._notice(manifest, f"there is no hook {name}. Did you mean {meant}?")
        if hook and not hook.ever_runs:
            key = ObjectId.of(manifest.body)
            self._skipped.add(key)
            self._notices.append(
                f"{manifest.origin}: {key} is skipped: a sync runs no {', '.join(hook.names)} hook"
            )
            return
        wave, depends_on = annotations.wave_of(manifest.body), annotations.dependencies_of(manifest.body)
        resource = self._resource(manifest, comes_later=bool(depends_on) or (wave or 0) > 0)
        if resource is None:
            return
        kind = resource.group, resource.kind
        normal = normalise(kind, manifest.body, partial(self._notice, manifest))
        body = self._addressed(normal, resource)
        key = ObjectId.of(body)
        restart_on = tuple(self._named(text, key.namespace) for text in annotations.restart_targets(body))
        if not self._permitted(manifest, key, depends_on + restart_on):
            return
        sensitive = manifest.sensitive or kind == kinds.SECRET
        probes, unstable = None, tuple[FieldPath, ...]()
        if manifest.probes:  # Normalising moves fields, so the renders are compared again.
            again = probed(
                Manifest(normal, manifest.origin),
                *(normalise(kind, each, lambda _: None) for each in manifest.probes),
            )
            probes, unstable = again.probes, again.unstable
        stable = without_unstable(body, unstable)
        rules = [rule for rule in self._app.ignore if rule.matches(key)]
        self._objects[key] = Desired(
            key,
            resource,
            body,
            manifest,
            storable(digest(stable), sensitive, self._key),
            sensitive,
            wave,
            hook,
            depends_on,
            restart_on,
            run_key=storable(digest(stable.get("spec")), sensitive, self._key) if kind == kinds.JOB else "",
            unstable=unstable,
            is_plain=len(self._notices) == notices
            and not (restart_on or probes)
            and resource in self._discovery.versions(*kind).values(),
            probes=probes,
            recipes=recipes.of_fields(probes[0], unstable, self._release, self._key) if probes else "",
            kept_paths=tuple(parse_path(path) for rule in rules for path in rule.paths) + manifest.ignored,
            kept_managers=tuple(manager for rule in rules for manager in rule.managers),
            context=digest([(rule.paths + rule.jq, rule.managers) for rule in rules])[:8] if rules else "",
        )

    def _resource(self, manifest: Manifest, comes_later: bool) -> Resource | None:
        group, _, version = manifest.body["apiVersion"].rpartition("/")
        kind = manifest.body["kind"]
        served = self._discovery.versions(group, kind)
        if resource := served.get(version) or self._declared.get((group, version, kind)):
            return resource
        if group in self._discovery.stale_groups:
            key = ObjectId.of(manifest.body)
            self._unavailable[key._replace(namespace=key.namespace or self._namespace)] = manifest
            return None
        comes_later = comes_later or annotations.has_argo_option(
            manifest.body, "SkipDryRunOnMissingResource=true"
        )
        if (
            comes_later
            and not served
            and not any(each.group == group for each in self._discovery.preferred())
        ):
            # An operator in an earlier wave may install the kind.
            return Resource(group, version, kind, "", namespaced=not kind.startswith("Cluster"))
        self._unknown_kinds = True
        self._refuse(manifest, *explain_unknown_kind(manifest.body, self._discovery))
        return None

    def _named(self, text: str, namespace: str) -> ObjectId:
        """Reads KIND/NAME or KIND/NAMESPACE/NAME. A kind may be followed by its group: Widget.example.com."""
        kind, *place = text.split("/")
        kind, _, group = kind.lower().partition(".")
        known = (*self._discovery.preferred(), *self._declared.values())
        named = (each for each in known if each.kind.lower() == kind and group in ("", each.group))
        resource = next(named, None)
        if resource is None or len(place) not in (1, 2) or not all(place):
            self._unknown_kinds = True
            fix = "Write KIND/NAME or KIND/NAMESPACE/NAME, such as Deployment/istio-system/istiod"
            raise annotations.BadAnnotation(marks.RESTART_ON, f"has {text!r}, which names no object", fix)
        namespace = place[0] if len(place) == 2 else namespace
        return ObjectId(resource.group, resource.kind, namespace if resource.namespaced else "", place[-1])

    def _addressed(self, body: Json, resource: Resource) -> Json:
        metadata = body["metadata"] | {"labels": labels(body) | self._marks}
        if resource.namespaced:
            metadata["namespace"] = metadata.get("namespace") or self._namespace
        else:
            metadata.pop("namespace", None)
        if not metadata.get("name"):
            # A hook with only a generateName. A steady name lets a restart find it again.
            metadata["name"] = metadata.pop("generateName")[:56] + digest(metadata)[:6]
        return body | {"metadata": metadata}

    def _permitted(self, manifest: Manifest, key: ObjectId, depends_on: tuple[ObjectId, ...]) -> bool:
        before = len(self._problems)
        if trust.is_state(key, manifest.body, self._state_namespace):
            self._refuse(
                manifest, "is named or labelled as gitsync's own state", "Rename it, or remove it from Git"
            )
        if cause := self._bounds.refusal(key):
            self._refuse(manifest, cause, self._bounds.fix(key))
        for other in depends_on:
            if cause := self._bounds.refusal(other):
                self._refuse(manifest, f"depends on {other}, which {cause}", "Remove the dependency")
        if refusal := own_configuration.refusal(key, manifest.body, self._state_namespace):
            self._refuse(manifest, *refusal)
        if twin := self._objects.get(key):
            self._refuse(
                manifest, f"is also defined at {twin.manifest.origin}", "Remove or rename one of the two"
            )
        if rule := rule_from_annotations(manifest.body):
            try:
                check_rule(rule)
            except ValueError as error:
                self._refuse(manifest, str(error), "", ("metadata", "annotations"))
        return len(self._problems) == before

    def _notice(self, manifest: Manifest, text: str) -> None:
        self._notices.append(f"{manifest.origin}: {ObjectId.of(manifest.body)}: {text}")

    def _refuse(self, manifest: Manifest, cause: str, fix: str, path: tuple[str, ...] = ()) -> None:
        where = manifest.locate(path) if path else manifest.origin
        self._problems.append(Problem(cause, fix, str(where), ObjectId.of(manifest.body)))
