"""Short-lived tokens for a GitHub App's installation."""

import base64
import ssl
import time
from pathlib import Path

import httpx
import orjson
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from gitsync.config.source import GitHubApp
from gitsync.model.errors import SourceError
from gitsync.model.redact import protect

# A token lasts an hour.
REUSE_SECONDS = 45 * 60

_tokens: dict[tuple[GitHubApp, tuple[str, ...]], tuple[str, float]] = {}


def installation_token(app: GitHubApp, ca_file: str | None, writes: tuple[str, ...] = ()) -> str:
    """It may only read, unless `writes` names what it may write."""
    token, made = _tokens.get((app, writes), ("", 0.0))
    if time.time() - made > REUSE_SECONDS:
        token = _new_token(app, ca_file, {"contents": "read"} | dict.fromkeys(writes, "write"))
        _tokens[app, writes] = token, time.time()
    protect(token)
    return token


def forget_token(app: GitHubApp) -> None:
    _tokens.pop((app, ()), None)


def _new_token(app: GitHubApp, ca_file: str | None, permissions: dict[str, str]) -> str:
    failed = f"GitHub App {app.app_id} got no token from {app.api_url}"
    try:
        response = _request(app, ca_file, permissions)
        if response.is_success:
            return str(response.json()["token"])
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        cause = str(error).partition("\n")[0] or "no answer"
        raise SourceError(f"{failed}: {cause}. Check auth.githubApp.apiUrl and the network.") from None
    except (ValueError, KeyError, TypeError):
        raise SourceError(f"{failed}: the answer holds none. Check auth.githubApp.apiUrl.") from None
    suspect = "installationId" if response.status_code == 404 else "appId and privateKey, and the clock"
    raise SourceError(f"{failed}: HTTP {response.status_code}. Check auth.githubApp's {suspect}.")


@retry(
    retry=retry_if_exception_type((httpx.TransportError, httpx.HTTPStatusError)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.2),
    reraise=True,
)
def _request(app: GitHubApp, ca_file: str | None, permissions: dict[str, str]) -> httpx.Response:
    response = httpx.post(
        f"{app.api_url.rstrip('/')}/app/installations/{app.installation_id}/access_tokens",
        headers={"Authorization": f"Bearer {_jwt(app)}", "Accept": "application/vnd.github+json"},
        json={"permissions": permissions},
        verify=ssl.create_default_context(cafile=Path(ca_file).expanduser()) if ca_file else True,
        timeout=10,
    )
    return response.raise_for_status() if response.is_server_error else response


def _jwt(app: GitHubApp) -> str:
    try:
        key = serialization.load_pem_private_key(app.private_key.read().encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise SourceError("auth.githubApp.privateKey is not an RSA key. Use the app's .pem file from GitHub.")
    now = int(time.time())
    # GitHub allows ten minutes; the minute on either side is for clocks that differ.
    claims = {"iss": str(app.app_id), "iat": now - 60, "exp": now + 540}
    signed = b".".join(_encode(orjson.dumps(part)) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    return (signed + b"." + _encode(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
