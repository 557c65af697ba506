"""Flux's Kustomization and HelmRelease."""

import hashlib
import posixpath

from gitsync.apps.declared.draft import Draft, Name, Scope, target_of, without_empty
from gitsync.apps.declared.flux_drift import take_drift_detection, take_ignored_fields
from gitsync.apps.declared.flux_sources import (
    named_by,
    referred,
    signers_in,
    take_chart_repository,
    take_files,
)
from gitsync.apps.declared.resource import Part, Resource, below
from gitsync.model.hooks import HELM_HOOK
from gitsync.model.objects import Json
from gitsync.render.sops import STAND_INS

_HARMLESS = (
    *("retryInterval", "deletionPolicy", "validation"),
    *below("healthChecks[*]", "apiVersion kind name namespace"),
)
# How long Helm waits, what it checks, and what it does after a failure or on removal.
_WAITING = "timeout disableWait disableWaitForJobs"
_ATTEMPTS = (
    f"{_WAITING} disableOpenAPIValidation disableSchemaValidation strategy.name strategy.retryInterval "
    "remediation.retries remediation.ignoreTestFailures remediation.remediateLastFailure"
)
_HARMLESS_IN_RELEASE = (
    *("maxHistory", "storageNamespace", "persistentClient", "waitStrategy.name"),
    *(f"{step}.serverSideApply" for step in ("install", "upgrade", "rollback")),
    *below("chart.metadata", "labels.* annotations.*"),
    *below("install", f"{_ATTEMPTS} disableTakeOwnership replace"),
    *below("upgrade", f"{_ATTEMPTS} disableTakeOwnership cleanupOnFail remediation.strategy"),
    *below("rollback", f"{_WAITING} disableHooks recreate force cleanupOnFail"),
    *below("uninstall", f"{_WAITING} disableHooks keepHistory deletionPropagation"),
    *below("test", "enable timeout ignoreFailures filters[*].name filters[*].exclude"),
)
# With these, Flux's controllers act as themselves.
_OWN_ACCOUNTS = ("flux-system/kustomize-controller", "flux-system/helm-controller")
_PATCHES = ("patchesStrategicMerge", "patches", "patchesJson6902")
_MAX_RELEASE_NAME = 53


def from_kustomization(scope: Scope, resource: Resource) -> list[Draft]:
    spec, draft = resource.spec, Draft(resource)
    take_files(scope, draft, spec.at("sourceRef"), spec.take("path", ""))
    draft.set(namespace=spec.take("targetNamespace", ""), recreate=spec.take_flag("force"))
    draft.update("flux", targetNamespace=spec.take("targetNamespace", ""))
    draft.set(prune=None if spec.take("prune", False) else "never")
    _take_patches(draft, spec)
    edits = spec.take_keys("namePrefix", "nameSuffix") | {
        "images": _images(spec),
        "components": spec.take_texts("components"),
    }
    draft.update(
        "kustomize",
        edits=without_empty(edits),
        ignoreMissingComponents=spec.take_flag("ignoreMissingComponents"),
    )
    for rule in spec.each("ignore"):
        take_ignored_fields(draft, rule)
    _take_variables(scope, draft, spec.at("postBuild"))
    _take_decryption(scope, draft, spec.at("decryption"))
    _take_shared(scope, draft, spec)
    if not spec.take("wait", False):  # Its own objects are always waited for.
        checks = (
            each
            for each in spec.each("healthChecks")
            if each.peek("kind") in ("HelmRelease", "Kustomization")
        )
        draft.awaits = frozenset(map(named_by, checks))
    draft.doubt_unread(resource, _HARMLESS)
    return [draft]


def _take_patches(draft: Draft, part: Part) -> None:
    """Also the two lists of Flux's beta versions, in the order in which Kustomize applies all three."""
    draft.add("patches", [{"patch": each.take_mapping("")} for each in part.each("patchesStrategicMerge")])
    draft.take_patches(part)
    for each in part.each("patchesJson6902"):
        draft.add("patches", [{"patch": each.take("patch", list[Json]()), "target": target_of(each)}])


def _images(part: Part) -> list[Json]:
    return [each.take_keys("name", "newName", "newTag", "digest") for each in part.each("images")]


