"""Flux's Kustomization and HelmRelease."""

import hashlib
import posixpath
import re

from gitsync.migrate.charts import exact_version, without_git
from gitsync.migrate.flux_sources import referred, take_chart_repository, take_git
from gitsync.migrate.outcome import Draft, Outcome, secret_file
from gitsync.migrate.resource import Part, Resource
from gitsync.migrate.withholding import take_patches, without_secrets
from gitsync.model.fields import get_field
from gitsync.model.objects import Json, dig

_HARMLESS = ("dependsOn", "retryInterval", "healthChecks", "deletionPolicy", "validation")
_HARMLESS_IN_RELEASE = (
    *("dependsOn", "maxHistory", "storageNamespace", "test", "rollback", "uninstall", "persistentClient"),
    *("chart.spec.interval", "chart.spec.reconcileStrategy"),
    *(
        f"{action}.{key}"
        for action in ("install", "upgrade")
        for key in (
            "remediation",
            "strategy",
            "timeout",
            "cleanupOnFail",
            "disableWait",
            "disableWaitForJobs",
        )
    ),
)
_MAX_RELEASE_NAME = 53


def import_kustomization(outcome: Outcome, resource: Resource) -> None:
    spec, draft = resource.spec, Draft(resource)
    source = referred(outcome, spec.at("sourceRef"))
    if not source or source.id.kind != "GitRepository":
        resource.skip("its source is no GitRepository in the input, and gitsync syncs only from Git")
        return
    take_git(draft, source, spec.take("path", ""))
    draft.set(namespace=spec.take("targetNamespace", ""))
    if "namespace" in draft.fields:
        spec.explain("targetNamespace", "`namespace` is only for objects that name none; Flux overrode all")
    draft.set(
        prune=None if spec.take("prune", False) else "never", recreate=spec.take("force", False) or None
    )
    spec.take("wait", False)  # gitsync always learns the health, and a wait delays no commit.
    _take_shared(draft, spec)
    take_patches(draft, spec)
    if spec.at("postBuild"):
        variables = spec.take_mapping("postBuild.substitute")
        draft.fields["substitute"] = without_secrets(draft, spec, "postBuild.substitute", variables)
    if spec.at("decryption.secretRef") and spec.take_if("decryption.provider", "sops"):
        draft.set(decryption={"ageKey": {"file": secret_file(spec, "decryption.secretRef", "age.agekey")}})
    if _applies_flux_resources(resource):
        resource.notes.append("it applies Flux's own resources, which would compete with the imported apps")
        draft.doubts.append("what it applies for Flux")
    draft.doubt_unread(resource, _HARMLESS)
    outcome.add(draft)


def _applies_flux_resources(resource: Resource) -> bool:
    is_bootstrap = resource.id.name == resource.id.namespace == "flux-system"
    return is_bootstrap or ".toolkit.fluxcd.io_" in str(dig(resource.body, "status", "inventory"))


def import_release(outcome: Outcome, resource: Resource) -> None:
    spec, draft = resource.spec, Draft(resource)
    helm = _take_chart(outcome, draft, spec)
    if helm is None:
        resource.skip("its chart's GitRepository, HelmRepository or OCIRepository is not in the input")
        return
    target = spec.take("targetNamespace", "")
    helm["releaseName"] = spec.take("releaseName", "") or _release_name(target, resource.id.name)
    helm["values"] = without_secrets(draft, spec, "values", spec.take_mapping("values"))
    draft.set(namespace=target or resource.id.namespace)
    draft.set(createNamespace=spec.take("install.createNamespace", False) or None)
    draft.set(helm={key: value for key, value in helm.items() if value})
    _take_shared(draft, spec)
    for renderer in spec.each("postRenderers"):
        take_patches(draft, renderer.at("kustomize"))
    for action in ("install", "upgrade"):
        spec.take_if(f"{action}.crds", "Create", "CreateReplace")
    _take_drift(draft, spec.at("driftDetection"))
    draft.doubt_unread(resource, _HARMLESS_IN_RELEASE)
    outcome.add(draft)


def _take_chart(outcome: Outcome, draft: Draft, spec: Part) -> Json | None:
    chart = spec.at("chart.spec")
    source = referred(outcome, chart.at("sourceRef") or spec.at("chartRef"))
    if not source or source.id.kind not in ("GitRepository", "HelmRepository", "OCIRepository"):
        return None
    name, version = chart.take("chart", ""), chart.take("version", "")
    if source.id.kind == "GitRepository":
        take_git(draft, source, name)
        # Flux counts these from the repository's root.
        files = [posixpath.relpath(f"/{file}", f"/{name}") for file in chart.take_texts("valuesFiles")]
        return {"valuesFiles": files}
    without_git(draft)
    helm = {"chart": name, "version": version} | take_chart_repository(draft, source)
    running = get_field(spec.resource.body, ("status", "history", 0, "chartVersion"))
    key = "chart.spec.version" if chart else "chartRef"
    return helm | {"version": exact_version(draft, spec, key, helm["version"], running)}


def _release_name(target: str, name: str) -> str:
    """As Flux makes it, because charts name their objects after it."""
    name = f"{target}-{name}" if target else name
    if len(name) <= _MAX_RELEASE_NAME:
        return name
    return f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _take_shared(draft: Draft, spec: Part) -> None:
    # Flux's interval here paces its search for drift, which gitsync learns of at once.
    interval = spec.take("interval", "")
    draft.set(interval=draft.fields.get("interval", interval), timeout=spec.take("timeout", ""))
    if account := spec.take("serviceAccountName", ""):
        draft.set(serviceAccount=f"{spec.resource.id.namespace}/{account}")
    if spec.at("kubeConfig.secretRef"):
        key = spec.take("kubeConfig.secretRef.key", "value")
        draft.set(cluster={"kubeconfig": secret_file(spec, "kubeConfig.secretRef", key)})
    if spec.take("suspend", False):
        draft.doubt(spec, "suspend", "it is suspended")
    for check in spec.each("healthCheckExprs"):
        rule = {
            "group": check.take("apiVersion", "").rpartition("/")[0],
            "kind": check.take("kind", "*"),
            "readyWhen": check.take("current", ""),
            "failedWhen": check.take("failed", ""),
        }
        if pending := check.take("inProgress", ""):  # In Flux it overrules the other two.
            rule |= {
                key: f"!({pending}) && ({rule[key]})" for key in ("readyWhen", "failedWhen") if rule[key]
            }
        draft.add("healthChecks", [{key: value for key, value in rule.items() if value or key == "group"}])


def _take_drift(draft: Draft, detection: Part) -> None:
    # Unless asked to, Flux leaves changes to a release's objects alone.
    if detection.take("mode", "") != "enabled":
        draft.set(drift="report")
    for rule in detection.each("ignore"):
        target = {key: rule.take(f"target.{key}", "") for key in ("group", "kind", "namespace", "name")}
        paths = rule.take_texts("paths")
        if not paths or not all(re.fullmatch(r"[\w.-]*", value) for value in target.values()):
            draft.doubt(rule, "", "rewrite it under `ignore`, which takes * but no regular expression")
        else:
            draft.add("ignore", [{key: value for key, value in target.items() if value} | {"paths": paths}])
