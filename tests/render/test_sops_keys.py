"""What reaches sops: the keys, the section that holds them, and the environment. Nothing is run."""

import json
import os

import pytest

from gitsync.config.decryption import Decryption
from gitsync.model.redact import redact
from gitsync.render.sops_access import environment
from gitsync.render.sops_keys import KeyType, choose_keys
from gitsync.render.sops_section import read_section, with_section

ARN = "arn:aws:kms:eu-west-1:111122223333:key/shop-1"
RING = "projects/acme/locations/global/keyRings/shop/cryptoKeys"
AGE = {"recipient": "age1a", "enc": "e"}
VAULT = {"vault_address": "https://vault.test", "engine_path": "a/transit", "key_name": "shop-1", "enc": "e"}
AWS = {"arn": ARN, "enc": "e", "created_at": "2026-01-01T00:00:00Z"}
GCP = {"resource_id": f"{RING}/a", "enc": "e"}
AZURE = {"vault_url": "https://shop.azure.test", "name": "shop-1", "version": "0a1b", "enc": "e"}
SETTINGS = {
    "ageKey": {"env": "AGE"},
    "vault": {"address": "https://vault.test/", "keys": ["a/transit/keys/shop-*"], "token": {"env": "TOKEN"}},
    "awsKms": {"keys": ["arn:aws:kms:*:111122223333:key/shop-*"]},
    "gcpKms": {"keys": [f"{RING}/*"]},
    "azureKeyVault": {"keys": ["https://shop.azure.test/keys/shop-*"]},
}


def choose(section, settings=SETTINGS):
    return choose_keys(section, Decryption.model_validate(settings))


@pytest.mark.parametrize(
    ("kind", "entry", "setting"),
    [
        ("age", AGE, "ageKey"),
        ("hc_vault", VAULT, "vault"),
        ("kms", AWS, "awsKms"),
        ("kms", AWS | {"context": {"team": "shop"}}, "awsKms"),
        ("gcp_kms", GCP, "gcpKms"),
        ("azure_kv", AZURE, "azureKeyVault"),
    ],
)
def test_a_key_needs_its_setting_and_loses_all_other_fields(kind, entry, setting):
    extra = {"role": "admin", "aws_profile": "admin", "endpoint": "https://other.test", "ARN": "other"}
    section = {kind: [entry | extra], "mac": "m", "other": "x", "HC_VAULT": VAULT}
    assert choose(section).section() == {kind: [entry], "mac": "m"}
    assert choose(section, {name: each for name, each in SETTINGS.items() if name != setting}).keys == []


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        ("hc_vault", VAULT | {"vault_address": "http://vault.test"}),
        ("hc_vault", VAULT | {"vault_address": "https://vault.test.other.test"}),
        ("hc_vault", VAULT | {"vault_address": "https://vault.test/v1/a", "engine_path": "transit"}),
        ("hc_vault", VAULT | {"vault_address": None}),
        ("hc_vault", VAULT | {"engine_path": "transit"}),
        ("hc_vault", VAULT | {"key_name": "bank"}),
        ("hc_vault", VAULT | {"key_name": "shop-1/../bank"}),
        ("hc_vault", VAULT | {"key_name": "shop-1%2fbank"}),
        ("hc_vault", VAULT | {"key_name": "shop-" + "a" * 300}),
        ("hc_vault", VAULT | {"key_name": ["shop-1"]}),
        ("HC_VAULT", VAULT),
        ("kms", AWS | {"arn": ARN.replace("1111", "9999")}),
        ("kms", AWS | {"arn": ARN.replace("eu-west-1", "other.test")}),
        ("kms", AWS | {"arn": f"{ARN}+arn:aws:iam::111122223333:role/admin"}),
        ("kms", AWS | {"arn": f"{ARN}\n"}),
        ("gcp_kms", GCP | {"resource_id": f"{RING}/.."}),
        ("gcp_kms", GCP | {"resource_id": f"{RING}/a/b"}),
        ("gcp_kms", GCP | {"resource_id": f"{RING}/a".replace("shop", "bank")}),
        ("azure_kv", AZURE | {"vault_url": "https://shop.azure.test@other.test"}),
        ("azure_kv", AZURE | {"vault_url": "https://shopxazure.test"}),
        ("azure_kv", AZURE | {"name": "bank"}),
        ("azure_kv", AZURE | {"version": "../bank"}),
        ("pgp", {"fp": "AB", "enc": "e"}),
        ("hckms", {"key_id": "a:b", "enc": "e"}),
    ],
)
def test_other_keys_are_left_out(kind, entry):
    for section in ({kind: [entry]}, {"key_groups": [{kind: [entry]}]}):
        choice = choose(section)
        assert (choice.keys, choice.attempts(), len(choice.refused)) == ([], [], 1)


def test_the_role_and_profile_are_those_of_the_settings():
    settings = {"awsKms": {"keys": [ARN], "role": "ours", "profile": "own"}}
    for entry in (AWS, AWS | {"role": "theirs", "aws_profile": "theirs"}):
        section = choose({"kms": [entry]}, settings).section()
        assert section == {"kms": [AWS | {"role": "ours", "aws_profile": "own"}]}


