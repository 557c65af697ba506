import json
import subprocess
import sys

import pytest

from gitsync.config.load import load_settings
from gitsync.config.names import split_address
from gitsync.model.errors import UsageError
from gitsync.model.redact import redact


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "gitsync.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "gitsync.yaml")

    return load


@pytest.fixture
def problems(load, tmp_path):
    def problems(text):
        with pytest.raises(UsageError) as caught:
            load(text)
        return str(caught.value).replace(f"{tmp_path}/gitsync.yaml:", "").splitlines()

    return problems


def one_app(*lines):
    return "apps:\n- name: shop\n  repo: https://h/r\n" + "".join(f"  {line}\n" for line in lines)


def test_defaults_merge_deeply_but_lists_and_secrets_are_replaced(load):
    settings = load("""
defaults:
  repo: https://h/r
  interval: 2m
  exclude: [a]
  auth: {username: bot, token: {env: TOKEN}}
  helm: {values: {image: {tag: one, pull: Always}}}
apps:
- name: plain
- name: own
  exclude: [b]
  auth: {token: {file: /token}}
  helm: {values: {image: {tag: two}}}
- {name: public, auth: null}
""")
    plain, own, public = settings.apps
    assert (plain.interval, plain.auth.token.env, plain.helm.values["image"]["tag"]) == (120, "TOKEN", "one")
    assert own.helm.values == {"image": {"tag": "two", "pull": "Always"}}
    assert (own.exclude, own.auth.username) == (("b",), "bot")
    assert (own.auth.token.env, own.auth.token.file) == (None, "/token")
    assert public.auth is None


@pytest.mark.parametrize(
    "text", ["1234567", "1.10", "0123456", "1234e56", "no", "on", "0x1f", "1_000", "2026-01-02"]
)
def test_text_is_taken_as_typed(load, text):
    settings = load(f"defaults: &d {{ref: {text}}}\n" + one_app("<<: *d", f"substitute: {{N: {text}, ON: }}"))
    assert settings.apps[0].ref == text
    assert settings.apps[0].substitute == {"N": text, "ON": ""}


def test_names_that_look_like_other_types_and_an_unquoted_dir(load):
    apps = load("""
defaults: {repo: "https://h/r"}
apps:
- {name: no, namespace: 007, helm: {values: {debug: no}}}
- {name: {dir}, path: teams/*, dependsOn: [no]}
""").apps
    assert (apps[0].name, apps[0].namespace, apps[0].helm.values) == ("no", "007", {"debug": False})
    assert (apps[1].name, apps[1].depends_on) == ("{dir}", ("no",))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(load, encoding):
    text = one_app("ref: 1.10")
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)


def test_json_is_accepted(load):
    assert (
        load(json.dumps({"version": "1", "apps": [{"name": "a", "repo": "https://h/r"}]}, indent="\t"))
        .apps[0]
        .name
        == "a"
    )


def test_an_emptied_list_of_namespaces_still_confines(load):
    assert load(one_app("allowedNamespaces:", "# - other")).apps[0].allowed_namespaces == ()


@pytest.mark.parametrize(("given", "normal"), [("./a/", "a"), ("/a//b", "a/b"), ("/", "."), ("a/../b", "b")])
def test_paths_are_normalised(load, given, normal):
    assert load(one_app(f"path: {given}")).apps[0].path == normal


