"""From Flux's resources to a configuration."""

from gitsync.migrate.flux_alerts import import_alert, import_receiver
from gitsync.migrate.flux_apps import import_kustomization, import_release
from gitsync.migrate.flux_sources import referred
from gitsync.migrate.outcome import Outcome

_IMPORTERS = {
    "Kustomization": import_kustomization,
    "HelmRelease": import_release,
    "Alert": import_alert,
    "Receiver": import_receiver,
}


def import_flux(outcome: Outcome) -> None:
    for kind, importer in _IMPORTERS.items():
        for resource in outcome.of_kind(kind):
            importer(outcome, resource)
    names = {draft.resource: name for name, draft in outcome.drafts.items()}
    for draft in outcome.drafts.values():
        for dependency in draft.resource.spec.each("dependsOn"):
            other = referred(outcome, dependency, draft.resource.id.kind)
            if other in names:
                draft.add("dependsOn", [names[other]])
            else:
                draft.doubt(dependency, "", "what it depends on did not become an app")
