"""The source of an Argo CD Application."""

import base64
import posixpath
import re
from typing import Any

from gitsync.apps.declared.draft import Draft, Scope, Secret, has, without_empty
from gitsync.apps.declared.resource import Part, Resource
from gitsync.model import globs
from gitsync.model.errors import ManifestError
from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import load_documents
from gitsync.render.argocd_source import image_entry, is_plain, with_parameter
from gitsync.source.urls import canonical, is_git_url

# Of `Resource.files`: the command of the plugin with the name that follows.
PLUGIN = "plugin "

_RANGE = re.compile(r"[*^~<>=| ]|^v?[0-9.]+(?:\.[xX])+$")
_KUSTOMIZE_BUILD = re.compile(
    r"(?:(?:/bin/)?(?:ba)?sh -c )?kustomize build(?: \.| --enable-helm| --load[-_]restrictor[ =]\w+)*"
)
# gitsync runs no tests, and where the others would matter its render fails.
_HARMLESS_IN_HELM = ("skipTests", "passCredentials", "skipSchemaValidation")


def take_source(scope: Scope, draft: Draft, source: Part, references: dict[str, Part]) -> None:
    """`references` are the sources from which others take values files, as $name/path."""
    source.take("name", "")
    draft.set(argocd={"application": _instance_name(draft.resource)})
    if chart := source.take("chart", ""):
        url = source.take("repoURL", "")
        source.take_if("path", ".", "./", chart)
        version = draft.checked_range(source, "targetRevision", source.take("targetRevision", ""))
        # An oci:// address is that of the chart itself; one with no scheme is that of its repository.
        repository = url.rstrip("/").removesuffix(f"/{chart}") if url.startswith("oci://") else url
        draft.update(
            "helm", chart=chart, repo=repository if "://" in url else f"oci://{url}", version=version
        )
        if login := _login_for(scope, draft, url):
            draft.update(
                "helm",
                username=login.text("username"),
                password=(has(login, "password") and login.ref("password")) or None,
            )
    else:
        take_git(scope, draft, source)
        draft.set(path=source.take("path", ""))
        if not any(source.at(tool) for tool in ("helm", "kustomize", "plugin")):
            _take_directory(draft, source)
    if chart or source.at("helm"):
        _take_helm(scope, draft, source, references)
    source.take_if("directory.recurse", False)
    if source.at("plugin"):
        command = draft.resource.files.get(PLUGIN + source.take("plugin.name", ""), "")
        if not _KUSTOMIZE_BUILD.fullmatch(command):
            draft.doubt(
                source,
                "plugin",
                "gitsync runs no plugin, and knows this one not to be plain `kustomize build`",
            )
    _take_kustomize(draft, source)


def source_of(url: str, revision: str) -> Json:
    """As an app's settings."""
    key = "semver" if _RANGE.search(revision) else "ref"
    return {"repo": url} | without_empty({key: "" if revision == "HEAD" else revision})


def take_git(scope: Scope, draft: Draft, source: Part, revision: str = "targetRevision") -> None:
    draft.fields |= source_of(url := source.take("repoURL", ""), source.take(revision, ""))
    if wanted := draft.fields.get("semver"):
        draft.set(semver=draft.checked_range(source, revision, wanted))
    draft.is_from_root = not wanted and scope.is_root(url, draft.fields.get("ref", ""))
    if draft.is_from_root or not (login := _login_for(scope, draft, url)):
        return
    if has(login, "sshPrivateKey"):
        draft.set(auth={"sshKey": login.ref("sshPrivateKey")})
    elif has(login, "githubAppPrivateKey"):
        app = {"appId": login.text("githubAppID"), "installationId": login.text("githubAppInstallationID")}
        app |= without_empty({"apiUrl": login.text("githubAppEnterpriseBaseUrl")})
        draft.set(auth={"githubApp": app | {"privateKey": login.ref("githubAppPrivateKey")}})
    elif has(login, "password"):
        draft.set(auth=without_empty({"token": login.ref("password"), "username": login.text("username")}))


