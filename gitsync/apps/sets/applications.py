"""From an ApplicationSet's generators and template to its Applications."""

from typing import Any

from gitsync.apps.declared.draft import UNKNOWN
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.sets.generators import KINDS, MAX_APPLICATIONS, Generators, Unusable
from gitsync.apps.sets.rolling import in_batches
from gitsync.model.fields import merged
from gitsync.model.objects import Json, dig
from gitsync.model.yamltext import load_documents

# An app that leaves Git is held in any case, and nothing but the set writes its Applications.
HARMLESS = (
    *(
        "syncPolicy.preserveResourcesOnDeletion",
        "generators[*].git.requeueAfterSeconds",
        "applyNestedSelectors",
    ),
    *("preservedFields.annotations[*]", "preservedFields.labels[*]"),
)


async def applications_of(application_set: Resource, generators: Generators) -> list[Json]:
    """Raises Unusable, or ManifestError."""
    spec, dialect, bodies = application_set.spec, generators.dialect, list[Json]()
    template, patch = spec.take_mapping("template"), spec.take("templatePatch", "")
    if not spec.each("generators"):
        raise Unusable(spec, "it has no generators")
    for generator in spec.each("generators"):
        parameters = await generators.parameters(generator)
        if len(bodies) + len(parameters) > MAX_APPLICATIONS:
            raise Unusable(
                generator, f"the set would make more than {MAX_APPLICATIONS:,} Applications. Narrow it"
            )
        own = next(filter(None, (generator.take_mapping(f"{kind}.template") for kind in KINDS)), {})
        for body, text in await dialect.fill([merged(template, _stated(own)), patch], parameters):
            bodies.append(_application(application_set, body, text))
    spec.take_if("syncPolicy.applicationsSync", "sync", "create-update")
    spec.take_if("strategy.deletionOrder", "AllAtOnce", "Reverse")
    if spec.take_if("strategy.type", "RollingSync"):
        bodies = in_batches(spec.at("strategy"), bodies)
    spec.take_if("strategy.type", "AllAtOnce")
    spec.take("ignoreApplicationDifferences", list[Any]())  # There is no Application to edit by hand.
    if unread := application_set.unread(HARMLESS):
        raise Unusable(Part(application_set, unread[0]), UNKNOWN)
    names = set[str]()
    for name in (each["metadata"]["name"] for each in bodies):
        if name in names:
            raise Unusable(spec.at("template.metadata.name"), f"two of its Applications are named {name}")
        names.add(name)
    return bodies


def _stated(template: Any) -> Any:
    """A generator's template overrides only where it says something."""
    if not isinstance(template, dict):
        return template
    return {key: _stated(value) for key, value in template.items() if value not in (None, "", [], {})}


def _patched(value: Any, patch: Any) -> Any:
    """A null removes its key."""
    if not isinstance(patch, dict):
        return patch
    own = value if isinstance(value, dict) else {}
    changed = own | {key: _patched(own.get(key), each) for key, each in patch.items()}
    return {key: each for key, each in changed.items() if key not in patch or each is not None}


def _application(application_set: Resource, body: Json, patch: str) -> Json:
    spec, project = application_set.spec, dig(body, "spec", "project")
    for document in load_documents(patch.encode(), "templatePatch"):
        if not isinstance(document.value, dict):
            raise Unusable(spec.at("templatePatch"), "it must give a mapping")
        body = merged(_patched(body, document.value), {"spec": {"project": project}})
    if not (isinstance(name := dig(body, "metadata", "name"), str) and name):
        raise Unusable(spec.at("template.metadata"), "it gives an Application no name")
    metadata = body["metadata"] | {"namespace": application_set.id.namespace}
    return body | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata}
