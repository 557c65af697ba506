"""An ApplicationSet without its repository: its list's Applications, or a pattern for its directories."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gitsync.apps.declared.draft import UNKNOWN, Doubt
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.sets.applications import HARMLESS
from gitsync.apps.sets.templates import flattened
from gitsync.config.names import DIR
from gitsync.migrate.outcome import Outcome
from gitsync.model.fields import ABSENT, get_field, with_field
from gitsync.model.objects import Json, dig
from gitsync.source.urls import canonical

_PLACEHOLDER = re.compile(r"\{\{-?\s*\.?(.*?)\s*-?\}\}")


def expand_sets(outcome: Outcome) -> dict[Resource, list[Doubt]]:
    """Adds their Applications to the outcome. Returns what each of those has against it."""
    doubts: dict[Resource, list[Doubt]] = {}
    for application_set in outcome.of_kind("ApplicationSet"):
        if applications := _applications_of(application_set, own := list[Doubt]()):
            for made in outcome.of_kind("Application"):
                owners = dig(made.body, "metadata", "ownerReferences") or ()
                if any((dig(each, "kind"), dig(each, "name")) == application_set.id[1::2] for each in owners):
                    made.skip(f"the apps from ApplicationSet {application_set.id.name} stand for it")
            outcome.resources += applications
            doubts |= dict.fromkeys(applications, own)
        else:
            application_set.skip(
                "only list and git directories generators with plain placeholders are translated. "
                "Import from the cluster to get an app for each Application that it has made"
            )
    return doubts


def _applications_of(application_set: Resource, doubts: list[Doubt]) -> list[Resource] | None:
    """None where a generator or the template has no equal here."""
    spec = application_set.spec
    generators = spec.each("generators")
    if not all(generator.at("list.elements") or generator.at("git.directories") for generator in generators):
        return None
    spec.take("goTemplate", False)
    spec.take_texts("goTemplateOptions")
    template = spec.take_mapping("template")
    bodies = [_filled(template, values) for each in generators for values in _parameters(each, doubts)]
    if not bodies or any(_is_unfinished(body) for body in bodies):
        return None
    # Under another policy, or with ignoreApplicationDifferences, Applications may differ from the template.
    spec.take_if("syncPolicy.applicationsSync", "sync")
    doubts += (Doubt(application_set, path, UNKNOWN) for path in application_set.unread(HARMLESS))
    application_set.notes.append("delete it with --cascade=orphan, or its Applications go with it")
    applications = []
    for body in bodies:
        body |= {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"}
        application = Resource(body, application_set.id.namespace)
        application.label = f"{application_set.label}, Application {application.id.name}"
        if DIR in application.id.name:
            application.notes.append(
                "each app keeps to its own namespace unless allowedNamespaces widens that"
            )
        applications.append(application)
    return applications


def _parameters(generator: Part, doubts: list[Doubt]) -> Iterator[dict[str, str]]:
    for element in generator.each("list.elements"):
        yield flattened(element.take_mapping(""))
    git = generator.at("git")
    source = git.resource.spec.at("template.spec.source")
    # A pattern finds its directories in the repository that it syncs.
    if canonical(str(git.peek("repoURL"))) == canonical(str(source.peek("repoURL"))):
        git.take("repoURL", "")
    if (git.peek("revision") or "HEAD") == (source.peek("targetRevision") or "HEAD"):
        git.take("revision", "")
    for directory in git.each("directories"):
        if directory.take("exclude", False):
            advice = "a pattern cannot leave directories out; list the apps, or move these"
            doubts.append(Doubt(git.resource, directory.path, advice))
        else:
            yield _path_parameters(directory.take("path", ""))


def _path_parameters(glob: str) -> dict[str, str]:
    segments = glob.strip("/").split("/")
    stars = sum("*" in segment for segment in segments)
    names = [DIR if "*" in segment and stars == 1 else segment for segment in segments]
    return {
        **dict.fromkeys(("path", "path.path"), "/".join(segments)),
        **dict.fromkeys(("path.basename", "path.basenameNormalized"), names[-1]),
        **{f"path[{index}]": name for index, name in enumerate(names)},
        **{f"index .path.segments {index}": name for index, name in enumerate(names)},
    }


def _filled(value: Any, parameters: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {_filled(key, parameters): _filled(item, parameters) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, parameters) for item in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: parameters.get(match[1], match[0]), value)
    return value


def _is_unfinished(body: Json) -> bool:
    """It still holds a template's expression, or needs the directory's name where gitsync gives none."""
    spec, name = body.get("spec"), dig(body, "metadata", "name")
    if not isinstance(spec, dict) or not isinstance(name, str) or "*" in name:
        return True
    for path in (("destination", "namespace"), ("source", "helm", "releaseName")):
        if "{{" in str(get_field(spec, path)):
            return True
        spec = with_field(spec, path, ABSENT)
    rest = json.dumps(spec)
    return "{{" in name + rest or DIR in rest
