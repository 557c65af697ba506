"""Argo CD's Application."""

import re

from gitsync.apps.declared.argocd_projects import take_project
from gitsync.apps.declared.argocd_sources import take_source
from gitsync.apps.declared.draft import Draft, Scope, without_empty
from gitsync.apps.declared.resource import SKIP_RECONCILE, Part, Resource, below
from gitsync.model.objects import Json, annotations

_HARMLESS = (
    *("revisionHistoryLimit", *below("info[*]", "name value")),
    *below("syncPolicy.retry", "limit refresh backoff.duration backoff.factor backoff.maxDuration"),
)
_SYNC_OPTIONS: dict[str, Json] = {
    "CreateNamespace=true": {"createNamespace": True},
    "PruneLast=true": {"pruneAfterReady": True},
    "Prune=false": {"prune": "never"},
    "Prune=confirm": {"prune": "never"},
    "Force=true": {"recreate": True},
}
# What gitsync does anyway.
_USUAL_OPTIONS = (
    *("ServerSideApply=true", "ApplyOutOfSyncOnly=true", "RespectIgnoreDifferences=true", "Validate=true"),
    *("SkipDryRunOnMissingResource=true", "FailOnSharedResource=true", "CreateNamespace=false"),
    *("Replace=false", "Force=false", "Prune=true", "PrunePropagationPolicy=background"),
)
# With any value, and also in a letter case that Argo CD does not read, these leave objects as Git has them.
_HARMLESS_OPTION = re.compile(
    # How objects are sent, checked or waited for.
    r"(?:ServerSideApply|Replace|(?:Disable)?ClientSideApplyMigration|ApplyOutOfSyncOnly|Validate"
    r"|RespectIgnoreDifferences|SkipDryRunOnMissingResource|FailOnSharedResource|PruneLast|CreateNamespace"
    # An app that leaves Git is held in any case.
    r"|Delete"
    # Often written here, where Argo CD does not look for them.
    r"|ServerSideDiff|IncludeMutationWebhook|SelfHeal|AllowEmpty|Retry|Timeout)=\w+"
    r"|PrunePropagationPolicy=(?:fore|back)ground",
    re.IGNORECASE,
)


def from_application(scope: Scope, resource: Resource) -> list[Draft]:
    """An app for each source that is more than a place for values files."""
    spec = resource.spec
    sources = spec.each("sources") or [spec.at("source")]
    references = {name: source for source in sources if (name := source.take("ref", ""))}
    rendered = [
        source for source in sources if source.peek("path") or source.peek("chart") or not source.peek("ref")
    ]
    drafts = [Draft(resource, part=number) for number, _ in enumerate(rendered, 1)]
    for draft, source in zip(drafts, rendered, strict=True):
        destination = spec.at("destination")
        draft.set(namespace=destination.take("namespace", ""))
        wanted = destination.take("name", "") or destination.take("server", "")
        cluster = scope.cluster(draft, destination, wanted.rstrip("/"))
        take_source(scope, draft, source, references)
        _take_policy(draft, spec.at("syncPolicy"))
        _take_ignored(draft, spec)
        if len(drafts) > 1 and not source.peek("chart"):  # Often a folder of values, and perhaps of objects.
            draft.update("argocd", allowEmpty=True)
        if project := scope.project(draft, spec.take("project", "") or "default"):
            take_project(draft, project, [str(each.peek("repoURL")) for each in sources], cluster)
    if len(drafts) > 1:
        resource.notes.append("each of its sources is an app; two of them may not hold the same object")
    for draft in drafts:
        draft.doubt_unread(resource, _HARMLESS)
    if not drafts:
        (draft := Draft(resource)).doubt(spec, "sources", "none of them has a path or a chart")
    return drafts or [draft]


def _take_policy(draft: Draft, policy: Part) -> None:
    automated = policy.at("automated")
    is_automated = policy.peek("automated") is not None and automated.take("enabled", True)
    draft.set(sync=None if is_automated else "manual")
    draft.set(prune=None if automated.take("prune", False) else "never")
    draft.set(drift=None if automated.take("selfHeal", False) and is_automated else "report")
    draft.update("argocd", allowEmpty=automated.take_flag("allowEmpty"))
    if str(annotations(policy.resource.body).get(SKIP_RECONCILE)).lower() in ("true", "t", "1"):
        draft.set(suspend=True)
        policy.resource.notes.append(f"the annotation {SKIP_RECONCILE} suspends it")
    metadata = {
        key: policy.take_mapping(f"managedNamespaceMetadata.{key}") for key in ("labels", "annotations")
    }
    for item in policy.each("syncOptions"):
        option = item.take("", "")
        if option in _SYNC_OPTIONS:
            draft.set(**_SYNC_OPTIONS[option])
        elif option == "Replace=true" and "Force=true" in policy.peek("syncOptions"):
            draft.doubt(item, "", "with Force=true it asks for new objects at every sync. Remove it")
        elif option not in _USUAL_OPTIONS and _HARMLESS_OPTION.fullmatch(option):
            item.explain("", f"{option} was not carried over")
        elif option not in _USUAL_OPTIONS:
            draft.doubt(item, "", f"{option} was not carried over")
    if draft.fields.get("createNamespace") and "argocd" in draft.fields:
        draft.update(
            "argocd", **without_empty({f"namespace{key.title()}": each for key, each in metadata.items()})
        )


def _take_ignored(draft: Draft, spec: Part) -> None:
    for item in spec.each("ignoreDifferences"):
        rule = {key: value for key in ("group", "kind", "namespace", "name") if (value := item.take(key, ""))}
        paths, managers = item.take_texts("jsonPointers"), item.take_texts("managedFieldsManagers")
        expressions = item.take_texts("jqPathExpressions")
        plain = [each for each in expressions if re.fullmatch(r"(?:\.\w+(?:\[\d*\]\??)?)+", each)]
        paths += (each[1:].replace("?", "").replace("[]", "[*]") for each in plain)
        jq = [each for each in expressions if each not in plain]
        if kept := without_empty({"paths": paths, "managers": managers, "jq": jq}):
            draft.add("ignore", [{"group": ""} | rule | kept])
