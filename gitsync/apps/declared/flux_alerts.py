"""Flux's Provider, Alert and Receiver."""

import re
from collections.abc import Callable, Iterable, Mapping

from gitsync.apps.declared.draft import Draft, Name, Scope, Secret, has
from gitsync.apps.declared.flux_sources import referred
from gitsync.apps.declared.resource import Part, Resource
from gitsync.model.objects import Json, labels
from gitsync.source.urls import display

_FAILURES = ["failed", "held", "recovered"]
_STATUS_APIS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_TYPES = {
    "slack": "slack",
    "msteams": "teams",
    "discord": "discord",
    "alertmanager": "alertmanager",
    "generic": "webhook",
    "generic-hmac": "webhook",
} | {each: each for each in _STATUS_APIS}
_DIFFERENCES = {
    "webhook": "gitsync's webhook has a body and a signature of its own; adapt the receiver",
    "alertmanager": "gitsync's alerts have names and labels of their own; adapt the routes",
}
_SENDERS = ("github", "gitlab", "bitbucket")

# Gives the setting for an address that is written in a Provider, and is a secret.
Conceal = Callable[[Part], Json]


def from_alert(scope: Scope, alert: Resource, conceal: Conceal) -> Draft:
    """Its fields are a notification's, without the apps. With none, it is switched off."""
    spec, draft = alert.spec, Draft(alert)
    name = Name("Provider", alert.id.namespace, spec.take("providerRef.name", ""))
    provider = referred(scope, draft, spec.at("providerRef"), name)
    if provider and not (spec.take("suspend", False) or provider.spec.take("suspend", False)):
        _take_provider(scope, draft, provider.spec, conceal)
        if draft.fields.get("type") not in _STATUS_APIS:
            only_errors = spec.take("eventSeverity", "info") == "error"
            draft.set(events=_FAILURES if only_errors else ["drift", *_FAILURES, "healthy"])
    return draft


def apps_of_alert(alert: Resource, resources: Mapping[str, Iterable[Resource]]) -> list[str]:
    """`resources` are each app's own and its sources: here a failed fetch is an event of the app."""
    wanted = [
        (
            each.take("kind", ""),
            each.take("namespace", alert.id.namespace),
            each.take("name", ""),
            each.take_mapping("matchLabels"),
        )
        for each in alert.spec.each("eventSources")
    ]
    return [
        app
        for app, own in resources.items()
        if any(
            (each.id.kind, each.id.namespace) == (kind, namespace)
            and name in ("*", each.id.name)
            and chosen.items() <= labels(each.body).items()
            for each in own
            for kind, namespace, name, chosen in wanted
        )
    ]


def _take_provider(scope: Scope, draft: Draft, spec: Part, conceal: Conceal) -> None:
    kind = spec.take("type", "")
    if kind not in _TYPES:
        draft.doubt(spec, "type", f"it is none of {', '.join(_TYPES)}")
        return
    draft.set(type=_TYPES[kind])
    secret = scope.secret(draft, spec.at("secretRef"), "url") if spec.at("secretRef") else None
    token = secret.ref("token") if secret and _has_token(kind, spec, secret) else None
    if kind in _STATUS_APIS:
        origin = re.match(r"https?://[^/]+", display(spec.take("address", "")))
        if not origin:
            spec.explain("address", "it is no https:// address; set apiUrl for a Git host of your own")
        elif origin[0] not in ("https://github.com", "https://gitlab.com"):
            draft.set(apiUrl=origin[0] + _STATUS_APIS[kind])
        draft.set(token=token)
    elif kind == "slack" and _is_bot(spec):
        draft.set(token=token, channel=spec.take("channel", ""))
    else:
        is_in_secret = secret and has(secret, "address", assumed=not spec.peek("address"))
        draft.set(url=secret.ref("address") if secret and is_in_secret else conceal(spec))
        draft.set(**{"token" if kind == "alertmanager" else "secret": token})
        if kind == "alertmanager" and secret and not token and has(secret, "username"):
            draft.doubt(spec, "secretRef", "gitsync takes a user and a password only as part of the address")
        if difference := _DIFFERENCES.get(_TYPES[kind]):
            spec.explain("type", difference)


def _has_token(kind: str, spec: Part, secret: Secret) -> bool:
    if kind == "alertmanager":
        # A Secret that does not hold the address is there for something else.
        return has(secret, "token", assumed=bool(spec.peek("address")))
    return _is_bot(spec) if kind == "slack" else kind in ("generic-hmac", *_STATUS_APIS)


def _is_bot(spec: Part) -> bool:
    return spec.take_if("address", "https://slack.com/api/chat.postMessage")


def from_receiver(scope: Scope, receiver: Resource) -> Draft:
    """Its fields are the webhook's. With none, it is switched off."""
    spec, draft = receiver.spec, Draft(receiver)
    if spec.take("suspend", False):
        return draft
    if spec.take("type", "") not in _SENDERS:
        draft.doubt(spec, "type", "gitsync's webhook takes only pushes from Git hosts")
    elif secret := scope.secret(draft, spec.at("secretRef"), "secret"):
        draft.set(secret=secret.ref("token"))
    # A push wakes every app of its repository.
    spec.take("events", [])
    spec.take("resources", [])
    return draft