def _login_for(scope: Scope, draft: Draft, url: str) -> Secret | None:
    """That of the repository itself, or else of the longest start of its address."""

    def place(text: str | None) -> str:
        return (
            (canonical(text) if is_git_url(text) else text.removeprefix("oci://")).rstrip("/") + "/"
            if text
            else "/"
        )

    project = draft.resource.spec.peek("project")
    fitting = (
        each
        for each in scope.logins(draft)
        if place(url).startswith(place(each.text("url"))) and each.text("project") in (None, project)
    )
    return max(fitting, key=lambda each: len(place(each.text("url"))), default=None)


def _with_environment(draft: Draft, source: Part, part: Part, key: str, text: str) -> str:
    """Argo CD fills in its build environment, and leaves nothing of any other variable."""
    resource = draft.resource
    known = {
        "ARGOCD_APP_NAME": _instance_name(resource),
        "ARGOCD_APP_NAMESPACE": resource.spec.peek("destination.namespace"),
        "ARGOCD_APP_PROJECT_NAME": resource.spec.peek("project"),
        "ARGOCD_APP_SOURCE_PATH": source.peek("path"),
        "ARGOCD_APP_SOURCE_REPO_URL": source.peek("repoURL"),
        "ARGOCD_APP_SOURCE_TARGET_REVISION": source.peek("targetRevision"),
        "$": "$",
    }

    def value(found: re.Match[str]) -> str:
        if (name := found[1] or found[2]) not in known and name.startswith(("ARGOCD_", "KUBE_")):
            draft.doubt(part, key, f"gitsync has no value for ${name}")
        return str(known.get(name) or "")

    return re.sub(r"\$(?:\{([^}]+)\}|([$\d]|\w+))", value, text)


def _take_directory(draft: Draft, source: Part) -> None:
    directory = source.at("directory")
    for key in ("include", "exclude"):
        try:
            patterns = [each.strip() for each in globs.alternatives(directory.take(key, ""))]
        except ValueError as error:
            draft.doubt(directory, key, str(error))
        else:  # Argo CD matches from the app's directory, and its * also crosses slashes.
            draft.add(key, [each if each[0] == "*" else f"/{each}" for each in patterns if each])
    # Argo CD stays out of subdirectories unless told; gitsync goes in.
    if not directory.take("recurse", False):
        draft.add("exclude", ["/*/"])
    jsonnet: Json = {"libs": directory.take_texts("jsonnet.libs")}
    for key in ("extVars", "tlas"):
        jsonnet[key] = [
            {"name": each.take("name", ""), "code": each.take("code", False)}
            | {"value": _with_environment(draft, source, each, "value", each.take("value", ""))}
            for each in directory.each(f"jsonnet.{key}")
        ]
    draft.update("argocd", jsonnet=without_empty(jsonnet))


def _take_kustomize(draft: Draft, source: Part) -> None:
    kustomize = source.at("kustomize")

    def filled(key: str, is_wanted: bool = True) -> Json:
        values = kustomize.take_mapping(key)
        return {
            name: _with_environment(draft, source, kustomize, key, str(each)) if is_wanted else each
            for name, each in values.items()
        }

    draft.take_patches(kustomize)
    edits: Json = {**kustomize.take_keys("namePrefix", "nameSuffix", "namespace"), "images": []}
    for item in kustomize.each("images"):
        if image := image_entry(_with_environment(draft, source, item, "", item.take("", ""))):
            edits["images"].append(image)
        else:
            draft.doubt(item, "", "it is not [OLD=]NAME[:TAG][@DIGEST]")
    edits["components"] = kustomize.take_texts("components")
    edits["commonAnnotations"] = filled(
        "commonAnnotations", kustomize.take("commonAnnotationsEnvsubst", False)
    )
    counts = (
        (each, str(each.take("count", "") or each.take("count", 0))) for each in kustomize.each("replicas")
    )
    edits["replicas"] = [
        {"name": each.take("name", ""), "count": int(n) if n.isdecimal() else n} for each, n in counts
    ]
    reach = {"includeSelectors": not kustomize.take("labelWithoutSelector", False)}
    reach["includeTemplates"] = kustomize.take("labelIncludeTemplates", False)
    edits["labels"] = [{"pairs": pairs} | reach] if (pairs := filled("commonLabels")) else []
    for key in ("forceCommonLabels", "forceCommonAnnotations"):
        kustomize.take(key, False)
    draft.update(
        "kustomize",
        edits=without_empty(edits),
        ignoreMissingComponents=kustomize.take_flag("ignoreMissingComponents"),
    )


