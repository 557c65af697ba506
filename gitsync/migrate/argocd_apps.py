"""Argo CD's Application, with the limits that its AppProject sets."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from gitsync.config.names import DIR
from gitsync.migrate.argocd_sources import take_source
from gitsync.migrate.outcome import Draft, Outcome
from gitsync.migrate.resource import Part, Resource, below
from gitsync.model.objects import Json, dig
from gitsync.source.urls import canonical, display

_LOCAL = ("", "https://kubernetes.default.svc", "in-cluster")
_HARMLESS = (
    *("revisionHistoryLimit", "syncPolicy.automated.allowEmpty", *below("info[*]", "name value")),
    *below("syncPolicy.retry", "limit refresh backoff.duration backoff.factor backoff.maxDuration"),
)
_HARMLESS_IN_PROJECT = (
    # Who may use Argo CD, and what it shows them.
    *("sourceNamespaces[*]", "syncWindows[*].manualSync"),
    *below("roles[*]", "name description policies[*] groups[*]"),
    *below("roles[*].jwtTokens[*]", "iat exp id"),
    *below("orphanedResources", "warn ignore[*].group ignore[*].kind ignore[*].name"),
    # The app is checked against the first, and the others keep allowClusterScoped off.
    "sourceRepos[*]",
    *below("clusterResourceWhitelist[*]", "group kind name"),
    *below("clusterResourceBlacklist[*]", "group kind name"),
)
_SYNC_OPTIONS: dict[str, Json] = {
    "CreateNamespace=true": {"createNamespace": True},
    "PruneLast=true": {"pruneAfterReady": True},
    "Prune=false": {"prune": "never"},
    "Prune=confirm": {"prune": "never"},
}
# What gitsync does anyway.
_USUAL_OPTIONS = (
    *("ServerSideApply=true", "ApplyOutOfSyncOnly=true", "RespectIgnoreDifferences=true", "Validate=true"),
    *("SkipDryRunOnMissingResource=true", "FailOnSharedResource=true", "CreateNamespace=false"),
    *("Replace=false", "Force=false", "Prune=true", "PrunePropagationPolicy=background"),
)
# These change how objects are sent, checked or waited for, but not what they become.
_HARMLESS_OPTIONS = (
    *(
        "ServerSideApply=false",
        "ApplyOutOfSyncOnly=false",
        "RespectIgnoreDifferences=false",
        "Validate=false",
    ),
    *("SkipDryRunOnMissingResource=false", "FailOnSharedResource=false", "PruneLast=false"),
    *("PrunePropagationPolicy=foreground", "ClientSideApplyMigration=true", "ClientSideApplyMigration=false"),
)


def import_application(outcome: Outcome, resource: Resource) -> None:
    spec = resource.spec
    sources = spec.each("sources") or [spec.at("source")]
    references = {name: source for source in sources if (name := source.take("ref", ""))}
    rendered = [
        source for source in sources if source.peek("path") or source.peek("chart") or not source.peek("ref")
    ]
    drafts = [Draft(resource) for _ in rendered]
    for draft, source in zip(drafts, rendered, strict=True):
        take_source(draft, source, references)
        _take_destination(draft, spec.at("destination"))
        _take_policy(draft, spec.at("syncPolicy"))
        _take_ignored(draft, spec)
        _take_project(outcome, draft, spec.take("project", "default"), str(source.peek("repoURL")))
    if len(drafts) > 1:
        resource.notes.append("each of its sources is an app; two of them may not hold the same object")
    if any("resources-finalizer" in str(each) for each in dig(resource.body, "metadata", "finalizers") or ()):
        resource.notes.append("remove its finalizer before you delete it, or Argo CD deletes its objects")
    applied = Part(resource, ("status",)).each("resources")
    if any(each.peek("kind") in ("Application", "ApplicationSet") for each in applied):
        resource.notes.append("it applies other Applications, which would compete with the imported apps")
        resource.doubts.append("what it applies for Argo CD")
    for number, draft in enumerate(drafts, 1):
        draft.doubt_unread(resource, _HARMLESS)
        outcome.add(draft, f"{resource.id.name}-{number}" if number > 1 else "")


def _cluster_of(destination: Part) -> str:
    cluster = destination.take("name", "") or destination.take("server", "")
    return "" if cluster.rstrip("/") in _LOCAL else cluster


def _take_destination(draft: Draft, destination: Part) -> None:
    draft.set(namespace=destination.take("namespace", ""))
    if cluster := _cluster_of(destination):
        draft.set(cluster={"context": display(cluster)})
        draft.doubt(destination, "", "it is another cluster; give its kubeconfig and context under `cluster`")


def _take_policy(draft: Draft, policy: Part) -> None:
    automated = policy.at("automated")
    if policy.peek("automated") is None or not automated.take("enabled", True):
        draft.resource.notes.append("Argo CD synced it only by hand")
        draft.doubts.append("whether it may sync by itself")
    draft.set(prune=None if automated.take("prune", False) else "never")
    draft.set(drift=None if automated.take("selfHeal", False) else "report")
    for item in policy.each("syncOptions"):
        option = item.take("", "")
        if option in _SYNC_OPTIONS:
            draft.set(**_SYNC_OPTIONS[option])
        elif option in _HARMLESS_OPTIONS:
            item.explain("", f"{option} was not carried over")
        elif option not in _USUAL_OPTIONS:
            draft.doubt(item, "", f"{option} was not carried over")


def _take_ignored(draft: Draft, spec: Part) -> None:
    for item in spec.each("ignoreDifferences"):
        rule = {key: value for key in ("group", "kind", "namespace", "name") if (value := item.take(key, ""))}
        paths, managers = item.take_texts("jsonPointers"), item.take_texts("managedFieldsManagers")
        for expression in item.each("jqPathExpressions"):
            if re.fullmatch(r"(?:\.\w+(?:\[\d*\]\??)?)+", str(expression.peek(""))):
                paths.append(expression.take("", "")[1:].replace("?", "").replace("[]", "[*]"))
        if kept := {key: value for key, value in (("paths", paths), ("managers", managers)) if value}:
            draft.add("ignore", [rule | kept])


def _take_project(outcome: Outcome, draft: Draft, name: str, repository: str) -> None:
    project = next((each for each in outcome.of_kind("AppProject") if each.id.name == name), None)
    if not project:
        if name != "default":
            advice = "it is not in the input, so its limits and windows are unknown"
            draft.doubt(draft.resource.spec, "project", advice)
        return
    spec = project.spec
    spec.take("description", "")
    spec.take_if("sourceRepos", ["*"])
    spec.take_if("namespaceResourceWhitelist", [{"group": "*", "kind": "*"}])
    spec.take_if("permitOnlyProjectScopedClusters", False)
    patterns = [str(each.peek("")) for each in spec.each("sourceRepos")]
    if not _permits(patterns, repository, canonical):
        draft.doubt(draft.resource.spec, "project", "its sourceRepos do not permit this repository")
    cluster = _cluster_of(draft.resource.spec.at("destination"))
    destinations = [(_cluster_of(item), item.take("namespace", "")) for item in spec.each("destinations")]
    namespaces = [namespace for pattern, namespace in destinations if _covers(pattern, cluster)]
    own = draft.fields.get("namespace", "")
    if own and DIR not in own and not _permits(namespaces, own, str):
        draft.doubt(draft.resource.spec, "project", "its destinations do not permit this one")
    if any(namespace.startswith("!") for namespace in namespaces):
        spec.explain("destinations", "gitsync has no negated namespaces, so each app keeps to its own")
        namespaces = []
    everything = spec.take_if("clusterResourceWhitelist", [{"group": "*", "kind": "*"}])
    if not everything and spec.at("clusterResourceWhitelist"):
        spec.explain("clusterResourceWhitelist", "allowClusterScoped is all or nothing; it was left off")
    draft.fields["allowedNamespaces"] = list(dict.fromkeys(filter(None, namespaces)))
    draft.set(allowClusterScoped=(everything and not spec.at("clusterResourceBlacklist")) or None)
    for window in spec.each("syncWindows"):
        _take_window(draft, window, cluster)
    draft.doubt_unread(project, _HARMLESS_IN_PROJECT)


def _permits(patterns: list[str], name: str, normal: Callable[[str], str]) -> bool:
    """One pattern must allow it, and none that starts with ! may deny it."""

    def matches(pattern: str) -> bool:
        return fnmatchcase(name, pattern) or fnmatchcase(normal(name), normal(pattern))

    denied = any(matches(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not denied and any(pattern.startswith("!") or matches(pattern) for pattern in patterns)


def _covers(pattern: str, cluster: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in ([cluster] if cluster else _LOCAL))


def _take_window(draft: Draft, window: Part, cluster: str) -> None:
    subjects = {"applications": draft.resource.id.name, "namespaces": draft.fields.get("namespace", "")}
    # A pattern's apps are not known yet, so a window that may be theirs is taken to be.
    matches = [
        DIR in subject or any(fnmatchcase(subject, pattern) for pattern in patterns)
        for key, subject in subjects.items()
        if (patterns := window.take_texts(key))
    ]
    if patterns := window.take_texts("clusters"):
        matches.append(any(_covers(pattern, cluster) for pattern in patterns))
    combine = all if window.take("andOperator", False) else any
    window.take("description", "")
    fields = {key: window.take(key, "") for key in ("kind", "schedule", "duration", "timeZone")}
    if matches and combine(matches):
        draft.add("windows", [{key: value for key, value in fields.items() if value}])
