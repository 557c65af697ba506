"""Which of a SOPS file's keys an app may use. Pure.

sops calls any address and assumes any role that a file names. So it never gets the file's own `sops` section,
but one that is built here from the fields that are known and allowed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from gitsync.config.decryption import Decryption
from gitsync.model.objects import Json

MAX_NAME = 256
# How the values were encrypted. None of these names a key.
_SETTINGS = (
    *("lastmodified", "mac", "mac_only_encrypted", "version", "shamir_threshold"),
    *("encrypted_suffix", "encrypted_regex", "encrypted_comment_regex"),
    *("unencrypted_suffix", "unencrypted_regex", "unencrypted_comment_regex"),
)


class KeyType(StrEnum):
    """As the `sops` section spells them."""

    AGE = "age"
    PGP = "pgp"
    VAULT = "hc_vault"
    AWS = "kms"
    GCP = "gcp_kms"
    AZURE = "azure_kv"


# The fields that say which key it is, and its name from them.
_NAMES = {
    KeyType.AGE: "{recipient}",
    KeyType.PGP: "{fp}",
    KeyType.VAULT: "{vault_address}/v1/{engine_path}/keys/{key_name}",
    KeyType.AWS: "{arn}",
    KeyType.GCP: "{resource_id}",
    KeyType.AZURE: "{vault_url}/keys/{name}",
}


class Key(NamedTuple):
    type: KeyType
    name: str
    fields: Json  # what sops gets
    host: str = ""  # of its service; empty for a key that we hold


@dataclass(frozen=True)
class Choice:
    settings: Json
    groups: tuple[tuple[Key, ...], ...]  # the allowed keys of each of the file's groups
    needed: int  # how many groups must open
    refused: tuple[str, ...]  # the names of the other keys

    @property
    def keys(self) -> list[Key]:
        return [key for group in self.groups for key in group]

    @property
    def types(self) -> set[KeyType]:
        return {key.type for key in self.keys}

    @property
    def hosts(self) -> list[str]:
        return sorted({key.host for key in self.keys if key.host})

    @property
    def open_groups(self) -> int:
        return sum(map(bool, self.groups))

    def attempts(self) -> list["Choice"]:
        """Keys that we hold come first, so that a file which they open never waits for a service."""
        local = replace(self, groups=tuple(tuple(k for k in group if not k.host) for group in self.groups))
        both = [local, self] if self.hosts else [local]
        return [each for each in both if each.open_groups >= self.needed]

    def section(self) -> Json:
        """A share of the data key knows its own number, so a group with no key can be left out."""
        groups = [_by_type(group) for group in self.groups if group]
        return self.settings | ({"key_groups": groups} if len(self.groups) > 1 else groups[0])


def choose_keys(section: Json, decryption: Decryption) -> Choice:
    # As in sops, keys at the top win over `key_groups`.
    listed = [section] if any(_entries(section)) else _mappings(section.get("key_groups"))
    groups, refused = [], []
    for group in listed:
        allowed = []
        for kind, entry in _entries(group):
            if kind not in _NAMES:
                refused.append(f"a key of type {kind}")
            elif key := _allowed(KeyType(kind), entry, decryption):
                allowed.append(key)
            else:
                refused.append(_identity(KeyType(kind), entry)[0])
        groups.append(tuple(allowed))
    settings = {name: section[name] for name in _SETTINGS if isinstance(section.get(name), str | int | float)}
    threshold = str(settings.get("shamir_threshold"))
    needed = int(threshold) if len(groups) > 1 and re.fullmatch("[1-9][0-9]?", threshold) else len(groups)
    return Choice(settings, tuple(groups), max(needed, 1), tuple(dict.fromkeys(refused)))


def _allowed(kind: KeyType, entry: Json, decryption: Decryption) -> Key | None:
    name, fields = _identity(kind, entry)
    fields |= {field: _text(entry, field) for field in ("enc", "created_at") if field in entry}
    key = Key(kind, name, fields)
    if kind is KeyType.AGE:
        return key if decryption.age_key else None
    if kind is KeyType.PGP:
        return key if decryption.pgp_key else None
    if len(name) > MAX_NAME:
        return None
    if kind is KeyType.VAULT and (vault := decryption.vault):
        path = name.removeprefix(f"{vault.address}/v1/")
        if fields["vault_address"] == vault.address and "/" not in fields["key_name"] and vault.allows(path):
            return key._replace(host=vault.address.partition("://")[2])
    if kind is KeyType.AWS and (aws := decryption.aws_kms) and aws.allows(name):
        context = entry.get("context")
        context = {each: _text(context, each) for each in context} if isinstance(context, dict) else None
        more = {"role": aws.role, "aws_profile": aws.profile, "context": context}
        fields |= {field: value for field, value in more.items() if value}
        return Key(kind, name, fields, f"AWS KMS in {name.split(':')[3]}")
    if kind is KeyType.GCP and (gcp := decryption.gcp_kms) and gcp.allows(name):
        return key._replace(host="Google Cloud KMS")
    if kind is KeyType.AZURE and (azure := decryption.azure_key_vault) and azure.allows(name):
        version = _text(entry, "version")
        if re.fullmatch("[0-9a-zA-Z]*", version):
            return Key(kind, name, fields | {"version": version}, name.split("/")[2])
    return None


def _identity(kind: KeyType, entry: Json) -> tuple[str, Json]:
    fields = {field: _text(entry, field).rstrip("/") for field in re.findall(r"{(\w+)}", _NAMES[kind])}
    return _NAMES[kind].format(**fields), fields


def _entries(group: Json) -> Iterator[tuple[str, Json]]:
    for kind, entries in group.items():
        if kind != "key_groups":
            yield from ((kind, entry) for entry in _mappings(entries))


def _mappings(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(entry: Json, field: str) -> str:
    return str(value) if isinstance(value := entry.get(field), str | int) else ""


def _by_type(group: tuple[Key, ...]) -> Json:
    found: Json = {}
    for key in group:
        found.setdefault(key.type.value, []).append(key.fields)
    return found