def _take_helm(scope: Scope, draft: Draft, source: Part, references: dict[str, Part]) -> None:
    helm = source.at("helm")
    for key in _HARMLESS_IN_HELM:
        helm.take(key, False)
    values = helm.take_mapping("valuesObject")
    if text := helm.take("values", ""):
        values = values or _values_in(draft, helm, text)
    plain, others = [], []
    for item in helm.each("parameters"):
        name, as_text = item.take("name", ""), item.take_flag("forceString")
        value = _with_environment(draft, source, item, "value", item.take("value", ""))
        if is_plain(name, value):
            values = with_parameter(values, name, value, bool(as_text))
            plain.append(name)
        else:
            others.append({"name": name, "value": value} | without_empty({"forceString": as_text}))
    helm.take_if("version", "v3")
    helm.take_if("namespace", draft.fields.get("namespace"))
    draft.update("argocd", parameters=[] if source.peek("chart") else plain)
    draft.update(
        "helm",
        releaseName=helm.take("releaseName", "") or draft.resource.id.name,
        crds="skip" if helm.take("skipCrds", False) else None,
        ignoreMissingValuesFiles=helm.take_flag("ignoreMissingValueFiles"),
        values=values,
        parameters=others,
    )
    _take_values_files(scope, draft, source, references)


def _values_in(draft: Draft, helm: Part, text: str) -> Json:
    try:
        values: Any = next((document.value for document in load_documents(text.encode(), "values")), {})
    except ManifestError:
        values = None
    if isinstance(values, dict):
        return values
    draft.doubt(helm, "values", "it is not a YAML mapping")
    return {}


def _instance_name(application: Resource) -> str:
    home = dig(application.body, "status", "controllerNamespace") or application.id.namespace
    prefix = "" if home == application.id.namespace else f"{application.id.namespace}_"
    return prefix + application.id.name


def _take_values_files(scope: Scope, draft: Draft, source: Part, references: dict[str, Part]) -> None:
    """Weakest first: those in a published chart, in the app's repository, and in other repositories."""
    found: list[tuple[int, Any]] = []
    for item in source.each("helm.valueFiles"):
        name, _, within = (file := item.take("", "")).partition("/")
        reference = references.get(name[1:]) if name.startswith("$") else None
        if reference and source.peek("chart") and "repo" not in draft.fields:
            take_git(scope, draft, reference)
        if reference and not _is_the_apps_repository(scope, draft, reference):
            if file in draft.resource.files:
                content = base64.b64encode(draft.resource.files[file].encode()).decode()
                found.append(
                    (2, {"kind": "ConfigMap", "name": "values", "key": file, "rendered": {file: content}})
                )
            elif not source.peek("helm.ignoreMissingValueFiles"):
                draft.doubt(item, "", "it is in another repository, and could not be read there")
            continue
        file = _with_environment(draft, source, item, "", f"/{within}" if reference else file)
        if "://" in file or globs.has_wildcard(file):
            draft.doubt(item, "", "name each values file by its path in a repository")
        elif source.peek("chart") and not reference:
            found.append((0, file))
        else:
            found.append(
                (1, posixpath.relpath(file, f"/{draft.fields.get('path', '')}") if file[:1] == "/" else file)
            )
    if found != sorted(found, key=lambda each: each[0]):
        draft.doubt(
            source, "helm.valueFiles", "list a chart's own files first, and those of other repositories last"
        )
    in_chart, own, others = ([each for rank, each in found if rank == wanted] for wanted in range(3))
    draft.update(
        "helm", defaultValuesFiles=in_chart and ["values.yaml", *in_chart], valuesFiles=own, valuesFrom=others
    )


def _is_the_apps_repository(scope: Scope, draft: Draft, reference: Part) -> bool:
    other = Draft(draft.resource)
    take_git(scope, other, reference)
    is_same = all(draft.fields.get(key) == other.fields.get(key) for key in ("repo", "ref", "semver"))
    return is_same or (draft.is_from_root and other.is_from_root)