def _take_variables(scope: Scope, draft: Draft, post_build: Part) -> None:
    variables = post_build.take_mapping("substitute")
    post_build.take_if("substituteStrategy", "WithVariables")
    if post_build.take_if("substituteStrategy", "Always") or variables:  # Else Flux substitutes nothing.
        draft.fields["substitute"] = {
            name: value.replace("\n", "") if isinstance(value, str) else value
            for name, value in variables.items()
        }
    draft.set(substituteFrom=[_object_ref(scope, draft, each) for each in post_build.each("substituteFrom")])


def _object_ref(scope: Scope, draft: Draft, reference: Part) -> Json:
    name = Name(reference.take("kind", ""), draft.resource.id.namespace, reference.take("name", ""))
    return without_empty(name._asdict() | {"optional": reference.take_flag("optional")}) | scope.rendered(
        name
    )


def _take_decryption(scope: Scope, draft: Draft, decryption: Part) -> None:
    if not decryption.take_if("provider", "sops"):
        return
    draft.decrypts = True
    if not decryption.at("secretRef"):
        decryption.explain("provider", "it names no Secret, so its keys must be in the root's `decryption`")
        return
    if not (secret := scope.secret(draft, decryption.at("secretRef"), "decryption")):
        return
    if secret.keys is None:
        others = "pgpKey, vault, awsKms, gcpKms or azureKeyVault under `decryption`"
        decryption.explain("provider", f"an age key is assumed; for other keys, set {others}")
    for setting, suffix in (("ageKey", ".agekey"), ("pgpKey", ".asc")):
        known = ["age.agekey"] if secret.keys is None else secret.keys
        if keys := [
            each
            for each in known
            if each.endswith(suffix) and not (secret.keys and secret.text(each) in STAND_INS)
        ]:
            draft.update("decryption", **{setting: secret.ref(*keys)})


def from_release(scope: Scope, resource: Resource) -> list[Draft]:
    spec, draft = resource.spec, Draft(resource)
    _take_chart(scope, draft, spec)
    target = spec.take("targetNamespace", "")
    draft.set(
        namespace=target or resource.id.namespace, createNamespace=spec.take_flag("install.createNamespace")
    )
    draft.update(
        "helm",
        releaseName=spec.take("releaseName", "") or _release_name(target, resource.id.name),
        valuesFrom=[_values_ref(scope, draft, each) for each in spec.each("valuesFrom")],
        values=spec.take_mapping("values"),
        crds=_crds(spec),
    )
    for renderer in (each.at("kustomize") for each in spec.each("postRenderers")):
        earlier = draft.fields.get("kustomize", {}).get("edits", {}).get("images", [])
        if earlier and "image" in str([renderer.peek(key) for key in _PATCHES]):
            draft.doubt(renderer, "patches", "they would come before the images of an earlier post-renderer")
        _take_patches(draft, renderer)
        draft.update("kustomize", edits=without_empty({"images": earlier + _images(renderer)}))
    _take_hooks(draft, spec)
    spec.take_if("upgrade.preserveValues", False)
    spec.take("upgrade.force", False)  # It replaces where a patch fails, and recreates nothing.
    take_drift_detection(draft, spec.at("driftDetection"))
    _take_shared(scope, draft, spec)
    draft.doubt_unread(resource, _HARMLESS_IN_RELEASE)
    return [draft]


