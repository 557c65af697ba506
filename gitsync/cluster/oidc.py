"""A kubeconfig's `oidc` auth provider: renews the ID token, and saves what the issuer hands out."""

import asyncio
import base64
import fcntl
import json
import logging
import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp
from yarl import URL

from gitsync.cluster.kubeconfig import Context, Oidc, content, read_document
from gitsync.cluster.transport import SOCKS_ERRORS, choose_proxy, open_session, tls_context
from gitsync.model.errors import ClusterUnreachable
from gitsync.model.fields import Item, get_field, with_field
from gitsync.model.objects import Json
from gitsync.model.redact import protect
from gitsync.model.yamltext import dump_yaml

log = logging.getLogger(__name__)

EARLY_SECONDS = 10
ISSUER_SECONDS = 30

# For a kubeconfig that cannot be written, such as a mounted Secret: what it holds, and what came of that.
_unsaved: dict[Oidc, Oidc] = {}


def id_token(context: Context) -> tuple[str, float]:
    """Blocks. The token, and when to ask again."""
    file, name = context.user_file, context.user_name
    with file.open("rb") as lock:
        # A refresh token may be good for one use, so take turns, and see what the last turn saved.
        fcntl.flock(lock, fcntl.LOCK_EX)
        stored = Oidc.model_validate(get_field(read_document(file), _place(name)))
        settings = _unsaved.get(stored, stored)
        for secret in (settings.client_secret, settings.refresh_token):
            protect(secret)
        if _expiry(settings.id_token) <= time.time():
            settings = _renewed(settings, name)
            try:
                _save(file, name, settings)
            except OSError as error:
                _unsaved[stored] = settings
                if settings.refresh_token != stored.refresh_token:
                    log.warning("cannot save the new refresh token in %s: %s", file, error.strerror)
    return settings.id_token, _expiry(settings.id_token)


def _place(user: str) -> tuple[str | Item, ...]:
    return "users", Item((("name", user),)), "user", "auth-provider", "config"


def _expiry(token: str) -> float:
    # The API server is the one to verify it.
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]) - EARLY_SECONDS
    except (LookupError, TypeError, ValueError):
        return 0


def _renewed(settings: Oidc, user: str) -> Oidc:
    try:
        if not settings.refresh_token:
            raise ValueError("it has no refresh-token")
        answer = asyncio.run(_ask_issuer(settings))
    except (aiohttp.ClientError, OSError, ValueError, *SOCKS_ERRORS) as error:
        raise ClusterUnreachable(
            f"cannot renew the ID token of user {user!r} at {settings.idp_issuer_url}: "
            f"{str(error) or 'no answer in time'}. Check the issuer, or log in again"
        ) from None
    refresh_token = str(answer.get("refresh_token") or settings.refresh_token)
    protect(refresh_token)
    return settings.model_copy(update={"id_token": str(answer["id_token"]), "refresh_token": refresh_token})


async def _ask_issuer(settings: Oidc) -> Json:
    tls = tls_context(content(settings.idp_certificate_authority, settings.idp_certificate_authority_data))

    async def ask(method: str, url: str, **options: Any) -> Json:
        async with (
            asyncio.timeout(ISSUER_SECONDS),
            open_session(choose_proxy(URL(url), None, os.environ)) as session,
            session.request(method, url, ssl=tls, **options) as response,
        ):
            try:
                return dict(json.loads(await response.read()))
            except (TypeError, ValueError):
                return {"error": f"HTTP {response.status}"}

    found = await ask("GET", f"{settings.idp_issuer_url.rstrip('/')}/.well-known/openid-configuration")
    if not isinstance(endpoint := found.get("token_endpoint"), str):
        raise ValueError(f"it names no token_endpoint ({found.get('error', 'in its configuration')})")
    form = {"grant_type": "refresh_token", "refresh_token": settings.refresh_token}
    # Issuers take the client's name in a header or in the form. kubectl tries them in this order.
    pair = f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret)}"
    header = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    answer = await ask("POST", endpoint, data=form, headers=header)
    if "error" in answer:
        client = {"client_id": settings.client_id, "client_secret": settings.client_secret}
        answer = await ask("POST", endpoint, data=form | {key: text for key, text in client.items() if text})
    if not answer.get("id_token"):
        raise ValueError(f"it gave no id_token ({answer.get('error', 'the login lacks the scope openid')})")
    return answer


def _save(file: Path, user: str, settings: Oidc) -> None:
    config = read_document(file)
    for key, token in (("id-token", settings.id_token), ("refresh-token", settings.refresh_token)):
        config = with_field(config, (*_place(user), key), token)
    text = dump_yaml(config).encode()
    # In place, as kubectl does it, which keeps the file's owner, mode, links and mounts.
    with file.open("r+b") as stream:
        stream.write(text.ljust(file.stat().st_size, b"\n"))  # A reader meets no tail of the old text.
        stream.truncate(len(text))
