"""Has the real cosign check a keyless signature. Nothing of Sigstore is judged here."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from gitsync.config.source import Identity
from gitsync.model.errors import SourceError, ToolError
from gitsync.model.objects import dig
from gitsync.model.redact import redact
from gitsync.source.cosign import BUNDLE_TYPE, TAG_TYPE
from gitsync.source.registry import MAX_DOCUMENT_BYTES, Registry
from gitsync.source.remote import existing_file
from gitsync.tools.limits import HostLimits
from gitsync.tools.locations import find_program
from gitsync.tools.run import Completed, run_program

TIMEOUT = 120
MAX_COMPLAINT = 400
RUNS = HostLimits(per_host=2, shared=2)

_NO_SIGNATURE = 10  # cosign's exit code
_PASSED_ON = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")


async def verify(registry: Registry, digest: str, identities: Sequence[Identity], root: bytes | None) -> None:
    """`root` is a trusted root in JSON. Without one, cosign fetches that of the public Sigstore."""
    try:
        async with RUNS.slot(registry.host):
            with tempfile.TemporaryDirectory(prefix="gitsync-cosign-") as home:
                complaints = await _complaints(registry, digest, identities, root, Path(home))
    except ToolError as error:
        raise SourceError(f"its keyless signature cannot be checked. {error}") from None
    except OSError as error:
        raise SourceError(f"{error.strerror}. Check the temporary folder (TMPDIR).") from None
    if complaints is None:
        return
    if not complaints:
        raise SourceError("it is not signed. Run `cosign sign` as an identity listed in signedBy.keyless.")
    raise SourceError(
        f"cosign accepts no signature of it from an identity in signedBy.keyless: {complaints[0]}. "
        "Check the issuer, the subject and the trusted root, and that cosign can reach what it names."
    )


async def _complaints(
    registry: Registry, digest: str, identities: Sequence[Identity], root: bytes | None, home: Path
) -> list[str] | None:
    """None once a signature is accepted. Empty if there is no signature."""
    argv = [str(find_program("cosign")), "verify", "--output=json"]
    if registry.endpoint.plain_http:
        argv.append("--allow-http-registry")
    if root is not None:
        (home / "root.json").write_bytes(root)
        argv += ["--trusted-root=root.json", "--rekor-url="]  # A private signature stays off the public log.
    env, complaints = _environment(registry, home), list[str]()
    # Where there is any bundle, be it an attestation, cosign does not look at the older format unless told.
    for bundles in ("true", "false"):
        for identity in identities:
            wanted = [
                f"--new-bundle-format={bundles}",
                f"--certificate-oidc-issuer-regexp={identity.issuer}",
                f"--certificate-identity-regexp={identity.subject}",
                f"{registry.host}/{registry.name}@{digest}",
            ]
            done = await run_program(
                argv + wanted,
                cwd=home,
                env=env,
                timeout=TIMEOUT,
                max_output=MAX_DOCUMENT_BYTES,
                has_slot=True,
            )
            if not done.returncode and _has_signature(done, digest):
                return None
            if done.returncode == _NO_SIGNATURE:
                return complaints
            if done.returncode:
                complaints.append(_complaint(done))
    return complaints


def _environment(registry: Registry, home: Path) -> dict[str, str]:
    """cosign gets the one login that gitsync itself uses, in a folder that only this user can read."""
    env = {name: value for name, value in os.environ.items() if name.upper() in _PASSED_ON}
    auths = {}
    if login := registry.endpoint.login():
        auths[registry.host] = (
            {"identitytoken": login.password}
            if login.is_refresh_token
            else {"auth": login.basic.removeprefix("Basic ")}
        )
    (home / "config.json").write_bytes(orjson.dumps({"auths": auths}))
    if ca_file := registry.endpoint.ca_file:  # --registry-cacert would replace the system's authorities.
        (authorities := home / "authorities").mkdir()
        (authorities / "ca.pem").write_bytes(existing_file(ca_file, "caFile").read_bytes())
        env["SSL_CERT_DIR"] = f"{authorities}:{env.get('SSL_CERT_DIR', '/etc/ssl/certs')}"
    return env | {"HOME": str(home), "DOCKER_CONFIG": str(home)}


def _has_signature(done: Completed, digest: str) -> bool:
    """cosign also succeeds for an attestation in a bundle, which is no signature."""
    with suppress(ValueError, TypeError):
        return any(
            dig(each, "critical", "type") in (BUNDLE_TYPE, TAG_TYPE)
            and dig(each, "critical", "image", "docker-manifest-digest") == digest
            for each in orjson.loads(done.stdout)
        )
    return False


def _complaint(done: Completed) -> str:
    said = re.search(r"^Error: (.*?)(?=^error during command|\Z)", done.stderr, re.MULTILINE | re.DOTALL)
    words = " ".join(redact(said[1] if said else done.stderr).split())
    return "".join(filter(str.isprintable, words))[:MAX_COMPLAINT] or f"exit code {done.returncode}"
