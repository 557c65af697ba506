"""What sops needs to use the chosen keys, and no more: credentials, a keyring and a slot of their hosts."""

import base64
import os
import re
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from gitsync.config.base import SecretRef
from gitsync.config.decryption import Decryption
from gitsync.model.errors import UsageError
from gitsync.model.redact import protect
from gitsync.render.job import Job
from gitsync.render.sops_keys import Choice, KeyType
from gitsync.render.workspace import DOWNLOADS, Layout, network_settings, workspace

# Short enough for sops to go on to a file's next key.
VAULT_SECONDS = 15

_NOWHERE = "/nonexistent"
# How the names of the variables start that give gitsync its identity in a cloud.
_INHERITED = {
    KeyType.AWS: ("AWS_",),
    KeyType.GCP: ("GOOGLE_", "GCE_METADATA_", "SOPS_GCP_KMS_"),
    KeyType.AZURE: ("AZURE_", "IDENTITY_", "MSI_"),
}
_SECRET_VARIABLE = re.compile(
    r"\w*(?:SECRET|SECRET_ACCESS_KEY|TOKEN|PASSWORD)|GOOGLE_CREDENTIALS|IDENTITY_HEADER"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN PGP PRIVATE KEY BLOCK-----(.*?)-----END", re.DOTALL)


@asynccontextmanager
async def access(job: Job, choice: Choice, decryption: Decryption) -> AsyncIterator[dict[str, str]]:
    """The environment for sops. Raises UsageError for a secret that cannot be read."""
    async with AsyncExitStack() as stack:
        if choice.hosts:
            await stack.enter_async_context(DOWNLOADS.slot(frozenset(choice.hosts)))
        # Only now, as a token may have been renewed during the wait.
        env = environment(choice.types, decryption)
        if KeyType.PGP in choice.types and decryption.pgp_key:
            if not choice.hosts:
                await stack.enter_async_context(job.turns)
            keyring = Layout({"secring.gpg": _keyring(decryption.pgp_key)})
            space = await stack.enter_async_context(workspace(keyring, in_memory=True))
            env["GNUPGHOME"] = str(space.root)
        yield env


def environment(types: Collection[KeyType], decryption: Decryption) -> dict[str, str]:
    # With no home, sops finds none of the keys and tokens of the user who runs gitsync.
    env = {"SOPS_DISABLE_VERSION_CHECK": "1", "HOME": _NOWHERE}
    if set(types) - {KeyType.AGE, KeyType.PGP}:
        env |= network_settings()
    prefixes = tuple(prefix for each in types for prefix in _INHERITED.get(each, ()))
    for name, value in os.environ.items():
        if name.startswith(prefixes):
            env[name] = value
            if _SECRET_VARIABLE.fullmatch(name):
                protect(value)
    if KeyType.AGE in types and decryption.age_key:
        env["SOPS_AGE_KEY"] = decryption.age_key.read()
    if KeyType.PGP in types:
        # sops reads the keyring itself. GnuPG would leave an agent running, which holds the key.
        env |= {"SOPS_GPG_EXEC": f"{_NOWHERE}/gpg", "GPG_AGENT_INFO": f"{_NOWHERE}/agent:0:1"}
    if KeyType.VAULT in types and (vault := decryption.vault):
        env |= {"VAULT_TOKEN": vault.token.read(), "VAULT_CLIENT_TIMEOUT": str(VAULT_SECONDS)}
        # The render is retried as a whole, with no slot held meanwhile.
        more = {"VAULT_MAX_RETRIES": "0", "VAULT_NAMESPACE": vault.namespace, "VAULT_CACERT": vault.ca_file}
        env |= {name: value for name, value in more.items() if value}
    if KeyType.GCP in types and decryption.gcp_kms and (credentials := decryption.gcp_kms.credentials):
        env["GOOGLE_CREDENTIALS"] = credentials.read()
    return env


def _keyring(key: SecretRef) -> bytes:
    """A keyring is the keys' packets, one after another. An export is those in base64, under headers."""
    packets = b""
    with suppress(ValueError):
        for block in _PRIVATE_KEY.findall(key.read()):
            lines = (line.strip() for line in block.splitlines() if ":" not in line)
            packets += base64.b64decode("".join(line for line in lines if not line.startswith("=")))
        if packets:
            return packets
    raise UsageError("pgpKey is not what `gpg --export-secret-keys --armor` writes")
