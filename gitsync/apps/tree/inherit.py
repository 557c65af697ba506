"""From a draft to an app: what it takes from its parent, and that it can do no more than that."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gitsync.apps.declared.draft import Doubt, Draft
from gitsync.apps.tree.scope import Place, TreeScope
from gitsync.config.app import App
from gitsync.config.applying import Cluster
from gitsync.config.base import SecretRef, Section
from gitsync.config.checks import Fault, Location
from gitsync.config.fleets import in_stage, targets_of
from gitsync.config.limits import Declared, Limits
from gitsync.config.load import read_app
from gitsync.config.names import is_artifact, is_remote
from gitsync.config.reading import LOCAL_FILES
from gitsync.config.source import Auth
from gitsync.model.fields import format_path
from gitsync.model.objects import Json
from gitsync.source import urls

SOURCE = ("repo", "ref", "semver", "tag_filter", "auth", "plain_http", "submodules", "signed_by")
MIN_INTERVAL = 10

_DEFAULTS = (
    "interval",
    "timeout",
    "prune",
    "drift",
    "wait",
    "adopt",
    "recreate",
    "prune_after_ready",
    "reload",
    "rollback_on_failure",
)
_OF_ALL_STAGES = ("stages", "children", "declared")
_NEVER = {
    "renderer": "it would run a program",
    "cluster": "it stays on its parent's cluster",
    "decryption": "it has its parent's keys, and no others",
}


def child_app(draft: Draft, scope: TreeScope) -> App | None:
    """It is still to be named. With None, or otherwise, the draft may have gained doubts."""
    place, is_native = scope.place, draft.resource.id.kind == "App"
    clusters = scope.configured_clusters() if draft.fields.keys() & {"clusters", "stages"} else ()
    own, faults = read_app(
        {"repo": "https://parent.invalid"} | draft.fields | {"name": "child"},
        as_written=is_native,
        clusters=clusters,
    )
    if own and is_native:
        url, ref = draft.fields.get("repo"), own.semver or own.ref or ""
        is_beside_root = url is None and place.parent.repo == place.root.repo and bool(ref)
        draft.is_from_root = (isinstance(url, str) or is_beside_root) and scope.is_root(url, ref)
    if own:
        faults += (of_app := list(_too_much(own, draft, place, is_native, clusters)))
        for index, stage in enumerate(own.stages):
            of_stage = _too_much(in_stage(own, stage), draft, place, is_native, clusters)
            faults += ((("stages", index, *at), cause) for at, cause in of_stage if (at, cause) not in of_app)
    for location, cause in faults:
        text = cause if is_native else f"as the setting {format_path(location)}: {cause}"
        draft.doubts.append(Doubt(draft.resource, ("spec", *location) if is_native else ("spec",), text))
    has_keys = "decryption" in draft.fields or place.parent.decryption
    if draft.decrypts and not (has_keys or place.above or scope.reads):
        draft.lacks.add("decryption")  # Flux's controller has them, and the root will be given them.
    if own is None or faults:
        return None
    app, stages = own.model_copy(update=_inherited(own, draft, place, is_native)), []
    for stage in own.stages:
        settings = in_stage(own, stage)
        settings = settings.model_copy(update=_inherited(settings, draft, place, is_native))
        overrides = {
            name: each for name, each in settings if each != getattr(app, name) and name not in _OF_ALL_STAGES
        }
        stages.append(stage.model_copy(update={"overrides": overrides}))
    return app.model_copy(update={"stages": tuple(stages), "children": False}) if own.is_fleet else app


def _too_much(
    own: App, draft: Draft, place: Place, is_native: bool, clusters: Sequence[Cluster]
) -> Iterator[Fault]:
    if is_native:
        yield from _reaches_for_the_machine(own, ())
        yield from (((key,), f"{why}; remove this") for key, why in _NEVER.items() if getattr(own, key))
    if own.is_fleet and own.children:
        yield ("children",), "of the apps with clusters, only those in the configuration may declare apps"
    selected = targets_of(own, clusters) if own.clusters is not None and not own.stages else ()
    if any(each.cluster != place.parent.cluster for each in selected) and (place.above or place.root.cluster):
        yield ("clusters",), "it selects another cluster than its parent's, which has limits"
    yield from _beyond_parent(own, draft, place, is_native)


def _reaches_for_the_machine(section: Section, at: Location) -> Iterator[Fault]:
    for name, field in type(section).model_fields.items():
        value, location = getattr(section, name), (*at, field.alias or name)
        if isinstance(value, SecretRef) or (value and field.alias in LOCAL_FILES):
            yield location, "an app that is declared in Git may name no local file or environment variable"
        elif isinstance(value, Section):
            yield from _reaches_for_the_machine(value, location)


def _is_home(draft: Draft, place: Place) -> bool:
    return draft.is_from_root or (
        place.parent.repo == place.root.repo and place.home.has_repository(str(draft.fields.get("repo")))
    )


def _beyond_parent(own: App, draft: Draft, place: Place, is_native: bool) -> Iterator[Fault]:
    repo = str(draft.fields.get("repo", "https://"))
    if (not is_remote(repo) or repo.lower().startswith("file:")) and not _is_home(draft, place):
        yield ("repo",), "an app that is declared in Git may name no directory or file:// repository"
    if own.is_pattern:
        yield ("path",), "it must name one folder"
    namespace = own.namespace or place.parent.namespace
    for limits in place.above:
        account = _account(own.service_account, namespace)
        if (
            account
            and limits.service_account
            and account != _account(limits.service_account, limits.namespace)
        ):
            yield ("serviceAccount",), f"its parent acts as {limits.service_account}, so it must too"
        for location, name in [
            (("namespace",), namespace),
            *((("allowedNamespaces",), each) for each in (own.allowed_namespaces or ()) if is_native),
        ]:
            if name and not _allows(limits, name):
                yield location, f"{name} is outside the namespaces of its parent"
        if is_native and own.allow_cluster_scoped and not limits.allow_cluster_scoped:
            yield ("allowClusterScoped",), "its parent may not touch cluster-wide objects"
    for name, key in (("remote_bases", "remoteBases"), ("helm_charts", "helmCharts")):
        if getattr(own.kustomize, name) and place.above and not getattr(place.parent.kustomize, name):
            yield ("kustomize", key), "its parent has limits, and lacks this"


def _account(name: str | None, namespace: str | None) -> str | None:
    return name if name is None or "/" in name else f"{namespace or ''}/{name}"


def _allows(limits: Limits, namespace: str) -> bool:
    """With no namespace of its own, only the cluster can tell; it is checked again there."""
    if limits.allowed_namespaces is None or limits.namespace is None:
        return True
    return any(fnmatchcase(namespace, each) for each in (limits.namespace, *limits.allowed_namespaces))


def _inherited(own: App, draft: Draft, place: Place, is_native: bool) -> Json:
    root, parent, given = place.root, place.parent, own.model_fields_set
    update: Json = {
        name: getattr(parent if is_native else root, name) for name in _DEFAULTS if name not in given
    }
    update |= source_of(own, draft, place)
    is_beside = update.get("repo", own.repo) == parent.repo
    # Its parent's source is polled as often as the parent asks, and a stranger's not without pause.
    floor = parent.interval if is_beside else min(root.interval, MIN_INTERVAL)
    update["interval"] = max(update.get("interval", own.interval), floor)
    update["namespace"] = namespace = own.namespace or parent.namespace
    update["children"] = own.children or "children" not in given
    update["cluster"] = own.cluster if "cluster" in given and not is_native else parent.cluster
    if any(each.service_account for each in place.above):
        update["service_account"] = None  # The ancestor's holds.
    elif (
        place.default_account
        and "service_account" not in given
        and draft.resource.id.group.endswith(".fluxcd.io")
    ):
        update["service_account"] = f"{draft.resource.id.namespace}/{place.default_account}"
    # Keys follow the repository: in another, anyone could have copied a file to be decrypted.
    if (
        own.decryption is None
        and "decryption" not in given
        and (is_beside or (draft.decrypts and not place.above))
    ):
        update["decryption"] = parent.decryption
    if not is_native:  # Both tools build with these.
        allowed = {
            name: getattr(parent.kustomize, name) or not place.above
            for name in ("remote_bases", "helm_charts")
        }
        update["kustomize"] = own.kustomize.model_copy(update=allowed)
    elif "kustomize" not in given:
        update["kustomize"] = parent.kustomize.model_copy(update={"edits": {}})
    if own.helm.repo and own.helm.repo == parent.helm.repo and not own.helm.password:
        update["helm"] = own.helm.model_copy(
            update={
                name: getattr(parent.helm, name) for name in ("username", "password", "ca_file", "plain_http")
            }
        )
    may_create = all(
        each.allow_cluster_scoped or (root.create_namespace and _allows(each, namespace or ""))
        for each in place.above
    )
    has_openings = any(each.kind == "allow" for each in root.windows)
    lacks_keys = "decryption" in draft.lacks or (
        is_beside and bool(parent.declared and parent.declared.lacks_keys)
    )
    return update | {
        "create_namespace": own.create_namespace and may_create,
        "prune": "never" if root.prune == "never" else update.get("prune", own.prune),
        "windows": (
            *root.windows,
            *(each for each in own.windows if each.kind == "deny" or not has_openings),
        ),
        "ignore": (*root.ignore, *own.ignore),
        "health_checks": (*own.health_checks, *root.health_checks),
        "depends_on": (),  # The tree knows them by their names.
        "declared": Declared(parent=parent.name, root=root.name, above=place.above, lacks_keys=lacks_keys),
    }


def source_of(own: App, draft: Draft, place: Place) -> Json:
    """The settings of its source that come from an ancestor."""
    parent = place.parent

    def of(app: App, *but: str) -> dict[str, Any]:
        stricter = {
            "submodules": own.submodules or app.submodules,
            "signed_by": app.signed_by or own.signed_by,
        }
        return {name: getattr(app, name) for name in SOURCE if name not in but} | stricter

    if draft.is_from_root:
        return of(place.root)
    if "repo" not in draft.fields:
        return of(parent, "ref", "semver", "tag_filter") if own.followed else of(parent)
    if is_remote(parent.repo) and (
        urls.canonical(own.repo) == urls.canonical(parent.repo) or _is_home(draft, place)
    ):
        return of(parent, "ref", "semver", "tag_filter")
    return {"auth": own.auth or _auth_for(own, parent)}


def _auth_for(own: App, parent: App) -> Auth | None:
    """A parent's credentials go only to its own host. A Docker config and known hosts name theirs."""
    if parent.auth is None:
        return None
    schemes = {each.repo.partition("://")[0] if "://" in each.repo else "ssh" for each in (own, parent)}
    is_as_safe = len(schemes) == 1 and (own.plain_http == parent.plain_http or not is_artifact(own.repo))
    if is_as_safe and urls.host_of(own.repo) == urls.host_of(parent.repo):
        return parent.auth
    return Auth(
        docker_config=None if own.plain_http else parent.auth.docker_config,
        known_hosts=parent.auth.known_hosts,
    )