def test_local_paths_start_at_the_configuration(load, tmp_path):
    local, remote = load("""
defaults:
  auth: {sshKey: {file: key}, knownHosts: ../hosts, caFile: /ca.pem}
  cluster: {kubeconfig: kube/config}
  signedBy: {gpgKeyFiles: [a.asc]}
apps:
- {name: local, repo: ./manifests}
- {name: remote, repo: "git@h:acme/r.git"}
""").apps
    assert (local.repo, remote.repo) == (f"{tmp_path}/manifests", "git@h:acme/r.git")
    assert (local.auth.ssh_key.file, local.auth.ca_file) == (f"{tmp_path}/key", "/ca.pem")
    assert local.auth.known_hosts == f"{tmp_path.parent}/hosts"
    assert local.cluster.kubeconfig == f"{tmp_path}/kube/config"
    assert local.signed_by.gpg_key_files == (f"{tmp_path}/a.asc",)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("intervall: 1m", "unknown key; did you mean interval?"),
        ("create_namespace: true", "did you mean createNamespace?"),
        ("branch: main", "did you mean ref?"),
        ("helm: {valueFiles: [a]}", "did you mean valuesFiles?"),
        ("interval: 5 min", "not a duration"),
        ("interval: yes", "give a number"),
        ("prune: true", "'guarded', 'always' or 'never'"),
        ("path:", "no value"),
        ("path: a/../..", "leads out of the repository"),
        (r"path: a\b", "backslash"),
        ("helm: {valuesFiles: [../v.yaml]}", "leads out of the repository"),
        ("namespace: Shop", "not a namespace's name"),
        ("namespace: '{dir}'", "needs a *"),
        ("serviceAccount: a/b/c", "NAMESPACE/NAME"),
        ("dependsOn: db", "must be a list"),
        ("dependsOn: [shops]", "no app is named 'shops'; did you mean shop?"),
        ("dependsOn: [shop]", "shop -> shop"),
        ("exclude: [~]", "no value"),
        ("renderer: {command: [make]}", "trusted: true"),
        ("windows: [{schedule: '0 25 * * *', duration: 1h}]", "the hour '25'"),
        ("windows: [{schedule: '0 0 30 2 *', duration: 1h}]", "never comes"),
        ("windows: [{schedule: '0 0 * * *', duration: 1h, timeZone: Europe}]", "not a time zone"),
        ("ignore: [{kind: Pod}]", "give paths, managers or jq"),
        ("repo: https://h/other", "repeated"),
    ],
)
def test_a_fault_gives_one_message_at_its_line(problems, line, words):
    (problem,) = problems(one_app(line))
    assert problem.startswith("4: ")
    assert words in problem


@pytest.mark.parametrize("repo", ["github.com/acme/deploy", "git://h/r", "https:/h/r", "h:r"])
def test_a_mistyped_url_is_not_taken_for_a_directory(problems, repo):
    (problem,) = problems(f"apps: [{{name: a, repo: '{repo}'}}]")
    assert "https://" in problem


def test_all_problems_come_together_in_order_and_once(problems):
    found = problems(f"""listen: 9292
defaults: {{timeout: soon, repo: "https://h/r"}}
apps:
- {{name: {"a" * 64}, wait: perhaps}}
- {{name: b, dependsOn: [c]}}
- {{name: c, dependsOn: [b]}}
- {{name: c}}
- {{name: all, path: teams/*}}
- {{nmae: d}}
""")
    assert [problem.split(":")[0] for problem in found] == ["1", "2", "4", "4", "5", "7", "8", "9"]
    assert "defaults.timeout" in found[1]
    assert "b -> c -> b" in found[4]


def test_dependencies_may_name_apps_made_from_patterns(load, problems):
    text = """
defaults: {repo: "https://h/r"}
apps:
- {name: "db-{dir}", path: db/*}
- {name: "web-{dir}", path: web/*, dependsOn: ["db-{dir}"]}
- {name: report, dependsOn: [web-red]}
"""
    assert len(load(text).apps) == 3
    assert "no app is named 'api-red'" in problems(text.replace("web-red", "api-red"))[0]
    assert "for ever" in problems(text.replace("db/*", "db/*, dependsOn: [report]"))[0]


@pytest.mark.parametrize(
    "value", ["https://h/CANARY", "{value: CANARY}", "{env: 'https://h/CANARY'}", "{CANARY}"]
)
def test_a_pasted_secret_is_refused_unquoted(problems, value):
    (problem,) = problems(f"notifications:\n- type: slack\n  url: {value}\n")
    assert "{env: NAME}" in problem
    assert "CANARY" not in problem


def test_credentials_in_a_url_are_protected(load):
    load("apps: [{name: a, repo: 'https://acme-robot:can%40ry-1@h/r'}]")
    assert redact("acme-robot can@ry-1 can%40ry-1") == "acme-robot *** ***"


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "- a\n", "apiVersion: v1\n", "apps: []\n---\napps: []\n", "a: [\n"]
)
def test_what_is_no_configuration_is_refused(problems, text):
    assert len(problems(text)) == 1


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.yaml: No such file"):
        load_settings(tmp_path / "absent.yaml")


def test_addresses():
    assert [split_address(text) for text in ("localhost:1", "[::1]:0", ":80")] == [
        ("localhost", 1),
        ("::1", 0),
        ("0.0.0.0", 80),
    ]
    for text in ("80", "h:65536", "http://h:80", "::1:80"):
        with pytest.raises(ValueError, match="HOST:PORT"):
            split_address(text)


def test_the_scheduler_is_not_imported_without_windows():
    code = "import sys, gitsync.config.load, gitsync.config.patterns; sys.exit('apscheduler' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
