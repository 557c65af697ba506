"""Flux's Kustomization and HelmRelease."""

import hashlib
import posixpath
import re

from gitsync.migrate.charts import checked_range, without_git
from gitsync.migrate.flux_parents import doubt_parents
from gitsync.migrate.flux_sources import referred, take_artifact, take_chart_repository, take_git
from gitsync.migrate.outcome import Draft, Outcome, secret_file
from gitsync.migrate.resource import Part, Resource, below
from gitsync.migrate.withholding import take_patches, without_secrets
from gitsync.model.objects import Json, dig

_DEPENDENCIES = below("dependsOn[*]", "name namespace")  # read once every app has its name
_HARMLESS = (
    *("retryInterval", "deletionPolicy", "validation", *_DEPENDENCIES),
    *below("healthChecks[*]", "apiVersion kind name namespace"),
)
# How long Helm waits, what it checks, and what it does after a failure or on removal.
_WAITING = "timeout disableWait disableWaitForJobs"
_ATTEMPTS = (
    f"{_WAITING} disableOpenAPIValidation disableSchemaValidation strategy.name strategy.retryInterval "
    "remediation.retries remediation.ignoreTestFailures remediation.remediateLastFailure"
)
_HARMLESS_IN_RELEASE = (
    *("maxHistory", "storageNamespace", "persistentClient", "waitStrategy.name", *_DEPENDENCIES),
    *below("chart.spec", "interval reconcileStrategy ignoreMissingValuesFiles"),
    *below("chart.metadata", "labels.* annotations.*"),
    *below("install", f"{_ATTEMPTS} replace"),
    *below("upgrade", f"{_ATTEMPTS} cleanupOnFail remediation.strategy"),
    *below("rollback", f"{_WAITING} disableHooks recreate force cleanupOnFail"),
    *below("uninstall", f"{_WAITING} disableHooks keepHistory deletionPropagation"),
    *below("test", "enable timeout ignoreFailures filters[*].name filters[*].exclude"),
)
_HARMLESS_IF_OFF = (
    *below("install", "disableHooks disableTakeOwnership skipCRDs"),
    *below("upgrade", "disableHooks disableTakeOwnership force preserveValues"),
)
_MAX_RELEASE_NAME = 53


def import_kustomization(outcome: Outcome, resource: Resource) -> None:
    spec, draft = resource.spec, Draft(resource)
    source = referred(outcome, spec.at("sourceRef"))
    if not source or source.id.kind not in ("GitRepository", "OCIRepository"):
        resource.skip("its source is no GitRepository or OCIRepository in the input")
        return
    take_source = take_git if source.id.kind == "GitRepository" else take_artifact
    take_source(draft, source, spec.take("path", ""))
    draft.set(namespace=spec.take("targetNamespace", ""))
    draft.fields["flux"] |= spec.take_keys("targetNamespace")
    draft.set(
        prune=None if spec.take("prune", False) else "never", recreate=spec.take("force", False) or None
    )
    spec.take("wait", False)  # gitsync always learns the health, and a wait delays no commit.
    _take_shared(draft, spec)
    take_patches(draft, spec)
    if variables := spec.take_mapping("postBuild.substitute"):  # With none, Flux substitutes nothing.
        variables = without_secrets(draft, spec, "postBuild.substitute", variables)
        draft.fields["substitute"] = {
            name: value.replace("\n", "") if isinstance(value, str) else value
            for name, value in variables.items()
        }
    _take_decryption(draft, spec)
    if _applies_flux_resources(resource):
        resource.notes.append("it applies Flux's own resources, which would compete with the imported apps")
        draft.doubts.append("what it applies for Flux")
    doubt_parents(outcome, draft)
    draft.doubt_unread(resource, _HARMLESS)
    outcome.add(draft)


def _take_decryption(draft: Draft, spec: Part) -> None:
    """Only the Secret and the files know which keys are in use, and neither is read."""
    if spec.peek("decryption.provider") != "sops":
        return
    others = "pgpKey, vault, awsKms, gcpKms or azureKeyVault under `decryption`"
    if spec.at("decryption.secretRef"):
        draft.set(decryption={"ageKey": {"file": secret_file(spec, "decryption.secretRef", "age.agekey")}})
        spec.explain("decryption.provider", f"an age key is assumed; for other keys, set {others}")
    else:
        spec.explain("decryption.provider", f"the files may use Flux's own keys; set ageKey, {others}")
        draft.doubts.append("spec.decryption")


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
    helm["crds"] = _crds(spec)
    draft.set(namespace=target or resource.id.namespace)
    draft.set(createNamespace=spec.take("install.createNamespace", False) or None)
    draft.set(helm={key: value for key, value in helm.items() if value})
    _take_shared(draft, spec)
    for renderer in spec.each("postRenderers"):
        take_patches(draft, renderer.at("kustomize"))
    for key in _HARMLESS_IF_OFF:
        spec.take_if(key, False)
    _take_drift(draft, spec.at("driftDetection"))
    doubt_parents(outcome, draft)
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
        if files and "values.yaml" not in files:
            advice = "in Flux they replace the chart's values.yaml; here they would be laid over it"
            draft.doubt(chart, "valuesFiles", advice)
        if chart.peek("reconcileStrategy") != "Revision":
            spec.resource.notes.append("gitsync deploys each change to the chart, not only a new version")
        return {"valuesFiles": files}
    without_git(draft)
    helm = {"chart": name, "version": version or "*"} | take_chart_repository(draft, source)
    key = "chart.spec.version" if chart else "chartRef"
    return helm | {"version": checked_range(draft, spec, key, helm["version"])}


def _crds(spec: Part) -> str:
    def policy(key: str, default: str) -> str:
        return str(spec.peek(key)) if spec.take_if(key, "Skip", "Create", "CreateReplace") else default

    install, upgrade = policy("install.crds", "Create"), policy("upgrade.crds", "Skip")
    if upgrade == "CreateReplace":
        return "update"
    return "skip" if install == upgrade == "Skip" else "create"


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
    detection.take_if("mode", "warn", "disabled")
    if not detection.take_if("mode", "enabled"):
        draft.set(drift="report")
    for rule in detection.each("ignore"):
        target = {key: rule.take(f"target.{key}", "") for key in ("group", "kind", "namespace", "name")}
        paths = rule.take_texts("paths")
        if not paths or not all(re.fullmatch(r"[\w.-]*", value) for value in target.values()):
            draft.doubt(rule, "", "rewrite it under `ignore`, which takes * but no regular expression")
        else:
            draft.add("ignore", [{key: value for key, value in target.items() if value} | {"paths": paths}])