def _take_hooks(draft: Draft, spec: Part) -> None:
    are_off = {spec.take(f"{step}.disableHooks", False) for step in ("install", "upgrade")}
    if are_off == {True}:
        patch = {"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}, "$patch": "delete"}
        draft.add("patches", [{"patch": patch, "target": {"annotationSelector": HELM_HOOK}}])
    elif True in are_off:
        step = "install" if spec.peek("install.disableHooks") else "upgrade"
        draft.doubt(spec, f"{step}.disableHooks", "set it for both install and upgrade, or for neither")
    if are_off == {True} or not spec.peek("postRenderers"):
        spec.take("postRenderStrategy", "")
    spec.take_if("postRenderStrategy", "combined")


def _values_ref(scope: Scope, draft: Draft, item: Part) -> Json:
    path = item.take("targetPath", "")
    typed = bool(not item.take("literal", False) and path) or None
    given = {"key": item.take("valuesKey", ""), "targetPath": path, "typed": typed}
    return _object_ref(scope, draft, item) | without_empty(given)


def _take_chart(scope: Scope, draft: Draft, spec: Part) -> None:
    if not (reference := spec.at("chartRef")):
        _take_chart_spec(scope, draft, spec.at("chart.spec"))
    elif (name := named_by(reference)).kind == "ExternalArtifact":
        take_files(scope, draft, reference, "")
    elif name.kind not in ("OCIRepository", "HelmChart"):
        draft.doubt(reference, "kind", "it is none of OCIRepository, HelmChart and ExternalArtifact")
    elif source := referred(scope, draft, reference, name):
        if name.kind == "OCIRepository":
            take_chart_repository(scope, draft, source)
        else:
            _take_chart_spec(scope, draft, source.spec)
            draft.set(suspend=source.spec.take_flag("suspend"))
            draft.sources.append(source)
            draft.doubt_unread(source, ())


def _take_chart_spec(scope: Scope, draft: Draft, chart: Part) -> None:
    reference, name, version = (
        chart.at("sourceRef"),
        chart.take("chart", ""),
        chart.take("version", "") or "*",
    )
    files, is_each_change = chart.take_texts("valuesFiles"), chart.take("reconcileStrategy", "") == "Revision"
    chart.take("interval", "")
    draft.update("helm", ignoreMissingValuesFiles=chart.take_flag("ignoreMissingValuesFiles"))
    if reference.peek("kind") != "HelmRepository":
        take_files(scope, draft, reference, name)
        files = [posixpath.relpath(f"/{file}", f"/{name}") for file in files]  # from the repository's root
        if not is_each_change:
            draft.resource.notes.append("gitsync deploys each change to the chart, not only a new version")
    elif source := referred(scope, draft, reference, named_by(reference)):
        take_chart_repository(scope, draft, source)
        draft.update("helm", chart=name, version=draft.checked_range(chart, "version", version))
        if str(source.spec.peek("url")).startswith("oci://"):
            # Flux makes its HelmChart beside the source, and so looks for the keys there.
            draft.update("helm", signedBy=signers_in(scope, draft, chart.at("verify"), source.id.namespace))
        elif chart.at("verify"):
            draft.doubt(chart, "verify", "only a chart in an oci:// repository has a signature. Remove this")
    draft.update("helm", defaultValuesFiles=files)


def _crds(spec: Part) -> str:
    def policy(key: str, default: str) -> str:
        return str(spec.peek(key)) if spec.take_if(key, "Skip", "Create", "CreateReplace") else default

    install, upgrade = (
        policy("install.crds", "Skip" if spec.take("install.skipCRDs", False) else "Create"),
        policy("upgrade.crds", "Skip"),
    )
    if upgrade == "CreateReplace":
        return "update"
    return "skip" if install == upgrade == "Skip" else "create"


def _release_name(target: str, name: str) -> str:
    """As Flux makes it, because charts name their objects after it."""
    name = f"{target}-{name}" if target else name
    if len(name) <= _MAX_RELEASE_NAME:
        return name
    return f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _take_shared(scope: Scope, draft: Draft, spec: Part) -> None:
    # Flux's interval here paces its search for drift, which gitsync learns of at once.
    interval, namespace = spec.take("interval", ""), spec.resource.id.namespace
    draft.set(interval=draft.fields.get("interval", interval), timeout=spec.take("timeout", ""))
    draft.set(suspend=spec.take_flag("suspend"))
    if account := spec.take("serviceAccountName", ""):
        draft.fields["serviceAccount"] = (
            None if f"{namespace}/{account}" in _OWN_ACCOUNTS else f"{namespace}/{account}"
        )
    if spec.at("kubeConfig"):
        scope.kubeconfig(draft, spec.at("kubeConfig"))
    draft.needs += ((each, named_by(each, spec.resource.id.kind)) for each in spec.each("dependsOn"))
    draft.update(
        "flux", **{key: spec.take_mapping(f"commonMetadata.{key}") for key in ("labels", "annotations")}
    )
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
