"""From Argo CD's resources to a configuration."""

from gitsync.migrate.argocd_apps import import_application
from gitsync.migrate.argocd_sets import applications_of
from gitsync.migrate.outcome import Outcome
from gitsync.migrate.resource import Resource
from gitsync.model.objects import dig


def import_argocd(outcome: Outcome) -> None:
    translated = set()
    for application_set in outcome.of_kind("ApplicationSet"):
        if applications := applications_of(application_set):
            outcome.resources += applications
            translated.add(application_set.id.name)
        else:
            application_set.skip(
                "only list and git directories generators with plain placeholders are translated. "
                "Import from the cluster to get an app for each Application that it has made"
            )
    for application in outcome.of_kind("Application"):
        if makers := translated & _owning_sets(application):
            application.skip(f"the apps from ApplicationSet {min(makers)} stand for it")
        else:
            import_application(outcome, application)


def _owning_sets(application: Resource) -> set[str]:
    owners = dig(application.body, "metadata", "ownerReferences") or ()
    return {dig(owner, "name") for owner in owners if dig(owner, "kind") == "ApplicationSet"}
