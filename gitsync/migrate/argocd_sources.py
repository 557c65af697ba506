"""The source of an Argo CD Application."""

import posixpath
import re
from typing import Any

from gitsync.migrate.charts import checked_range, without_git
from gitsync.migrate.outcome import Draft
from gitsync.migrate.resource import Part, Resource
from gitsync.migrate.withholding import take_patches, take_url, without_secrets
from gitsync.model.errors import ManifestError
from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import load_documents
from gitsync.render.argocd_source import is_plain, with_parameter

# gitsync runs no tests, and where the others would matter its render fails.
_HARMLESS_IN_HELM = ("skipTests", "passCredentials", "ignoreMissingValueFiles", "skipSchemaValidation")


def take_source(draft: Draft, source: Part, references: dict[str, Part]) -> None:
    """`references` are the sources from which others take values files, as $name/path."""
    source.take("name", "")
    for key in _HARMLESS_IN_HELM:
        source.take(f"helm.{key}", False)
    helm: Json = {}
    if chart := source.take("chart", ""):
        url = take_url(draft, source, "repoURL")
        version = checked_range(draft, source, "targetRevision", source.take("targetRevision", ""))
        helm = {"chart": chart, "repo": url if "://" in url else f"oci://{url}", "version": version}
    else:
        _take_git(draft, source)
        draft.set(path=source.take("path", ""), argocd={"application": _instance_name(draft.resource)})
        if not any(source.peek(tool) is not None for tool in ("helm", "kustomize", "plugin")):
            _take_directory(draft, source.at("directory"))
    if chart or source.at("helm"):
        draft.set(helm=helm | _take_helm(draft, source.at("helm"), references, remote=bool(chart)))
    if "repo" not in draft.fields and chart:
        without_git(draft)
    if source.peek("plugin") is not None:
        draft.doubt(source, "plugin", "give the plugin's command under `renderer`")
    take_patches(draft, source.at("kustomize"))


def _take_git(draft: Draft, source: Part) -> None:
    revision = source.take("targetRevision", "HEAD")
    if re.search(r"[*^~<>=| ]|\.x\b", revision):
        draft.set(semver=checked_range(draft, source, "targetRevision", revision))
        revision = ""
    draft.set(repo=take_url(draft, source, "repoURL"), ref="" if revision == "HEAD" else revision)


def _take_directory(draft: Draft, directory: Part) -> None:
    for key in ("include", "exclude"):
        glob = directory.take(key, "")
        patterns = glob[1:-1].split(",") if glob.startswith("{") and glob.endswith("}") else [glob]
        if any("{" in pattern or "}" in pattern for pattern in patterns):
            draft.doubt(directory, key, "write out each of its alternatives as a pattern")
        elif glob:
            # Argo CD matches from the app's directory, and its * also crosses slashes.
            draft.add(key, [each if each[:1] == "*" else f"/{each}" for each in map(str.strip, patterns)])
    # Argo CD stays out of subdirectories unless told; gitsync goes in.
    if not directory.take("recurse", False):
        draft.add("exclude", ["/*/"])


def _take_helm(draft: Draft, helm: Part, references: dict[str, Part], remote: bool) -> Json:
    values = helm.take_mapping("valuesObject")
    if text := helm.take("values", ""):
        values = values or _values_in(draft, helm, text)
    for parameter in helm.each("parameters"):
        name, value = parameter.take("name", ""), parameter.take("value", "")
        if is_plain(name, value):
            values = with_parameter(values, name, value, parameter.take("forceString", False))
            if not remote:
                draft.fields["argocd"].setdefault("parameters", []).append(name)
        else:
            advice = "lists, escapes and variables are not translated; write it under helm.values"
            draft.doubt(parameter, "", advice)
    helm.take_if("version", "v3")
    settings = {
        "releaseName": helm.take("releaseName", "") or draft.resource.id.name,
        "crds": "skip" if helm.take("skipCrds", False) else None,
        "valuesFiles": _values_files(draft, helm, references, remote),
        "values": without_secrets(draft, helm, "values", values),
    }
    return {key: value for key, value in settings.items() if value}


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


def _values_files(draft: Draft, helm: Part, references: dict[str, Part], remote: bool) -> list[str]:
    files = []
    for item in helm.each("valueFiles"):
        file = item.take("", "")
        name, _, within = file.partition("/")
        reference = references.get(name[1:]) if name.startswith("$") else None
        if reference and remote and "repo" not in draft.fields:
            _take_git(draft, reference)
        if reference and _is_the_apps_repository(draft, reference):
            file = f"/{within}"
        elif remote or "$" in file or "://" in file:
            draft.doubt(item, "", "values files must be in the app's Git repository; copy it there")
            continue
        here = f"/{draft.fields.get('path', '')}"
        files.append(posixpath.relpath(file, here) if file.startswith("/") else file)
    return files


def _is_the_apps_repository(draft: Draft, reference: Part) -> bool:
    other = Draft(draft.resource)
    _take_git(other, reference)
    return all(draft.fields.get(key) == other.fields.get(key) for key in ("repo", "ref", "semver"))
