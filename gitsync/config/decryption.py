"""The keys that an app may decrypt SOPS files with."""

import re
from typing import Annotated, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from gitsync.config.base import SecretRef, Section
from gitsync.config.names import DIR

# One part of a key's name. It ends up in a URL, so it can neither hold a separator nor be `..`.
_PART = r"[\w-][\w.-]*"
_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"


def _has_form(form: str, text: str) -> bool:
    return re.fullmatch(form, text, re.ASCII) is not None


class KeyService(Section):
    FORM: ClassVar[str]
    EXAMPLE: ClassVar[str]

    keys: Annotated[tuple[str, ...], Field(min_length=1)]
    """The keys that files may use. `*` stands for any text within one part of the name."""

    @field_validator("keys")
    @classmethod
    def _are_names_of_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        for key in keys:
            if re.match(r"\w+://[^/]*\*", key):
                raise ValueError("a * in the host would let a file choose whom to call; name the host")
            if not _has_form(cls.FORM, key.replace(DIR, "x").replace("*", "x")):
                raise ValueError(f"each must name a key, as in {cls.EXAMPLE}")
        return keys

    def allows(self, key: str) -> bool:
        patterns = (r"[\w.-]*".join(map(re.escape, each.split("*"))) for each in self.keys)
        return _has_form(self.FORM, key) and any(_has_form(pattern, key) for pattern in patterns)


class Vault(KeyService):
    FORM = rf"(?:{_PART}/)+keys/{_PART}"
    EXAMPLE = "transit/keys/shop"

    address: str
    """Vault's address as the files spell it, such as https://vault.example.com:8200."""
    token: SecretRef
    """A token that may decrypt with those keys."""
    namespace: str | None = None
    """The Vault namespace."""
    ca_file: str | None = None
    """The path of a private certificate authority's PEM file."""

    @field_validator("address")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        if not _has_form(rf"https?://{_HOST}/?", address.replace(DIR, "x")):
            raise ValueError("give https://HOST or https://HOST:PORT, with no path and no credentials")
        return address.removesuffix("/")


class AwsKms(KeyService):
    FORM = rf"arn:aws[a-z-]*:kms:[a-z0-9-]+:[\w-]+:(?:key|alias)(?:/{_PART})+"
    EXAMPLE = "arn:aws:kms:REGION:ACCOUNT:key/ID"

    role: str | None = None
    """The ARN of a role to assume. The role that a file names is never used."""
    profile: str | None = None
    """A profile in AWS_CONFIG_FILE or AWS_SHARED_CREDENTIALS_FILE. That of a file is never used."""


class GcpKms(KeyService):
    FORM = rf"projects/{_PART}/locations/{_PART}/keyRings/{_PART}/cryptoKeys/{_PART}"
    EXAMPLE = "projects/PROJECT/locations/global/keyRings/RING/cryptoKeys/KEY"

    credentials: SecretRef | None = None
    """A service account's JSON key, in place of gitsync's own identity."""


class AzureKeyVault(KeyService):
    FORM = rf"https://{_HOST}/keys/{_PART}"
    EXAMPLE = "https://NAME.vault.azure.net/keys/KEY, with no version"


class Decryption(Section):
    age_key: SecretRef | None = None
    """One or more age identities, as age-keygen writes them."""
    pgp_key: SecretRef | None = None
    """One or more private keys with no passphrase, as `gpg --export-secret-keys --armor` writes them."""
    vault: Vault | None = None
    """Keys in Vault's transit engine."""
    aws_kms: AwsKms | None = None
    """Keys in AWS KMS."""
    gcp_kms: GcpKms | None = None
    """Keys in Google Cloud KMS."""
    azure_key_vault: AzureKeyVault | None = None
    """Keys in Azure Key Vault."""

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not any(vars(self).values()):
            raise ValueError("give ageKey, pgpKey, vault, awsKms, gcpKms or azureKeyVault")
        return self
