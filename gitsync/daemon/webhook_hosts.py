"""How each Git host signs a webhook, and where its payload names the repository and the refs."""

import base64
import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from gitsync.model.objects import Json, dig

Headers = Mapping[str, str]
# Checks a body against what its headers claim. None where the headers already fail.
Proof = Callable[[bytes], bool] | None
# The URLs and the refs in a payload, unchecked. None for an event that moves no ref.
Moved = tuple[list[Any], list[Any]] | None

MAX_CLOCK_DIFFERENCE = 300


@dataclass(frozen=True)
class Host:
    event_header: str
    proof: Callable[[Headers, str], Proof]
    moved: Callable[[str, Json], Moved]
    signs_decoded_form: bool = False


def identify(headers: Headers) -> Host | None:
    return next((host for host in _HOSTS if host.event_header in headers), None)


def is_form(headers: Headers) -> bool:
    return headers.get("Content-Type", "").lower().startswith("application/x-www-form-urlencoded")


def json_text(headers: Headers, body: bytes) -> bytes:
    # curl labels JSON as a form unless told otherwise.
    if not is_form(headers) or body.startswith(b"{"):
        return body
    try:
        return parse_qs(body.decode(), max_num_fields=10)["payload"][0].encode()
    except (ValueError, KeyError):
        return b""


def is_unsigned_ping(headers: Headers) -> bool:
    """Bitbucket Data Center's connection test may carry no signature."""
    signed = "X-Hub-Signature" in headers or "Authorization" in headers
    return headers.get("X-Event-Key") == "diagnostics:ping" and not signed


def _same(given: str, expected: str) -> bool:
    # Digests, so that the time taken does not tell the secret's length either.
    return hmac.compare_digest(*(hashlib.sha256(_bytes(text)).digest() for text in (given, expected)))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _signature(header: str, prefix: str = "") -> Callable[[Headers, str], Proof]:
    def proof(headers: Headers, secret: str) -> Proof:
        if not (given := headers.get(header, "").lower()):
            return None
        return lambda body: _same(given, prefix + hmac.digest(_bytes(secret), body, "sha256").hex())

    return proof


def _password(given: str, secret: str) -> Proof:
    return (lambda _: True) if _same(given, secret) else None


def _basic(headers: Headers, secret: str) -> Proof:
    """Any user name, with the secret as its password."""
    scheme, _, encoded = headers.get("Authorization", "").partition(" ")
    try:
        password = base64.b64decode(encoded).decode().partition(":")[2]
    except ValueError:
        return None
    return _password(password, secret) if scheme.lower() == "basic" else None


def _gitlab_proof(headers: Headers, secret: str) -> Proof:
    if not (secret.startswith("whsec_") and "webhook-signature" in headers):
        return _password(headers.get("X-Gitlab-Token", ""), secret)
    timestamp = headers.get("webhook-timestamp", "")
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        if not key or abs(int(time.time()) - int(timestamp)) > MAX_CLOCK_DIFFERENCE:
            return None
    except ValueError:
        return None

    def proof(body: bytes) -> bool:
        signed = _bytes(f"{headers.get('webhook-id', '')}.{timestamp}.") + body
        expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        return any(_same(given, expected) for given in headers["webhook-signature"].split())

    return proof


def _bitbucket_proof(headers: Headers, secret: str) -> Proof:
    return _signature("X-Hub-Signature", "sha256=")(headers, secret) or _basic(headers, secret)


def _items(payload: Json, *keys: str) -> list[Any]:
    value = dig(payload, *keys)
    return value if isinstance(value, list) else []


def _github_moved(event: str, payload: Json) -> Moved:
    if event not in ("push", "create", "delete"):
        return None
    repos = [dig(payload, "repository", key) for key in ("clone_url", "ssh_url", "html_url")]
    return repos, [payload.get("ref")]


def _gitlab_moved(event: str, payload: Json) -> Moved:
    name = payload.get("event_name") if event == "System Hook" else event
    repos = [dig(payload, "project", key) for key in ("git_http_url", "git_ssh_url", "web_url")]
    if name == "repository_update":
        return repos, [dig(change, "ref") for change in _items(payload, "changes")]
    if name in ("Push Hook", "Tag Push Hook", "push", "tag_push"):
        return repos, [payload.get("ref")]
    return None


def _bitbucket_moved(event: str, payload: Json) -> Moved:
    if event == "repo:push":
        changes = _items(payload, "push", "changes")
        refs = [dig(change, "new", "name") or dig(change, "old", "name") for change in changes]
        return [dig(payload, "repository", "links", "html", "href")], refs
    if event == "repo:refs_changed":
        repos = [dig(link, "href") for link in _items(payload, "repository", "links", "clone")]
        return repos, [dig(change, "ref", "id") for change in _items(payload, "changes")]
    return None


def _azure_moved(_: str, payload: Json) -> Moved:
    if payload.get("eventType") != "git.push":
        return None
    repos = [dig(payload, "resource", "repository", key) for key in ("remoteUrl", "sshUrl")]
    return repos, [dig(update, "name") for update in _items(payload, "resource", "refUpdates")]


# Forgejo also sends Gitea's headers, and both send GitHub's.
_HOSTS = (
    Host("X-Forgejo-Event", _signature("X-Forgejo-Signature"), _github_moved, signs_decoded_form=True),
    Host("X-Gitea-Event", _signature("X-Gitea-Signature"), _github_moved, signs_decoded_form=True),
    Host("X-GitHub-Event", _signature("X-Hub-Signature-256", "sha256="), _github_moved),
    Host("X-Gitlab-Event", _gitlab_proof, _gitlab_moved),
    Host("X-Event-Key", _bitbucket_proof, _bitbucket_moved),
    Host("X-Vss-Activityid", _basic, _azure_moved),
    Host("Authorization", _basic, _azure_moved),
)
