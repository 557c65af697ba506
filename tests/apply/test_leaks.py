"""Canaries go wherever a secret can, each is broken, and all that gitsync puts out is searched."""

import base64
import json
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import httpx
import pytest

from gitsync.model.yamltext import dump_yaml
from tests.apply.helpers import changed_fields, container_of, refused
from tests.source.git_http import GitServer
from tests.support.cli import gitsync
from tests.support.manifests import config_map, deployment, secret
from tests.support.slack import Slack
from tests.support.waiting import eventually


class Canaries:
    def __init__(self):
        self.values = []

    def new(self, value=None):
        self.values.append(value or f"canary{secrets.token_hex(9)}")
        return self.values[-1]

    def assert_absent(self, place, text):
        assert text, f"{place} is empty, so it proves nothing"
        for value in map(str, self.values):
            for form in (value, base64.b64encode(value.encode()).decode()):
                assert form not in text, f"{place}: {text[max(text.find(form) - 300, 0) :][:400]}"


@pytest.fixture
def canaries():
    return Canaries()


class Age:
    def __init__(self, path):
        subprocess.run(["age-keygen", "-o", path], check=True, capture_output=True)
        self.settings = {"ageKey": {"file": str(path)}}
        self.recipient, self.identity = (
            re.search(each, path.read_text())[0] for each in (r"age1\w+", r"AGE-\S+")
        )

    def encrypt(self, body):
        flags = ["--input-type=yaml", "--output-type=yaml", "--encrypted-regex=^(stringData|value)$"]
        command = ["sops", "encrypt", f"--age={self.recipient}", *flags, "/dev/stdin"]
        return subprocess.run(command, input=dump_yaml(body).encode(), check=True, capture_output=True).stdout


@pytest.fixture
def age(tmp_path):
    return Age(tmp_path / "age.key")


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """A file that gets the arguments of each program, just before the real one starts."""
    log, folder = tmp_path / "arguments", tmp_path / "logging"
    folder.mkdir()
    for name in ("git", "sops"):
        quoted_log, real = shlex.quote(str(log)), shlex.quote(shutil.which(name))
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {quoted_log}\nexec {real} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    return log


def with_variable(value):
    return deployment("web", container={"env": [{"name": "TOKEN", "value": value}]}, replicas=0)


def stored_state(project):
    """With the compressed parts unpacked."""
    records = project.cluster.list("ConfigMap", project.namespace, "gitsync.dev/record")
    packed = [value for each in records for value in each.get("binaryData", {}).values()]
    return json.dumps(records) + "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)


def test_no_command_shows_a_secret(project, canaries, age):
    project.configure(decryption=age.settings)
    project.cluster.kubectl(
        "apply",
        "-n",
        project.namespace,
        "-f",
        "-",
        stdin=dump_yaml(secret("login", {"password": canaries.new()})),
    )

    def commit(**files):
        project.repo.commit({f"app/{name}.yaml": content for name, content in files.items()})

    def run(code, *args):
        result = project.command(*args)
        assert result.code == code, result.err
        canaries.assert_absent(" ".join(args), result.out + result.err)
        return result.out + result.err

    commit(
        login=secret("login", {"password": canaries.new()}), web=age.encrypt(with_variable(canaries.new()))
    )
    run(0, "render")
    assert "data.password" in run(1, "diff")
    run(0, "sync")
    assert container_of(project.get("Deployment", "web"))["env"][0]["value"] == canaries.values[-1]

    # The live value is one that the next process never decrypts.
    commit(web=with_variable("no longer secret"))
    assert "TOKEN" in run(1, "diff", "-o", "json")

    commit(
        login=secret("login", {"password": canaries.new()}) | {"type": "example.com/other"},
        web=age.encrypt(with_variable(canaries.new(918273645))),
    )
    assert "must be text" in run(1, "sync")
    commit(
        login=secret("login", {"pin": canaries.new(546372819)}),
        web=f"kind: Secret\nstringData: {{a: [{canaries.new()}}}\n",
    )
    assert "app/web.yaml:2" in run(1, "sync")
    run(0, "history", "app", "-o", "json")
    canaries.assert_absent("state", stored_state(project))


def test_ciphertext_is_never_applied(project, age, tmp_path):
    project.repo.commit(
        {"app/login.yaml": age.encrypt(secret("login", {"a": "b"})), "app/plain.yaml": config_map("plain")}
    )
    assert "the app has no key" in refused(project)
    project.configure(decryption=Age(tmp_path / "other.key").settings)
    assert "not one of its recipients" in refused(project)