@pytest.mark.parametrize(
    ("groups", "threshold", "hosts"),
    [
        ([{"age": [AGE], "hc_vault": [VAULT]}], 0, [[], ["vault.test"]]),
        ([{"age": [AGE]}, {"age": [AGE]}, {"kms": [AWS]}], 2, [[], ["AWS KMS in eu-west-1"]]),
        ([{"age": [AGE]}, {"pgp": [{}]}, {"azure_kv": [AZURE]}], "2", [["shop.azure.test"]]),
        ([{"age": [AGE]}, {"pgp": [{}]}, {"gcp_kms": [GCP]}], 3, []),
        ([{"age": [AGE]}, {"pgp": [{}]}], None, []),
        ([], None, []),
    ],
)
def test_services_are_asked_only_after_the_keys_that_we_hold(groups, threshold, hosts):
    choice = choose({"key_groups": groups, "shamir_threshold": threshold})
    assert [attempt.hosts for attempt in choice.attempts()] == hosts


NEW = {"mac": "m", "age": [AGE]}
INLINE = json.dumps(NEW) + "\n"
FLAT = ("mac", "m"), ("age__list_0__map_recipient", "age1a"), ("age__list_0__map_enc", "e")


@pytest.mark.parametrize(
    ("form", "before", "after"),
    [
        ("yaml", "é: 😀\nsops:\n  a: |\n    b\n# c\n  d: [e]\nz: 1", f"é: 😀\nsops:\n  {INLINE}\nz: 1"),
        ("yaml", ' "sops": {a: b}\n b: {sops: sops}\n', f' "sops": {INLINE}\n b: {{sops: sops}}\n'),
        ("yaml", "sops: {a: b}\n---\na: sops\nsops: {c: d}", f"sops: {INLINE}\n---\na: sops\nsops: {INLINE}"),
        (
            "json",
            '{"a": 1.10, "a": 2, "s\\u006fps": {"b": 1} }',
            f'{{"a": 1.10, "a": 2, "s\\u006fps": {INLINE} }}',
        ),
        (
            "dotenv",
            "A=b\nsops_mac=x\nsops_hc_vault__map_vault_address=x\n",
            "A=b\n\n" + "".join(f"sops_{name}={value}\n" for name, value in FLAT),
        ),
        (
            "ini",
            "[sops]\nmac = x\n[a]\nb = c\n  [sops]\nkms__map_arn: x",
            "[a]\nb = c\n\n[sops]\n" + "".join(f'`{name}` = """{value}"""\n' for name, value in FLAT),
        ),
    ],
)
def test_the_whole_section_is_replaced_and_nothing_else(form, before, after):
    assert with_section(before, form, "file", NEW) == after
    assert choose(read_section(after, form, "file")).section() == NEW


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("yaml", "<<: {sops: {mac: x}}"),
        ("json", '{"sops": {"mac": "x"}, "SOPS": {"kms": []}}'),
        ("json", '{"sops": {"mac": "x"}} {"sops": {}}'),
        ("ini", "\f[sops]\nmac = x"),
    ],
)
def test_a_section_that_sops_might_read_differently_is_refused(form, text):
    with pytest.raises(ValueError, match=r"^$"):
        with_section(text, form, "file", NEW)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (KeyType.AGE, "SOPS_AGE_KEY"),
        (KeyType.PGP, "SOPS_GPG_EXEC GPG_AGENT_INFO"),
        (KeyType.VAULT, "HTTPS_PROXY VAULT_TOKEN VAULT_CLIENT_TIMEOUT VAULT_MAX_RETRIES"),
        (KeyType.AWS, "HTTPS_PROXY AWS_ROLE_ARN AWS_SECRET_ACCESS_KEY"),
        (KeyType.GCP, "HTTPS_PROXY GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CREDENTIALS"),
        (KeyType.AZURE, "HTTPS_PROXY AZURE_CLIENT_ID"),
    ],
)
def test_sops_gets_only_the_variables_of_the_keys_in_use(monkeypatch, kind, names):
    ours = "AGE TOKEN GCP HOME HTTPS_PROXY VAULT_TOKEN VAULT_ADDR SOPS_KEYSERVICE SOPS_AGE_KEY_CMD GNUPGHOME"
    ours += " AWS_ROLE_ARN AWS_SECRET_ACCESS_KEY GOOGLE_APPLICATION_CREDENTIALS AZURE_CLIENT_ID"
    settings = SETTINGS | {"gcpKms": SETTINGS["gcpKms"] | {"credentials": {"env": "GCP"}}}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {name: f"the-daemons-{name}" for name in ours.split()})
        env = environment({kind}, Decryption.model_validate(settings))
    assert env.keys() == {"HOME", "SOPS_DISABLE_VERSION_CHECK", *names.split()}
    assert env["HOME"] == "/nonexistent"
    if kind is KeyType.VAULT:
        assert env["VAULT_TOKEN"] == "the-daemons-TOKEN"
    if kind is KeyType.AWS:
        assert redact(env["AWS_SECRET_ACCESS_KEY"]) == "***"
