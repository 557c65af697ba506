"""Another tool's resources in, a configuration and its notes out."""

from gitsync.migrate.argocd import import_argocd
from gitsync.migrate.flux import import_flux
from gitsync.migrate.inputs import belongs_to
from gitsync.migrate.outcome import Outcome
from gitsync.migrate.resource import Resource
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json

_TOOLS = {
    "flux": (import_flux, "flux-system", "Flux Kustomization or HelmRelease"),
    "argocd": (import_argocd, "argocd", "Argo CD Application or ApplicationSet"),
}


def convert(tool: str, bodies: list[Json], namespace: str | None = None) -> Outcome:
    """`namespace` is for resources that name none. Raises UsageError if no app results."""
    importer, home, wanted = _TOOLS[tool]
    resources = {each.id: each for each in (Resource(body, namespace or home) for body in bodies)}
    outcome = Outcome([each for each in resources.values() if belongs_to(tool, *each.id.type)])
    importer(outcome)
    for resource in outcome.resources:
        if not resource.read:
            resource.skip("no imported app uses it, or gitsync has nothing like it")
    if not outcome.drafts:
        step = f"Give files that hold a {wanted} with its source, or none to read the cluster"
        raise UsageError("\n".join([*outcome.notes(), f"found nothing to import. {step}"]))
    return outcome
