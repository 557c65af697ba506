"""Asks the cluster which of the rights that a configuration needs are missing, and says what follows."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from gitsync.cli.check_needs import Finding
from gitsync.cluster.api import Api
from gitsync.cluster.credentials import Credentials
from gitsync.cluster.discovery import NAMESPACES
from gitsync.cluster.versions import why_unsupported
from gitsync.config.app import App
from gitsync.config.names import DIR
from gitsync.config.settings import Settings
from gitsync.model.errors import GitsyncError
from gitsync.model.objects import dig

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verbs: str
    resource: str  # plural.group
    without: str = ""  # what goes wrong
    name: str = ""


_STATE = (
    Right("get list watch create update patch delete", "configmaps", "no app can be recorded"),
    Right("get list watch create update delete", "leases.coordination.k8s.io", "no sync can claim an app"),
)
_STATE_EXTRAS = (
    Right("get", "secrets", "every sync checks each Secret by a dry run", name="gitsync-key"),
    Right("create", "events", "no Events are recorded"),
)
# What an app holds is known only from its files. Nearly every app has these kinds.
_COMMON_KINDS = tuple(
    Right("get list watch create patch delete", resource, "such objects cannot be synced")
    for resource in ("configmaps", "secrets", "services", "deployments.apps")
)
_PODS = Right("list watch", "pods", "a stalled rollout is shown without its pods' cause")
_BEYOND_A_NAMESPACE = (
    Right(
        "get",
        "customresourcedefinitions.apiextensions.k8s.io",
        "custom resources are judged without their schemas and their CRDs' ready-when rules",
    ),
    Right(
        "get",
        "storageclasses.storage.k8s.io",
        "the binding mode of a pending PersistentVolumeClaim's storage class is unknown",
    ),
    Right("patch", "clusterroles.rbac.authorization.k8s.io", "cluster-scoped objects cannot be synced"),
    Right("create", "namespaces", "createNamespace cannot make one"),
)


class _Reviewer:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._answers: dict[tuple[str, ...], asyncio.Task[bool]] = {}

    async def lacking(self, rights: Sequence[Right], namespace: str) -> list[str]:
        """A sentence for each right that is missing in whole or in part."""
        sentences = await asyncio.gather(*(self._explain(right, namespace) for right in rights))
        return [sentence for sentence in sentences if sentence]

    async def _explain(self, right: Right, namespace: str) -> str:
        verbs = right.verbs.split()
        answers = await asyncio.gather(*(self.may(verb, right, namespace) for verb in verbs))
        denied = ", ".join(verb for verb, allowed in zip(verbs, answers, strict=True) if not allowed)
        thing = " ".join(filter(None, [right.resource.partition(".")[0], right.name]))
        place = f" in namespace {namespace}" if namespace else ""
        return denied and f"not allowed to {denied} {thing}{place}, so {right.without}"

    async def may(self, verb: str, right: Right, namespace: str) -> bool:
        # One cluster-wide yes spares a question for each of a thousand namespaces.
        for place in dict.fromkeys(("", namespace)):
            question = (verb, right.resource, right.name, place)
            if question not in self._answers:
                self._answers[question] = asyncio.create_task(self._ask(*question))
            if await self._answers[question]:
                return True
        return False

    async def _ask(self, verb: str, resource: str, name: str, namespace: str) -> bool:
        plural, _, group = resource.partition(".")
        attributes = {"verb": verb, "group": group, "resource": plural, "name": name, "namespace": namespace}
        reply = await self.api.send("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
        return bool(dig(reply.body, "status", "allowed"))


async def cluster_findings(
    settings: Settings, kubeconfig: str | None, context: str | None, state_namespace: str | None
) -> list[Finding]:
    """Raises ClusterUnreachable, or UsageError if there is no kubeconfig."""
    own = _Reviewer(Api(Credentials(kubeconfig, context)))
    reviewers = {None: own} | {
        app.cluster: _Reviewer(Api(Credentials(app.cluster.kubeconfig or kubeconfig, app.cluster.context)))
        for app in settings.apps
        if app.cluster
    }
    try:
        version = (await own.api.get("/version")).get("gitVersion")
        home = state_namespace or settings.state_namespace or await own.api.default_namespace()
        findings = [Finding("ok", f"reached Kubernetes {version}"), *await _state_findings(own, home)]
        findings += [Finding("problem", cause)] if (cause := why_unsupported(str(version))) else []
        of_apps = await asyncio.gather(*(_app_findings(reviewers[app.cluster], app) for app in settings.apps))
        findings += dict.fromkeys(finding for each in of_apps for finding in each)
        if settings.apps and not any(of_apps):
            findings.append(Finding("ok", "may sync the common kinds in the apps' namespaces"))
        return findings + [Finding("note", text) for text in await own.lacking(_BEYOND_A_NAMESPACE, "")]
    finally:
        await asyncio.gather(*(reviewer.api.close() for reviewer in reviewers.values()))


async def _state_findings(reviewer: _Reviewer, namespace: str) -> list[Finding]:
    findings = [Finding("problem", text) for text in await reviewer.lacking(_STATE, namespace)]
    findings += [Finding("warning", text) for text in await reviewer.lacking(_STATE_EXTRAS, namespace)]
    if await _is_absent(reviewer, namespace):
        findings.append(Finding("warning", f"the state namespace {namespace} does not exist. Create it"))
    return findings or [Finding("ok", f"may keep state in namespace {namespace}")]


async def _is_absent(reviewer: _Reviewer, namespace: str) -> bool:
    visible = await reviewer.may("get", Right("get", "namespaces"), "")
    return visible and await reviewer.api.find(NAMESPACES.path(name=namespace)) is None


async def _app_findings(reviewer: _Reviewer, app: App) -> list[Finding]:
    if DIR in f"{app.namespace}{app.service_account}":
        return [
            Finding("note", f"app {app.name}: not checked, as its rights depend on the directories in Git")
        ]
    try:
        namespace = app.namespace or await reviewer.api.default_namespace()
        if app.service_account:
            home, _, account = app.service_account.rpartition("/")
            right = Right("impersonate", "serviceaccounts", f"app {app.name} cannot sync", account)
            if denied := await reviewer.lacking([right], home or namespace):
                return [Finding("problem", denied[0])]
            reviewer = _Reviewer(
                reviewer.api.acting_as(f"system:serviceaccount:{home or namespace}:{account}")
            )
        return await _namespace_findings(reviewer, app, namespace)
    except GitsyncError as error:
        return [Finding("problem", f"app {app.name}: {error}")]


async def _namespace_findings(reviewer: _Reviewer, app: App, namespace: str) -> list[Finding]:
    who = f"ServiceAccount {app.service_account} is " if app.service_account else ""
    if not any(await asyncio.gather(*(reviewer.may("patch", kind, namespace) for kind in _COMMON_KINDS))):
        text = f"{who}not allowed to write in namespace {namespace}, so app {app.name} cannot sync"
        return [Finding("problem", f"{text}. Ask for a Role there")]
    lacking = await reviewer.lacking([*_COMMON_KINDS, _PODS], namespace)
    if app.create_namespace:
        lacking += await reviewer.lacking(
            [Right("create", "namespaces", f"{namespace} must exist already")], ""
        )
    return [Finding("warning", who + text) for text in lacking]
