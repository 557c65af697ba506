"""The limits and windows that an AppProject sets for its apps."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from gitsync.apps.declared.draft import Draft, without_empty
from gitsync.apps.declared.resource import Part, Resource, below
from gitsync.config.names import DIR
from gitsync.model.objects import Json
from gitsync.source.urls import canonical, is_git_url

_HARMLESS = (
    # Who may use Argo CD, and what it shows them.
    *("description", "sourceNamespaces[*]", "syncWindows[*].manualSync", "syncWindows[*].description"),
    *below("roles[*]", "name description policies[*] groups[*]"),
    *below("roles[*].jwtTokens[*]", "iat exp id"),
    *below("orphanedResources", "warn ignore[*].group ignore[*].kind ignore[*].name"),
)
_ANY = {"group": "*", "kind": "*"}
_CLUSTER_WIDE, _NAMESPACED = {"namespace": ""}, {"namespace": "?*"}


def take_project(
    draft: Draft, project: Resource, repositories: Sequence[str], cluster: Sequence[str]
) -> None:
    """`cluster` is the destination's name and address."""
    spec, application = project.spec, draft.resource.spec
    spec.take("description", "")
    spec.take_if("permitOnlyProjectScopedClusters", False)
    patterns = spec.take_texts("sourceRepos")
    if not all(_permits(patterns, each, _plain_url) for each in repositories):
        draft.doubt(application, "project", "its sourceRepos do not permit this repository")
    places = [
        (each.take_keys("name", "server").values(), each.take("namespace", ""))
        for each in spec.each("destinations")
    ]
    namespaces = [namespace for names, namespace in places if any(_covers(each, cluster) for each in names)]
    own = draft.fields.get("namespace", "")
    is_denied = any(
        each.startswith("!") and not _covers(each, cluster) and fnmatchcase(own, namespace)
        for names, namespace in places
        for each in names
    )
    if is_denied or not namespaces or (own and DIR not in own and not _permits(namespaces, own, str)):
        draft.doubt(application, "project", "its destinations do not permit this one")
    _take_limits(draft, spec, namespaces)
    for window in spec.each("syncWindows"):
        _take_window(draft, window, cluster)
    draft.sources.append(project)
    draft.doubt_unread(project, _HARMLESS)


def _take_limits(draft: Draft, spec: Part, namespaces: list[str]) -> None:
    def kinds(key: str) -> list[Json]:
        return [
            {"group": "", "kind": ""} | each.take_keys("group", "kind", "name") for each in spec.each(key)
        ]

    cluster_wide, namespaced = (
        kinds("clusterResourceWhitelist"),
        kinds("namespaceResourceWhitelist") or [_ANY],
    )
    denied = [each | _CLUSTER_WIDE for each in kinds("clusterResourceBlacklist")]
    denied += (each | _NAMESPACED for each in kinds("namespaceResourceBlacklist"))
    denied += ({"namespace": each[1:]} for each in namespaces if each.startswith("!"))
    allowed = list(dict.fromkeys("*" if each.startswith("!") else each for each in namespaces if each))
    if "*" not in allowed or _ANY not in cluster_wide:
        draft.fields["allowedNamespaces"] = allowed
        draft.set(allowClusterScoped=bool(cluster_wide) or None)
    if _ANY not in namespaced or (cluster_wide and _ANY not in cluster_wide):
        draft.set(
            allowedObjects=[
                *(each | _CLUSTER_WIDE for each in cluster_wide),
                *(each | _NAMESPACED for each in namespaced),
            ]
        )
    draft.set(deniedObjects=denied)


def _plain_url(url: str) -> str:
    return canonical(url) if is_git_url(url) else url.removeprefix("oci://").rstrip("/")


def _permits(patterns: list[str], name: str, normal: Callable[[str], str]) -> bool:
    """One pattern must allow it, and none that starts with ! may deny it."""

    def matches(pattern: str) -> bool:
        return fnmatchcase(name, pattern) or fnmatchcase(normal(name), normal(pattern))

    denied = any(matches(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not denied and any(pattern.startswith("!") or matches(pattern) for pattern in patterns)


def _covers(pattern: str, cluster: Sequence[str]) -> bool:
    is_negated = pattern.startswith("!")
    return any(fnmatchcase(name, pattern.removeprefix("!").rstrip("/")) for name in cluster) != is_negated


def _take_window(draft: Draft, window: Part, cluster: Sequence[str]) -> None:
    subjects = {"applications": draft.resource.id.name, "namespaces": draft.fields.get("namespace", "")}
    # A pattern's apps are not known yet, so a window that may be theirs is taken to be.
    matches = [
        DIR in subject or any(fnmatchcase(subject, pattern) for pattern in patterns)
        for key, subject in subjects.items()
        if (patterns := window.take_texts(key))
    ]
    if patterns := window.take_texts("clusters"):
        matches.append(any(_covers(pattern, cluster) for pattern in patterns))
    window.take_if("syncOverrun", False)
    combine = all if window.take("andOperator", False) else any
    fields = {key: window.take(key, "") for key in ("kind", "schedule", "duration", "timeZone")}
    if matches and combine(matches):
        draft.add("windows", [without_empty(fields)])