def test_a_password_in_a_git_url_is_never_shown(project, canaries, tmp_path, arguments):
    project.commit(config_map("settings"))
    with GitServer(tmp_path, canaries.new()) as server:
        for password, code in ((server.token, 0), (canaries.new(), 1)):
            url = server.url.replace("://", f"://me:{password}@") + "/repo"
            env = {"GIT_SSL_CAINFO": server.ca_file}
            result = gitsync(
                "sync",
                "--from",
                url,
                "--path=app",
                "-n",
                project.namespace,
                f"--state-namespace={project.namespace}",
                cluster=project.cluster,
                env=env,
            )
            assert result.code == code
            canaries.assert_absent("output", result.out + result.err)
    canaries.assert_absent("state", stored_state(project))
    canaries.assert_absent("arguments", arguments.read_text())


def test_a_daemon_shows_no_secret_anywhere(project, canaries, age, tmp_path, arguments):
    canaries.new(age.identity)
    files = {
        "app/login.yaml": secret("login", {"password": canaries.new()}),
        "app/web.yaml": age.encrypt(with_variable(canaries.new())),
    }
    project.repo.commit(files)
    with Slack(min_gap=0) as slack, GitServer(tmp_path, canaries.new()) as server:
        canaries.new(slack.url.rpartition("/")[2])
        receivers = [{"type": "slack", "url": {"env": name}} for name in ("SLACK", "REVOKED")]
        settings = {"notifications": receivers, "dashboard": {"listen": "127.0.0.1:0"}}
        source = {
            "repo": server.url.replace("://", f"://me:{server.token}@") + "/repo",
            "auth": {"caFile": str(server.ca_file)},
        }
        project.configure(settings=settings, decryption=age.settings, interval="1s", **source)
        env = {
            "SLACK": slack.url,
            "REVOKED": f"{slack.url.rpartition('/')[0]}/{canaries.new()}",
            "GITSYNC_CACHE_DIR": tmp_path / "cache",
        }

        with project.daemon(env) as daemon:
            dashboard = re.search(r"dashboard is at (http://[\d.:]+)", daemon.err)[1]

            def search_once_told(words):
                eventually(lambda: any(words in each for each in slack.texts), 60)
                for url in (
                    f"{dashboard}/",
                    f"{dashboard}/apps/app",
                    f"{dashboard}/api/v1/apps/app",
                    f"{daemon.url}/metrics",
                ):
                    canaries.assert_absent(
                        url, httpx.get(url, trust_env=False, timeout=60).raise_for_status().text
                    )
                canaries.assert_absent("state", stored_state(project))

            eventually(lambda: (record := project.record()) and record.status.healthy_revision)
            project.cluster.patch(
                "Secret", "login", project.namespace, {"stringData": {"password": canaries.new()}}
            )
            project.cluster.kubectl(
                "-n", project.namespace, "set", "env", "deployment/web", f"TOKEN={canaries.new()}"
            )
            search_once_told("TOKEN")
            eventually(lambda: any("data.password" in each for each in slack.texts))

            # The server's refusal quotes the value.
            tolerant = deployment("web", pod={"tolerations": [{"key": "a", "value": f"{canaries.new()}!"}]})
            project.repo.commit({"app/web.yaml": age.encrypt(tolerant)})
            search_once_told("tolerations")
            server.token = canaries.new()
            eventually(lambda: "127.0.0.1" in project.record().status.message)
            search_once_told("tolerations")
            daemon.expect("HTTP 404")
            logs = daemon.finish(signal.SIGTERM)

        canaries.assert_absent("logs", logs.out + logs.err)
        canaries.assert_absent("Slack", json.dumps(slack.messages))
    events = project.cluster.list("Event", project.namespace)
    canaries.assert_absent(
        "Events", "".join(json.dumps(each) for each in events if "gitsync" in json.dumps(each))
    )
    assert "sops" in arguments.read_text() and "fetch" in arguments.read_text()
    canaries.assert_absent("arguments", arguments.read_text())
    cached = [
        path.read_bytes().decode(errors="replace")
        for path in Path(tmp_path / "cache").rglob("*")
        if path.is_file()
    ]
    canaries.assert_absent("cache", "".join(cached))


def test_a_diff_hides_what_a_chart_makes_of_a_decrypted_value(project, age):
    project.configure(decryption=age.settings, helm={"valuesFiles": ["sealed.yaml"]})
    data = 'auth: {{ printf "user:%s" .Values.value | b64enc }}, size: {{ .Values.size }}'
    files = {
        "app/Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0"},
        "app/templates/a.yaml": f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{ {data} }}",
    }
    project.repo.commit(files | {"app/sealed.yaml": age.encrypt({"value": "first-one", "size": "small"})})
    project.sync()
    project.repo.commit({"app/sealed.yaml": age.encrypt({"value": "second-one", "size": "large"})})
    assert changed_fields(project.diff()) == {
        ("a", "data.auth"): ("***", "***"),
        ("a", "data.size"): ("***", "large"),
    }
