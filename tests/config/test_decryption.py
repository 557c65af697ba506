import pytest

from gitsync.cli.check_needs import local_findings
from gitsync.config.load import parse_settings
from gitsync.config.patterns import expand_pattern
from gitsync.model.errors import UsageError
from gitsync.model.yamltext import dump_yaml

VAULT = {"address": "https://vault.test", "keys": ["transit/keys/shop"], "token": {"file": "token"}}


def load(folder, decryption, **app):
    app = {"name": "shop", "repo": "https://git.test/deploy", "decryption": decryption} | app
    return parse_settings(dump_yaml({"version": 1, "apps": [app]}).encode(), folder / "gitsync.yaml")


@pytest.mark.parametrize(
    ("decryption", "cause"),
    [
        ({}, "decryption: give ageKey, pgpKey, vault"),
        ({"pgpKey": "text"}, "a secret does not belong in this file"),
        ({"vault": VAULT | {"address": "vault.test"}}, "vault.address: give https://HOST"),
        ({"vault": VAULT | {"address": "https://*.test"}}, "vault.address: give https://HOST"),
        ({"vault": VAULT | {"keys": ["shop"]}}, "as in transit/keys/shop"),
        ({"vault": VAULT | {"keys": []}}, "vault.keys: it is empty"),
        ({"awsKms": {"keys": ["*"]}}, "as in arn:aws:kms:"),
        ({"gcpKms": {}}, "gcpKms.keys: this setting is required"),
        ({"azureKeyVault": {"keys": ["https://*.azure.test/keys/a"]}}, "name the host"),
        ({"azureKeyVault": {"keys": ["https://a.azure.test/keys/a/0a1b"]}}, "with no version"),
    ],
)
def test_a_faulty_setting_is_explained(tmp_path, decryption, cause):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, decryption)
    assert cause in str(raised.value)


def test_each_directory_gets_its_own_keys(tmp_path):
    decryption = {"vault": VAULT | {"keys": ["transit/keys/{dir}"]}, "pgpKey": {"file": "{dir}.asc"}}
    [pattern] = load(tmp_path, decryption, name="{dir}", path="teams/*").apps
    red = expand_pattern(pattern, "teams/red").decryption
    assert (red.vault.keys, red.pgp_key.file) == (("transit/keys/red",), str(tmp_path / "red.asc"))
    for directory in ("teams/*", "teams/red team"):
        with pytest.raises(UsageError, match="cannot become an app"):
            expand_pattern(pattern, directory)


def test_check_names_the_missing_files_beside_the_configuration(tmp_path):
    settings = load(tmp_path, {"vault": VAULT | {"caFile": "ca.pem"}, "pgpKey": {"file": "key.asc"}})
    warnings = " ".join(each.text for each in local_findings(settings) if each.level == "warning")
    assert all(str(tmp_path / name) in warnings for name in ("token", "ca.pem", "key.asc"))
