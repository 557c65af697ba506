"""Another tool's resources in, a configuration and its notes out."""

from gitsync.apps.declared.draft import Doubt, Draft, Name
from gitsync.apps.declared.flux_alerts import apps_of_alert, from_alert, from_receiver
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.declared.translate import TRANSLATIONS
from gitsync.migrate.argocd_sets import expand_sets
from gitsync.migrate.inputs import belongs_to
from gitsync.migrate.outcome import Outcome, accepted
from gitsync.migrate.parking import park_if_unsafe
from gitsync.migrate.scope import Inputs, address_to_copy
from gitsync.migrate.withholding import withhold_secrets
from gitsync.model.errors import UsageError
from gitsync.model.objects import Json

_TOOLS = {
    "flux": ("flux-system", "Flux Kustomization or HelmRelease"),
    "argocd": ("argocd", "Argo CD Application or ApplicationSet"),
}


def convert(tool: str, bodies: list[Json], namespace: str | None = None) -> Outcome:
    """`namespace` is for resources that name none. Raises UsageError if no app results."""
    home, wanted = _TOOLS[tool]
    resources = {each.id: each for each in (Resource(body, namespace or home) for body in bodies)}
    outcome = Outcome([each for each in resources.values() if belongs_to(tool, *each.id.type)])
    inputs, doubts_of_sets = Inputs(outcome.resources), expand_sets(outcome)
    for kind, translate in TRANSLATIONS.items():
        for resource in (each for each in outcome.of_kind(kind) if ("spec",) not in each.read):
            for draft in translate(inputs, resource):
                draft.doubts += doubts_of_sets.get(resource, ())
                _add(outcome, draft)
    _name_dependencies(outcome)
    for alert in outcome.of_kind("Alert"):
        _add_notification(outcome, from_alert(inputs, alert, address_to_copy))
    for receiver in outcome.of_kind("Receiver"):
        _add_webhook(outcome, from_receiver(inputs, receiver))
    for resource in outcome.resources:
        if not resource.read:
            resource.skip("no imported app uses it, or gitsync has nothing like it")
    if not outcome.drafts:
        step = f"Give files that hold a {wanted} with its source, or none to read the cluster"
        raise UsageError("\n".join([*outcome.notes(), f"found nothing to import. {step}"]))
    return outcome


def _add(outcome: Outcome, draft: Draft) -> None:
    if "repo" not in draft.fields and "chart" not in draft.fields.get("helm", {}):
        draft.resource.skip(
            "its source is no GitRepository or OCIRepository in the input, nor a chart's repository"
        )
        return
    if "repo" not in draft.fields:
        draft.set(repo=".")
        draft.resource.notes.append(
            "the chart needs no Git repository, so `repo` is the configuration's folder"
        )
    withhold_secrets(draft)
    park_if_unsafe(draft, outcome.of_kind("Kustomization"))
    outcome.add(draft)


def _name_dependencies(outcome: Outcome) -> None:
    names = {Name.of(draft.resource): name for name, draft in outcome.drafts.items()}
    for draft in outcome.drafts.values():
        for part, other in draft.needs:
            if other in names:
                draft.add("dependsOn", [names[other]])
            else:
                draft.doubt(part, "", "what it depends on did not become an app")


def _why_not(draft: Draft) -> str:
    doubt: Doubt | None = next(iter(draft.doubts), None)
    return f"{doubt.resource.id.kind}: {doubt.text}" if doubt else "" if draft.fields else "it is suspended"


def _add_notification(outcome: Outcome, draft: Draft) -> None:
    resources = {name: [each.resource, *each.sources] for name, each in outcome.drafts.items()}
    apps = apps_of_alert(draft.resource, resources)
    if cause := _why_not(draft) or ("" if apps else "none of its event sources became an app"):
        draft.resource.skip(cause)
        return
    draft.set(apps=apps if len(apps) < len(outcome.drafts) else None)
    if accepted(draft.resource, {"notifications": [draft.fields]}):
        outcome.settings.setdefault("notifications", []).append(draft.fields)


def _add_webhook(outcome: Outcome, draft: Draft) -> None:
    spec: Part = draft.resource.spec
    if cause := _why_not(draft):
        draft.resource.skip(cause)
    elif outcome.settings.setdefault("webhook", draft.fields) is not draft.fields:
        draft.resource.skip("gitsync has one webhook with one secret; give this sender that secret")
    else:
        spec.explain("type", "point the Git host's webhook at /webhook on gitsync's Service")
