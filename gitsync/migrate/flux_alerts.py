"""Flux's Provider, Alert and Receiver."""

import re

from gitsync.config.names import SECRETS_DIR
from gitsync.migrate.outcome import Outcome, accepted, secret_file
from gitsync.migrate.resource import Part, Resource
from gitsync.model.objects import Json, labels
from gitsync.source.urls import display

_FAILURES = ["failed", "held", "recovered"]
_STATUS_APIS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_SENDERS = ("github", "gitlab", "bitbucket")


def import_alert(outcome: Outcome, alert: Resource) -> None:
    spec = alert.spec
    provider = outcome.find("Provider", alert.id.namespace, spec.take("providerRef.name", ""))
    apps = list(
        dict.fromkeys(name for source in spec.each("eventSources") for name in _apps(outcome, source))
    )
    if not provider:
        alert.skip("its Provider is not in the input")
    elif spec.take("suspend", False) or provider.spec.take("suspend", False):
        alert.skip("it or its Provider is suspended")
    elif not apps:
        alert.skip("none of its event sources became an app")
    elif receiver := _receiver(provider):
        only_errors = spec.take("eventSeverity", "info") == "error"
        if receiver["type"] not in _STATUS_APIS:
            receiver["events"] = _FAILURES if only_errors else ["drift", *_FAILURES, "healthy"]
        if len(apps) < len(outcome.drafts):
            receiver["apps"] = apps
        if accepted(alert, {"notifications": [receiver]}):
            outcome.settings.setdefault("notifications", []).append(receiver)
    else:
        alert.skip("its Provider's type is none of slack, generic, generic-hmac, github, gitlab and gitea")


def _apps(outcome: Outcome, source: Part) -> list[str]:
    """A source's events, such as a failed fetch, belong here to the apps that use it."""
    kind, name = source.take("kind", ""), source.take("name", "")
    namespace, wanted = (
        source.take("namespace", source.resource.id.namespace),
        source.take_mapping("matchLabels"),
    )
    apps = [
        draft.name
        for draft in outcome.drafts.values()
        for each in (draft.resource, *draft.sources)
        if (each.id.kind, each.id.namespace) == (kind, namespace)
        and name in ("*", each.id.name)
        and wanted.items() <= labels(each.body).items()
    ]
    if not apps:
        source.explain("", "it matches no app")
    return apps


def _receiver(provider: Resource) -> Json | None:
    spec, kind = provider.spec, provider.spec.take("type", "")
    if kind in _STATUS_APIS:
        return _commit_status(spec, kind)
    if kind == "slack" and spec.take_if("address", "https://slack.com/api/chat.postMessage"):
        token = {"file": secret_file(spec, "secretRef", "token")}
        return {"type": kind, "token": token, "channel": spec.take("channel", "")}
    if kind == "slack":
        return {"type": kind, "url": _address(provider)}
    if kind not in ("generic", "generic-hmac"):
        return None
    spec.explain("type", "gitsync's webhook has a body and a signature of its own; adapt the receiver")
    signed = {"secret": {"file": secret_file(spec, "secretRef", "token")}} if kind == "generic-hmac" else {}
    return {"type": "webhook", "url": _address(provider)} | signed


def _commit_status(spec: Part, kind: str) -> Json:
    receiver: Json = {"type": kind, "token": {"file": secret_file(spec, "secretRef", "token")}}
    origin = re.match(r"https?://[^/]+", display(spec.take("address", "")))
    if not origin:
        spec.explain("address", "it is no https:// address; set apiUrl for a Git host of your own")
    elif origin[0] not in ("https://github.com", "https://gitlab.com"):
        receiver["apiUrl"] = origin[0] + _STATUS_APIS[kind]
    return receiver


def _address(provider: Resource) -> Json:
    if not provider.spec.peek("address"):
        return {"file": secret_file(provider.spec, "secretRef", "address")}
    file = f"{provider.id.namespace}.{provider.id.name}.address"
    provider.spec.explain("address", f"it is a secret; put it under {file} in Secret gitsync-secrets")
    return {"file": f"{SECRETS_DIR}/{file}"}


def import_receiver(outcome: Outcome, receiver: Resource) -> None:
    spec = receiver.spec
    if spec.take("suspend", False):
        receiver.skip("it is suspended")
    elif spec.peek("type") not in _SENDERS:
        receiver.skip("gitsync's webhook takes only pushes from Git hosts")
    elif "webhook" in outcome.settings:
        receiver.skip("gitsync has one webhook with one secret; give this sender that secret")
    else:
        outcome.settings["webhook"] = {"secret": {"file": secret_file(spec, "secretRef", "token")}}
        spec.explain("type", "point the Git host's webhook at /webhook on gitsync's Service")
        # A push wakes every app of its repository.
        spec.take("events", [])
        spec.take("resources", [])
